"""Summarises a conversation, or a long message."""

from collections.abc import Sequence
from dataclasses import replace

from engine.context.prompt import wording
from engine.language.en.dating import with_dates
from engine.language.terms import may_be_english, terms
from engine.memory.kinds import KINDS
from engine.memory.layers.derived import derive, is_unwanted, made_from_unscoped
from engine.memory.memories import Kind
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.extraction.facts import in_character
from engine.reflection.extraction.grounding import supported_part
from engine.reflection.job_spec import JobSpec
from engine.reflection.schemas import Summary
from engine.reflection.store import mark_pending
from engine.reflection.transcript import (
    LONG_CHARACTERS,
    Utterance,
    chunks,
    conversation_unscoped,
    substance,
    transcript,
)
from engine.work.jobs import Job

_ANSWER_TOKENS = 200
_MOST_CHARACTERS = 800
_LEAST_TERMS = 7
"""With fewer distinct content terms than this, the messages are as short as a summary of them would be."""


def _worth_summarising(talk: Sequence[Utterance]) -> list[Utterance]:
    """Return the messages to summarise, with agents' lines cut short, or none if there is too little."""
    rich = [said for said in talk if len(substance(said.text)) > 1]
    # Where people only chat, whatever the agents add comes from their persona or memory, so it is not new.
    if not any(said.is_human for said in rich) and (len(rich) < 4 or any(said.is_human for said in talk)):
        return []
    read = [
        said if said.is_human or said.roleplay or len(said.text) > LONG_CHARACTERS else replace(said, text=said.gist)
        for said in rich
    ]
    names = set(terms(" ".join(said.memory.speaker for said in talk)))
    return read if len(substance(" ".join(said.text for said in read)) - names) >= _LEAST_TERMS else []


async def summary(context: ReflectionContext, job: Job) -> None:
    """Summarise one chunk of a conversation. Most make one chunk, and the cursor counts them."""
    thread = await context.thread_of(job)
    whole = await conversation_unscoped(context.db, context.zone, job.ids["conversation"])
    pieces = chunks(_worth_summarising(whole), context.chunk_tokens(thread))
    talk = pieces[job.cursor] if job.cursor < len(pieces) else []
    origins, text = list(dict.fromkeys(said.memory for said in talk)), ""
    kind: Kind = "message" if len(origins) == 1 and len(origins[0].text) > LONG_CHARACTERS else "conversation"
    # A conversation that is read again may still have its summary. A long message has one for each of its chunks.
    made = await made_from_unscoped(context.db, [kind], [said.id for said in origins])
    if talk and len(made) <= job.cursor * (kind == "message") and not await is_unwanted(context.db, kind, origins):
        said = transcript(talk)
        role = "summary" if may_be_english(said) else "summary_foreign"
        answer = await context.ask(thread, role, wording("digest_task", text=said), Summary, _ANSWER_TOKENS)
        text = supported_part(answer.summary[:_MOST_CHARACTERS], [said])
        text = in_character(text, talk) if talk[0].roleplay else with_dates(text, talk[0].day)
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, origins)
        if text and text not in [one.text for one in made]:
            readers = [spec.rebuild_job for spec in KINDS.values() if spec.origin_kind == kind]
            await mark_pending(tx, await derive(tx, context.jobs, kind, text, origins), thread.id, readers)
        if job.cursor + 1 < len(pieces):
            await context.jobs.advance(tx, job, job.cursor + 1, (job.cursor + 1) / len(pieces))
        else:
            await context.jobs.finish(tx, job)


JOB = JobSpec("summary", summary, "conversation", "summarising a conversation", order=5, wants=_worth_summarising)
