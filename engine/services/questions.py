"""Open questions, which the agents could not answer: listing them, passing one on from a DM, and answering."""

from collections.abc import Sequence
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.outbox import ANSWER
from engine.chat.rights import NotAllowed, Rank
from engine.chat.threads import Place, get_thread
from engine.memory.layers.announcements import record_announcement
from engine.memory.layers.derived import derive
from engine.memory.memories import Memory, fetch, fetch_unscoped, recent_messages
from engine.memory.shared_knowledge import KNOWLEDGE_GATEWAY
from engine.memory.visibility import Viewer
from engine.retrieval.needs_memory import question_in
from engine.retrieval.open_questions import Asking, close_questions, file_question, open_questions
from engine.services.base import Engine, viewer_scope
from engine.services.memories import add_note

_LOOKED_BACK = 10


class Question(NamedTuple):
    """One time that a question was asked. It does not say by whom."""

    number: int
    text: str
    thread_id: int
    place: Place | None
    """None if it was passed on from a DM."""


def _agent_names(engine: Engine) -> list[str]:
    return [agent.name for agent in engine.roster.everyone]


def _wording(engine: Engine, said: Memory) -> str:
    return " ".join((question_in(said.text, _agent_names(engine)) or said.text).split())[:300]


async def _visible(engine: Engine, viewer: Viewer) -> list[list[Asking]]:
    """Return the open questions. One from a DM is shown only in private, to the moderators that it was passed to."""
    rights, scope = viewer.rights, await viewer_scope(engine, viewer)
    realms = None if rights.allows(Rank.OPERATOR) else {place.realm for place in rights.moderated}
    return await open_questions(engine.db, scope, realms if viewer.is_private else (), _agent_names(engine))


async def _question(engine: Engine, asking: Asking) -> Question:
    place = None if asking.is_from_a_dm else (await get_thread(engine.db, asking.memory.thread_id)).place
    return Question(asking.number, _wording(engine, asking.memory), asking.memory.thread_id, place)


async def list_questions(engine: Engine, viewer: Viewer) -> list[list[Question]]:
    """Return the open questions. Those that ask the same thing are in one list."""
    return [[await _question(engine, asking) for asking in group] for group in await _visible(engine, viewer)]


async def _moderated(engine: Engine, viewer: Viewer, number: str) -> list[Asking]:
    wanted, rights = number.lower().lstrip("#q"), viewer.rights
    groups = await _visible(engine, viewer)
    if not (group := next((group for group in groups if wanted in [str(one.number) for one in group]), None)):
        prefix = viewer.gateway.command_prefix
        raise CoterieError(f"There is no open question {number} here. {prefix}questions lists them.")
    own = [
        asking
        for asking in group
        if (asking.is_from_a_dm and rights.moderated)
        or rights.moderates((await get_thread(engine.db, asking.memory.thread_id)).place)
    ]
    if not own:
        raise NotAllowed("Only a moderator of the channel where that was asked may answer it or drop it.")
    return own


async def answerable(engine: Engine, viewer: Viewer, number: str) -> list[Question]:
    """Return the times that the question was asked in places that the viewer moderates. There must be one."""
    return [await _question(engine, asking) for asking in await _moderated(engine, viewer, number)]


async def drop(engine: Engine, viewer: Viewer, number: str) -> None:
    """Close the question without an answer, in the places that the viewer moderates."""
    askings = await _moderated(engine, viewer, number)
    async with engine.db.transaction() as tx:
        await close_questions(tx, askings)


async def answer(engine: Engine, viewer: Viewer, number: str, text: str, among: Sequence[Question]) -> int:
    """Answer the question in those of the places that `answerable` returned. Return how many askers were told."""
    askings = [one for one in await _moderated(engine, viewer, number) if one.number in [q.number for q in among]]
    viewer.rights.require(Rank.MODERATOR, "answer a question")
    async with engine.db.transaction() as tx:
        closed, notes = await close_questions(tx, askings), {}
        for thread_id, said in {one.memory.thread_id: one.memory for one in reversed(closed)}.items():
            # The moderator's words are a note of their own, so they outlast the question that they are found by.
            notes[thread_id] = await add_note(tx, engine, viewer, thread_id, text)
            [note] = await fetch_unscoped(tx, [notes[thread_id]])
            both = f'{said.speaker} asked "{_wording(engine, said)}" The answer: {text}'
            await derive(tx, engine.jobs, "answer", both, [note, said], by=note)
        told = {(one.memory.thread_id, one.memory.person_id): one for one in closed}
        for asking in told.values():
            said = asking.memory
            news = f'{said.speaker}, you asked "{_wording(engine, said)}" {viewer.person.name} answers: {text}'
            await record_announcement(
                tx, engine.jobs, said.thread_id, news, engine.clock(),
                sources=[("origin", said.id), ("origin", notes[said.thread_id])],
            )  # fmt: skip
            key = f"{ANSWER}{said.thread_id}:question:{asking.number}"
            await engine.outbox.put(tx, said.thread_id, key, news, reply_to=said.platform_id)
    return len(told)


async def last_asked(engine: Engine, viewer: Viewer) -> tuple[int, str]:
    """Return the memory id and the wording of the viewer's last question in their DM."""
    if not viewer.thread.place.private:
        raise CoterieError("That is for a DM. A question that is asked here is filed by itself.")
    for said in reversed(await recent_messages(engine.db, await viewer_scope(engine, viewer), _LOOKED_BACK)):
        if said.person_id and question_in(said.text, _agent_names(engine)):
            return said.id, _wording(engine, said)
    raise CoterieError("You have asked no question here lately.")


async def share(engine: Engine, viewer: Viewer, memory_id: int) -> bool:
    """Pass a question from the viewer's DM to their servers' moderators. Return False if it is not remembered there."""
    scope = await viewer_scope(engine, viewer)
    said = (await fetch(engine.db, scope, [memory_id])).get(memory_id)
    if not (said and said.thread_id == viewer.thread.id and viewer.thread.place.private):
        return False
    places = [(await get_thread(engine.db, thread_id)).place for thread_id in scope.visible_threads]
    realms = {place.realm for place in places if not place.private and place.gateway != KNOWLEDGE_GATEWAY}
    async with engine.db.transaction() as tx:
        return bool(await file_question(tx, memory_id, realms))
