"""Being quizzed, and catching up on what was missed."""

import re

from commands.channels.cast import require_present
from commands.framework.declare import ANY_AGENT, Context, Option, Reply, command
from commands.framework.formatting import at_most, day
from commands.memory.documents import matching_documents
from config.errors import CoterieError, counted, listed
from engine.chat.agents import Agent
from engine.documents.locators import places_in
from engine.memory.memories import Memory
from engine.services import documents, quizzes
from engine.services.recap import recap as recap_of

HEADING = "Study"
ORDER = 62

_TALK = "talk"
_MISSED_SHOWN = 10


async def _sources(context: Context, agent: Agent, source: str) -> list[Memory]:
    """Return the memories that a document's name, a part of it, a topic or "talk" means."""
    engine, viewer = context.engine, context.viewer
    if source.lower() == _TALK:
        return await quizzes.from_talk(engine, viewer, agent, "")
    (parts, rest), known = places_in(source), await documents.list_documents(engine, viewer)
    name = re.sub(r"\A\s*(?:of|in|from)\b", "", rest).strip(" ,") if parts else source
    found = matching_documents(name, known) if name else known[:1]
    if len(found) > 1:
        raise CoterieError(f"That fits {listed([f'{one.name} (m{one.id})' for one in found[:8]], 'and')}. Name one.")
    if not found:
        return await quizzes.from_talk(engine, viewer, agent, source)
    if not (passages := await quizzes.from_document(engine, viewer, agent, found[0], parts[0] if parts else None)):
        raise CoterieError(f"{found[0].name} has no {parts[0].name}." if parts else f"{agent.name} has not read that.")
    return passages


@command("quiz", ANY_AGENT, Option("source", "text", required=False, max_length=300), slow="Writing a question…")
async def quiz(context: Context, agent: Agent | None = None, source: str = "") -> Reply:
    """Be asked five questions, and have your answers marked against the source. SOURCE is a document, a part such as
    "chapter 3", a topic or "talk". With none, you get what is due, then the newest document. Just write each answer.
    "stop" ends it, "skip" drops a bad question, and "status" shows what you have missed."""
    engine, viewer, word = context.engine, context.viewer, source.lower()
    if word == "stop":
        return Reply(await quizzes.stop(engine, viewer))
    if word == "skip":
        return Reply(await quizzes.answer(engine, viewer, None))
    if word == "status":
        return await _status(context)
    if not (agent := agent or next(iter(engine.roster.cast(context.thread)), None)):
        raise CoterieError(f"No agent is here. {context.prefix}invite one.")
    require_present(context, agent)
    engine.rounds.count_request(context.person)
    return Reply(await quizzes.start(engine, viewer, agent, await _sources(context, agent, source), source))


async def _status(context: Context) -> Reply:
    cards, due = await quizzes.progress(context.engine, context.personal_viewer)
    if not cards:
        return Reply("You have not been quizzed here yet.")
    missed = sorted((one for one in cards if one.misses), key=lambda one: -one.misses)
    lines = [f"- {one.question} (missed {counted(one.misses, 'time')})" for one in missed]
    when = f"{len(due)} due now" if due else f"the next due on {day(cards[0].due, await context.zone())}"
    return Reply(
        "\n".join([f"You have {counted(len(cards), 'question')}, with {when}.", *at_most(_MISSED_SHOWN, lines)])
    )


@command("recap", ANY_AGENT, slow="Reading what you missed…")
async def recap(context: Context, agent: Agent | None = None) -> Reply:
    """Be told what was said here since you last wrote, with links. Name an agent for only what that one witnessed."""
    context.engine.rounds.count_request(context.person)
    found = await recap_of(context.engine, context.viewer, agent)
    if not found.missed:
        return Reply(f"{agent.name} has witnessed nothing that you missed." if agent else "You have missed nothing.")
    lines = [f"- {text} ({next(iter(quote.links), f'm{quote.memory.id}')})" for text, quote in found.points]
    untold = [f"The first {found.untold} have no summary yet. {context.prefix}reflect writes one."] * bool(found.untold)
    return Reply("\n".join([f"{counted(found.missed, 'message')} since you last wrote here:", *lines, *untold]))
