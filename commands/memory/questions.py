"""Open questions: listing them, passing one on from a DM, and answering."""

from collections.abc import Sequence

from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.memory.quoting import scope_here
from config.errors import CoterieError, counted, listed
from engine.chat.messages import end_of_thread
from engine.chat.outbox import ANSWER
from engine.chat.rights import Rank
from engine.chat.threads import get_thread
from engine.memory.layers.announcements import record_announcement
from engine.memory.layers.derived import derive
from engine.memory.memories import add_memory, fetch_unscoped, recent_talk
from engine.memory.shared_knowledge import ANNEX
from engine.retrieval.needs_memory import question_in
from engine.retrieval.open_questions import Asking, close_questions, file_question, open_questions
from engine.storage.database import Transaction

_SHOWN = 15
_LOOKED_BACK = 10


def _agent_names(context: Context) -> list[str]:
    return [agent.name for agent in context.engine.roster.everyone]


def _wording(context: Context, asking: Asking) -> str:
    return " ".join((question_in(asking.memory.text, _agent_names(context)) or asking.memory.text).split())[:300]


async def _visible(context: Context) -> list[list[Asking]]:
    """One from a DM is shown only privately, to the moderators that it was passed to."""
    rights, scope = context.rights, await scope_here(context, None)
    realms = None if rights.allows(Rank.OPERATOR) else {place.realm for place in rights.moderated}
    return await open_questions(context.engine.db, scope, realms if context.is_alone else (), _agent_names(context))


async def _own_to_answer(context: Context, number: str) -> list[Asking]:
    """Of the askings of that question, those in places that the person moderates."""
    wanted, rights, db = number.lower().lstrip("#q"), context.rights, context.engine.db
    group = next((group for group in await _visible(context) if wanted in [str(one.number) for one in group]), None)
    if not group:
        raise CoterieError(f"There is no open question {number} here. {context.prefix}questions lists them.")
    own = [
        asking
        for asking in group
        if (asking.is_from_a_dm and rights.moderated)
        or rights.moderates((await get_thread(db, asking.memory.thread_id)).place)
    ]
    if not own:
        raise CoterieError("Only a moderator of the channel where that was asked may answer it or drop it.")
    return own


async def _share(context: Context) -> Confirmation:
    db, scope = context.engine.db, await scope_here(context, None)
    if not context.thread.place.private:
        raise CoterieError("That is for a DM. A question that is asked here is filed by itself.")
    talk = reversed(await recent_talk(db, scope, _LOOKED_BACK))
    asked = next((said for said in talk if said.person_id and question_in(said.text, _agent_names(context))), None)
    if not asked:
        raise CoterieError("You have asked no question here lately.")
    places = [(await get_thread(db, thread_id)).place for thread_id in scope.audible]
    realms = {place.realm for place in places if not place.private and place.gateway != ANNEX}

    async def proceed(now: Context) -> Reply:
        async with db.transaction() as tx:
            filed = await file_question(tx, asked.id, realms)
        return Reply("Filed. You will be told here when it is answered." if filed else "That is no longer remembered.")

    question = _wording(context, Asking(0, asked, is_from_a_dm=True))
    return Confirmation(
        f'Show "{question}", without your name, to the operator and your servers\' moderators?', proceed
    )


@command(
    "questions",
    Option("action", "word", required=False, choices=("share", "drop")),
    Option("number", "word", required=False, max_length=20),
)
async def questions(context: Context, action: str = "", number: str = "") -> Reply | Confirmation:
    """List what the agents were asked and could not answer. In a DM, share passes your last question to the moderators.
    A moderator can drop one by its number."""
    if action == "share":
        return await _share(context)
    if action == "drop":
        if not number:
            raise CoterieError(f"Give its number, as in {context.prefix}questions drop 3.")
        askings = await _own_to_answer(context, number)
        async with context.engine.db.transaction() as tx:
            await close_questions(tx, askings)
        return Reply("That question is dropped.")
    if not (groups := await _visible(context)):
        return Reply("No question is open here.")
    lines = [await _listed(context, group) for group in groups[:_SHOWN]]
    lines += [f"- and {len(groups) - _SHOWN} more"] if len(groups) > _SHOWN else []
    return Reply("\n".join([*lines, f"A moderator answers with {context.prefix}answer NUMBER TEXT."]))


async def _places(context: Context, askings: Sequence[Asking]) -> str:
    names = [
        "a DM" if asking.is_from_a_dm else (await get_thread(context.engine.db, asking.memory.thread_id)).place.name
        for asking in askings
    ]
    return listed(list(dict.fromkeys(names)), "and")


async def _listed(context: Context, group: Sequence[Asking]) -> str:
    first = min(group, key=lambda asking: asking.is_from_a_dm)
    places = await _places(context, group)
    return f"- {first.number}: {_wording(context, first)} (asked {counted(len(group), 'time')}, in {places})"


async def _remember(context: Context, tx: Transaction, asking: Asking, text: str) -> int:
    """The moderator's words are a note of their own, so they outlast the question that they are found by."""
    engine, person, thread_id = context.engine, context.person, asking.memory.thread_id
    now = engine.lines.clock()
    note_id = await add_memory(
        tx, engine.jobs, "fact", thread_id, person.name, text, now,
        position=max(now, await end_of_thread(tx, thread_id) + 1e-4), author_id=person.id,
    )  # fmt: skip
    [note] = await fetch_unscoped(tx, [note_id])
    both = f'{asking.memory.speaker} asked "{_wording(context, asking)}" The answer: {text}'
    await derive(tx, engine.jobs, "answer", both, [note, asking.memory], by=note)
    return note_id


async def _answer(context: Context, askings: Sequence[Asking], text: str) -> Reply:
    async with context.engine.db.transaction() as tx:
        closed = await close_questions(tx, askings)
        firsts = {one.memory.thread_id: one for one in reversed(closed)}
        notes = {thread_id: await _remember(context, tx, asking, text) for thread_id, asking in firsts.items()}
        told = {(one.memory.thread_id, one.memory.person_id): one for one in closed}
        for asking in told.values():
            said = asking.memory
            news = f'{said.speaker}, you asked "{_wording(context, asking)}" {context.person.name} answers: {text}'
            await record_announcement(
                tx, context.engine.jobs, said.thread_id, news, context.engine.lines.clock(),
                sources=[("origin", said.id), ("origin", notes[said.thread_id])],
            )  # fmt: skip
            key = f"{ANSWER}{said.thread_id}:question:{asking.number}"
            await context.engine.lines.outbox.put(tx, said.thread_id, key, news, reply_to=said.platform_id)
    return Reply(f"Remembered, and passed on to {counted(len(told), 'asker')}.")


@command(
    "answer", Option("number", "word", max_length=20), Option("text", "text", max_length=1000), rank=Rank.MODERATOR
)
async def answer(context: Context, number: str, text: str) -> Reply | Confirmation:
    """Answer an open question. The agents remember it where it was asked, and whoever asked is told."""
    askings = await _own_to_answer(context, number)
    if len({asking.memory.thread_id for asking in askings}) == 1:
        return await _answer(context, askings, text)

    async def proceed(now: Context) -> Reply:
        allowed = await _own_to_answer(now, number)
        return await _answer(now, [asking for asking in askings if asking in allowed], text)

    # The same question may have been asked among the staff and in public.
    return Confirmation(f"Post that answer in {await _places(context, askings)}, and have it known there?", proceed)
