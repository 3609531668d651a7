"""Talking with the agents. The browser is a seat at the terminal, and other platforms' threads can only be read."""

import asyncio
import json
import secrets
from contextlib import suppress

from aiohttp import web

from bot.requests import thread_at
from bot.terminal.gateway import Shown
from bot.web.pages.memory import cursor
from bot.web.pages.setup import prepare_models
from bot.web.rendering import markdown
from bot.web.visit import Routes, Visit, download_headers
from config.errors import CoterieError
from engine.chat import terminal
from engine.chat.gateway import Attachment, Incoming
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.chat.threads import Thread
from engine.services.browsing import NotFound, conversations, transcript, visible_threads

routes = Routes()

_CHECK_SECONDS = 5


def _is_open(visit: Visit, thread: Thread) -> bool:
    return visit.is_owner and thread.place.gateway == terminal.TERMINAL


async def _thread(visit: Visit, *, to_write: bool = False) -> Thread:
    for thread in await visible_threads(visit.app, visit.viewer):
        if thread.id == visit.number("thread") and (_is_open(visit, thread) or not to_write):
            return thread
    raise NotFound


@routes.get("/chat", members=True)
async def first(visit: Visit) -> web.Response:
    """Lead to #general, or to a member's DM."""
    thread = await thread_at(visit.app, terminal.channel("general")) if visit.is_owner else visit.viewer.thread
    return visit.done(f"/chat/{thread.id}", visit.notices.get(visit.session.id, ""))


@routes.post("/chat")
async def new_channel(visit: Visit) -> web.Response:
    """Open a terminal channel."""
    thread = await thread_at(visit.app, terminal.channel(" ".join(visit.text("name", 60).split())))
    return visit.done(f"/chat/{thread.id}")


@routes.get("/chat/{thread}", members=True)
async def show(visit: Visit) -> web.Response:
    """Show a thread's latest messages, or those before a cursor."""
    thread = await _thread(visit)
    return visit.page(
        "chat",
        thread=thread,
        threads=await conversations(visit.app, visit.viewer),
        page=await transcript(visit.app, visit.viewer, thread.id, cursor(visit)),
        cast=visit.app.roster.cast(thread),
        is_open=_is_open(visit, thread) and not visit.text("before"),
    )


@routes.post("/chat/{thread}", files=True)
async def send(visit: Visit) -> web.Response:
    """Pass a message or a command to the inbox, as if it had been typed at the terminal."""
    app, thread = visit.app, await _thread(visit, to_write=True)
    text, attachments = visit.text("message", MAX_MESSAGE_CHARACTERS), []
    for name, path in await visit.uploads():
        app.terminal.uploads[path.name] = path
        attachments.append(Attachment(name, path.name, path.stat().st_size))
    if not (text or attachments):
        raise CoterieError("Write a message, or choose a file.")
    if not any(route.usage for own in app.pool.routes.values() for route in own):
        prepare_models(visit)
    # The page chooses the id, so that a message which is sent again after a lost connection is stored once.
    incoming = Incoming(
        thread.place, terminal.person(visit.viewer.person.name), visit.text("id", 40) or secrets.token_hex(8), text,
        app.clock(), expects_answer=True, unseen=True, addressee=visit.agent().id if visit.number("agent") else None,
        folder=str(app.terminal.folder), attachments=tuple(attachments),
    )  # fmt: skip
    app.terminal.folder.mkdir(mode=0o700, exist_ok=True)
    await app.inbox.receive(incoming)
    return visit.done(f"/chat/{thread.id}")


@routes.post("/chat/{thread}/typing")
async def typing(visit: Visit) -> web.Response:
    """Start reading the prompt for the reply that is likely to be asked for."""
    await visit.app.prefiller.typing((await _thread(visit, to_write=True)).place)
    return web.json_response({})


@routes.get("/chat/{thread}/events")
async def events(visit: Visit) -> web.StreamResponse:
    """Stream all that is shown in a thread, for as long as the session lasts."""
    app, thread, shown = visit.app, await _thread(visit, to_write=True), asyncio.Queue[Shown]()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
    with suppress(ConnectionError), app.terminal.watching(thread.place, shown.put_nowait):
        await response.prepare(visit.request)
        app.prefiller.hint(thread.id)
        line = "retry: 1000"
        while await app.logins.find(visit.token):
            await response.write(f"{line}\n\n".encode())
            try:
                one = await asyncio.wait_for(shown.get(), _CHECK_SECONDS)
            except TimeoutError:
                line = ": waiting"
            else:
                event = {"kind": one.kind, "speaker": one.speaker, "html": markdown(one.text), "file": one.file}
                line = f"data: {json.dumps(event)}"
    return response


@routes.get("/posted/{name}")
async def posted(visit: Visit) -> web.StreamResponse:
    """Send a file that an agent or a command has posted at the terminal."""
    for path in visit.app.terminal.folder.glob("*"):
        if path.name == visit.text("name") and path.is_file():
            return web.FileResponse(path, headers=download_headers(path.name))
    raise NotFound
