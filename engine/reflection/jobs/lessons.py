"""Records how a problem was solved, in words that also fit a similar problem on another topic."""

from engine.context.prompt import wording
from engine.memory.layers.derived import derive, is_unwanted, made_from_unscoped
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.extraction.grounding import supported_part
from engine.reflection.job_spec import JobSpec
from engine.reflection.schemas import Lesson
from engine.reflection.transcript import (
    Utterance,
    chunks,
    conversation_unscoped,
    substance,
    talk_until_unscoped,
    transcript,
)
from engine.work.jobs import Job

_LOOKED_BACK_SECONDS = 2 * 86400
_MOST_MESSAGES = 20
_ANSWER_TOKENS = 250
_ASKING = ("question", "wonder")


def _solves(said: Utterance) -> bool:
    return said.is_human and not said.roleplay and said.act == "solved"


async def _episode(context: ReflectionContext, conversation_id: int) -> list[Utterance]:
    """Return the messages from someone's report of a problem to their saying it is solved, perhaps a day later."""
    talk = await conversation_unscoped(context.db, context.zone, conversation_id)
    if not (end := next((said.memory for said in reversed(talk) if _solves(said)), None)):
        return []
    before = await talk_until_unscoped(context.db, context.zone, end, _LOOKED_BACK_SECONDS, _MOST_MESSAGES)
    solved = [number for number, said in enumerate(before[:-1]) if _solves(said)]
    before = before[solved[-1] + 1 :] if solved and solved[-1] < len(before) - 3 else before
    own = [number for number, said in enumerate(before) if said.memory.person_id == end.person_id]
    asking = [[number for number in own if before[number].act in acts] for acts in (["problem"], _ASKING)]
    start = next((numbers[0] for numbers in asking if numbers), len(before))
    return [said for said in before[start:] if substance(said.text) or said.memory == end]


async def lesson(context: ReflectionContext, job: Job) -> None:
    """Store how a problem was solved, if someone in this conversation says that it was."""
    thread = await context.thread_of(job)
    episode, text = await _episode(context, job.ids["conversation"]), ""
    pieces = chunks(episode, context.chunk_tokens(thread) // 2)
    talk = [said for piece in pieces[:1] + pieces[1:][-1:] for said in piece]  # the problem, and how it ended
    origins = list(dict.fromkeys(said.memory for said in talk))
    known = origins and (
        await made_from_unscoped(context.db, ["lesson"], [origins[-1].id])
        or await is_unwanted(context.db, "lesson", origins)
    )
    if origins and not known:
        noted = await context.ask(
            thread, "lesson", wording("digest_task", text=transcript(talk)), Lesson, _ANSWER_TOKENS
        )
        parts = {name: " ".join(value.split())[:200].rstrip(".") for name, value in noted.model_dump().items()}
        if all(supported_part(parts[name], [transcript(talk)]) for name in ("problem", "approach")):
            text = " ".join(f"{name.capitalize()}: {value}." for name, value in parts.items() if value)
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, origins)
        if text:
            await derive(tx, context.jobs, "lesson", text, origins)
        await context.jobs.finish(tx, job)


JOB = JobSpec("lesson", lesson, "conversation", "noting a lesson", order=6, wants=lambda talk: any(map(_solves, talk)))
