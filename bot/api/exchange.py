"""One request: its message goes in as any other, and all that is posted meanwhile is its answer."""

import asyncio
import base64
import mimetypes
import re
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from bot.api.gateway import ApiGateway, PostEvent, places_of
from bot.api.wire import Answer, ApiError, Completion, Message
from bot.wiring import App
from commands.framework.parsing import command_text
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.gateway import Attachment, Incoming, Post
from engine.chat.people import Author
from engine.chat.threads import Thread
from engine.forum.reply import CUT_OFF_NOTE
from engine.forum.rounds import Declined
from engine.services.api_conversations import (
    ClientMessage,
    ClientRequest,
    finish,
    go_on,
    note_request,
    regenerate,
    resume,
)
from engine.work.tasks import running

_TOO_MANY = "There is no answer: the agent chose silence, or that is more requests than it may answer."
_FAILURES = {"failed": 502, "heard": 429, "withheld": 502}
"""By the key of the notice that comes in place of a reply."""
_HELD_BACK = re.compile(
    r"(?i)(?:[(\[][^()\[\]\n]{0,80})?(?:\b(?:pages?|pp?\.|slides?) ?(?:\d|\Z)|(?<!\S)\S*\Z)"  # or an unfinished end
    r"|[(\[][^()\[\]\n]{0,80}(?:\blines? ?\d|\S*\Z)|(?:\[[^\[\]\n]{0,200}\]\()?https?:"
    r"|[*_(\[]*\b(?:sources?|citations?|references?)[*_]*:"
)


def _shown(post: Post) -> str:
    if not post.file:
        return post.text
    kind = mimetypes.guess_type(post.text)[0] or "application/octet-stream"
    return f"{'!' * kind.startswith('image/')}[{post.text}](data:{kind};base64,{base64.b64encode(post.file).decode()})"


def _safe_to_send(draft: str) -> str:
    """A stream cannot be revised, so what may yet be taken out of a reply is held back."""
    return _HELD_BACK.split(draft, maxsplit=1)[0]


def _shared(one: str, other: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _request(author: Author, agent: Agent, asked: Completion) -> ClientRequest:
    messages = [
        ClientMessage(one.text, one.role == "user", command_text(one.text, "/") is not None)
        for one in asked.conversation
    ]
    identity = asked.model_dump_json(include={"model", "messages"})
    return ClientRequest(author, agent, messages, asked.scene, identity, asked.options)


@dataclass
class Client:
    """One person who uses the API. Their requests run one at a time."""

    app: App
    author: Author
    gateway: ApiGateway
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def _receive(self, request: ClientRequest, last: Message) -> tuple[Thread, str]:
        """Pass the request's last message to the inbox, and return its thread and its platform id."""
        app, platform_id, attached = self.app, secrets.token_hex(8), []
        for file in last.files():
            attached.append(Attachment(file.name, f"{self.author.platform_id} {secrets.token_hex(8)}", len(file.data)))
            self.gateway.files[attached[-1].address] = file.data
        thread = await resume(app, request, places_of(self.author.platform_id))
        incoming = Incoming(
            thread.place, self.author, platform_id, last.text, app.clock(), expects_answer=True,
            unseen=True, addressee=request.agent.id, attachments=tuple(attached),
        )  # fmt: skip
        await app.inbox.receive(incoming)
        await note_request(app, request, thread, platform_id)
        return thread, platform_id

    async def answer(self, agent: Agent, answer: Answer) -> AsyncGenerator[str]:
        """Yield the agent's answer piece by piece. Closing the generator stops the agent. Raises `ApiError`."""
        app, asked, name, text = self.app, answer.asked, self.author.platform_id, ""
        request = _request(self.author, agent, asked)
        async with self._turn:
            with self.gateway.listening(name) as events:
                app.jobs.wake()
                try:
                    repeated = await regenerate(app, request)
                    if asked.continues and not repeated:
                        repeated = await go_on(app, request, places_of(name))
                except Declined as declined:
                    raise ApiError(429, str(declined) or _TOO_MANY) from None
                except CoterieError as error:
                    raise ApiError(400, str(error)) from None
                # Shielded, or a hang-up could leave a message stored that is not known to be.
                thread, platform_id = repeated or await asyncio.shield(self._receive(request, asked.conversation[-1]))

                async def end() -> None:
                    await app.inbox.settled(thread.id)
                    events.put_nowait(None)

                try:
                    async with running(end()):
                        async for piece in _pieces(
                            events, thread, is_streamed=bool(asked.stream), may_be_empty=bool(asked.options.stop)
                        ):
                            if piece.endswith(CUT_OFF_NOTE):
                                answer.is_cut_off = True
                                # A client that sets a limit reads `finish_reason`, and may go on from the last word.
                                piece = piece.removesuffix(CUT_OFF_NOTE) if asked.options.max_tokens else piece
                            text += piece
                            yield piece
                finally:
                    self.gateway.files = {
                        key: one for key, one in self.gateway.files.items() if key.rpartition(" ")[0] != name
                    }
                    await asyncio.shield(finish(app, request, thread, platform_id, text))


async def _pieces(
    events: asyncio.Queue[PostEvent | None], thread: Thread, *, is_streamed: bool, may_be_empty: bool
) -> AsyncGenerator[str]:
    joint, sent, failure, is_answered = "", "", ApiError(429, _TOO_MANY), may_be_empty
    while event := await events.get():
        place, post, is_draft = event
        kind = post.key.partition(":")[0]
        is_progress = (
            kind == "place" or post.key.endswith(":progress") or (kind == "reading" and post.text.endswith("…"))
        )
        # A reminder comes with the next answer, wherever it was set.
        if is_progress or (place != thread.place and kind != "reminder") or (is_draft and not is_streamed):
            continue
        if kind in _FAILURES:
            failure, is_answered = ApiError(_FAILURES[kind], post.text), False
            continue
        if is_draft or kind == "line":
            so_far = _safe_to_send(post.text) if is_draft else post.text
            new = so_far[_shared(sent, so_far) :] * (so_far.startswith(sent) or not is_draft)
            piece, sent = (joint if not sent else "") + new if new else "", sent + new if is_draft else ""
        else:
            piece = ("\n\n" if sent else joint) + _shown(post)
        is_answered = is_answered or not (is_draft or kind == "reminder")
        if piece:
            joint = "\n\n"
            yield piece
    if not is_answered:
        raise failure
