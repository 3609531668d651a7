"""API clients send a whole conversation with each request. This finds its thread, and what in it is new.

One text identifies a message, and two in a row identify a place in a conversation. A client has only its own DMs, so
these functions take its `Author`: there is no `Viewer` until the thread has been found.
"""

from collections.abc import Sequence
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.api_history import add_entry, find_entry, last_used, remove_entries
from engine.chat.messages import (
    MAX_MESSAGE_CHARACTERS,
    add_message,
    end_of_thread,
    find_message,
    get_message,
    last_line,
    latest_messages,
)
from engine.chat.people import Author, Person, identify
from engine.chat.threads import Place, ReplyOptions, Thread, get_thread, note_partner, open_thread, set_channel
from engine.documents.messages import remember_message
from engine.forum.rounds import Turn
from engine.memory.memories import Sources, memory_id_of
from engine.services.base import Engine
from engine.storage.database import Transaction

_REGENERATE_SECONDS = 3600
_MOST_STORED = 200
_MOST_COPIED = 40


class ClientMessage(NamedTuple):
    """One message of the conversation that a client has sent."""

    text: str
    is_from_person: bool
    is_command: bool


class ClientRequest(NamedTuple):
    """A request for an agent's answer to the last of its messages."""

    author: Author
    agent: Agent
    messages: Sequence[ClientMessage]
    scene: str
    identity: str
    """It is equal for two requests only if one repeats the other."""
    options: ReplyOptions


async def regenerate(engine: Engine, request: ClientRequest) -> tuple[Thread, str] | None:
    """If the request repeats the latest one, remove the answer to that and ask for another. Raises `Declined`.

    Return the thread and the platform id of the message that is answered again, or None if the request is new.
    """
    async with engine.db.transaction() as tx:
        known = await find_entry(tx, request.author, request.identity)
        if not known or engine.clock() - known.time > _REGENERATE_SECONDS:
            return None
        thread, said = await get_thread(tx, known.thread_id), await get_message(tx, known.message_id)
        later = "SELECT 1 FROM messages WHERE thread_id = ? AND person_id AND +id > ?"
        if not said or await tx.one(later, (thread.id, said.id)):
            return None
        if (line := await last_line(tx, thread.id)) and line.reply_to == said.id:
            await engine.lines.remove(tx, line)
            # It is not forgotten: a client that goes on with it after all brings it back.
            await remove_entries(tx, thread.id, line.id)
        thread = await set_channel(tx, thread, options=request.options)
        person = await identify(tx, thread.place.gateway, request.author)
        await engine.rounds.open(
            tx, thread, person, [Turn(request.agent.id, said.id, "continue" if said.agent_id else "answer")], 1
        )
    return thread, said.platform_id or ""


async def _find_thread(
    tx: Transaction, author: Author, earlier: Sequence[ClientMessage], places: Sequence[Place]
) -> tuple[Thread, int]:
    """Return the conversation's thread and how many of the messages it holds. A branch starts afresh in the oldest."""
    for held in range(len(earlier), 1, -1):
        if known := await find_entry(tx, author, earlier[held - 2].text, earlier[held - 1].text):
            if known.is_passed:
                break
            return await get_thread(tx, known.thread_id), held
    used = await last_used(tx, places[0].gateway, author)
    thread = await open_thread(tx, min(places, key=lambda place: used.get(place.platform_id, -1)))
    return await set_channel(tx, thread, fresh_after=await end_of_thread(tx, thread.id)), 0


async def resume(engine: Engine, request: ClientRequest, places: Sequence[Place]) -> Thread:
    """Return a thread, in one of the author's `places`, that has been brought up to just before the last message."""
    author, earlier = request.author, request.messages[-_MOST_STORED:-1]

    async def store(speaker: Person | Agent, text: str, reply_to: int | None, *, may_copy: bool) -> int | None:
        """Copy what is stored already, so that both are forgotten together. What has been forgotten stays away."""
        time = engine.clock()
        sources: Sources = ()
        if known := await find_entry(tx, author, text):
            if not may_copy or not (original := await get_message(tx, known.message_id)):
                return None
            text, time, sources = original.text, original.time, [("copy", await memory_id_of(tx, original.id))]
        message = await add_message(tx, thread.id, speaker, text[:MAX_MESSAGE_CHARACTERS], time, reply_to=reply_to)
        await remember_message(tx, engine.jobs, message, sources)
        if not known:
            await add_entry(tx, author, thread.id, message.id, engine.clock(), text)
        return message.id

    async with engine.db.transaction() as tx:
        thread, held = await _find_thread(tx, author, earlier, places)
        person = await identify(tx, thread.place.gateway, author)
        thread = await note_partner(tx, thread, person.id)
        if (request.scene, request.options) != (thread.channel.scene, thread.channel.options):
            thread = await set_channel(tx, thread, scene=request.scene, options=request.options)
        asked, is_command = None, False
        for number, one in enumerate(earlier):
            is_command = one.is_command if one.is_from_person else is_command  # its answer is left out too
            if number >= held and one.text and not is_command:
                speaker, reply_to = (person, None) if one.is_from_person else (request.agent, asked)
                stored = await store(speaker, one.text, reply_to, may_copy=number >= len(earlier) - _MOST_COPIED)
                asked = stored if one.is_from_person else None
        await engine.rounds.stop_all(tx, thread.id)  # nobody waits for what a kill has left
    return thread


async def go_on(engine: Engine, request: ClientRequest, places: Sequence[Place]) -> tuple[Thread, str]:
    """Have the agent continue the request's last message, which is its own. Return the thread, as `regenerate` does."""
    thread = await resume(
        engine, request._replace(messages=[*request.messages, ClientMessage("", True, False)]), places
    )
    async with engine.db.transaction() as tx:
        last = await latest_messages(tx, thread.id, 1, thread.channel.fresh_after)
        if not (last and last[0].agent_id):
            raise CoterieError("The last message cannot be continued: it answers a command, or has been forgotten.")
        person = await identify(tx, thread.place.gateway, request.author)
        await add_entry(tx, request.author, thread.id, last[0].id, engine.clock(), request.identity)
        await engine.rounds.open(tx, thread, person, [Turn(request.agent.id, last[0].id, "continue")], 1)
    return thread, ""


async def note_request(engine: Engine, request: ClientRequest, thread: Thread, platform_id: str) -> None:
    """Note the request's last message, now that it is stored, so that it is recognised when it is sent again."""
    last_two = [one.text for one in request.messages[-2:]]
    async with engine.db.transaction() as tx:
        if said := await find_message(tx, thread.id, platform_id):
            for texts in (last_two[-1:], [request.identity], last_two):
                await add_entry(tx, request.author, thread.id, said.id, engine.clock(), *texts)


async def finish(engine: Engine, request: ClientRequest, thread: Thread, platform_id: str, answer: str) -> None:
    """Stop the agents in the thread, and note the answer that the client was sent."""
    async with engine.db.transaction() as tx:
        await engine.rounds.stop_all(tx, thread.id)
        if not answer:
            return
        said, line = await find_message(tx, thread.id, platform_id), await last_line(tx, thread.id)
        # An answer that is no line, such as a command's, is known under an id that no message has.
        line_id = line.id if line and (not platform_id or (said and line.id > said.id)) else 0
        texts = [one.text for one in request.messages[-2:]]
        if not request.messages[-1].is_from_person:  # the client joins the two parts, and sends them as one
            answer = (texts.pop() + answer).strip()
        await add_entry(tx, request.author, thread.id, line_id, engine.clock(), answer)
        end = await tx.value("SELECT coalesce(max(id), 0) FROM messages WHERE thread_id = ?", (thread.id,))
        await add_entry(tx, request.author, thread.id, end, engine.clock(), *texts[-1:], answer)
