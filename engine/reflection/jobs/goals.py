"""Records people's goals and their progress, and plans the agents' follow-ups, check-ins and look-ups."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta

from engine.chat.profiles import linked_ids, zone_of
from engine.chat.threads import Thread
from engine.context.prompt import wording
from engine.language.en.dating import with_dates, without_dates
from engine.language.en.guards import speaks_of_harm
from engine.language.terms import terms, words
from engine.memory.layers.agent_state import (
    ActionTask,
    Details,
    Goal,
    State,
    add_agent_state,
    goals_unscoped,
    read_state_unscoped,
)
from engine.memory.layers.claims import Claim, claims_stated_in_unscoped
from engine.memory.layers.derived import is_unwanted, made_from_unscoped
from engine.memory.layers.entities import person_of
from engine.memory.memories import Kind, Memory
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.job_spec import JobSpec
from engine.reflection.schemas import Cues, Step
from engine.reflection.transcript import Utterance, conversation_unscoped
from engine.retrieval.goal_matching import cue_terms
from engine.storage.database import Transaction
from engine.work.clock import DAY_SECONDS
from engine.work.jobs import Job

_CHECK_IN_SECONDS = 14 * DAY_SECONDS
_CURRENT_SECONDS = 90 * DAY_SECONDS
"""Older talk, as from an import, opens no goal and plans nothing. What became of it has long been settled."""
_MOST_CHARACTERS = 300
_MOST_NEW_GOALS = 2
_SAME_GOAL = 0.5
_ANSWER_TOKENS = 100


async def _own_claims(context: ReflectionContext, talk: Sequence[Utterance]) -> list[tuple[Utterance, Claim]]:
    """Return the facts that people have told of themselves, with their messages, except any that speak of harm."""
    own = {said.memory.id: said for said in talk if said.is_human and not said.roleplay}
    return [
        (said, claim)
        for claim in reversed(await claims_stated_in_unscoped(context.db, own))
        if (said := own[claim.parts.said_id or 0]) and not claim.parts.predicate and not speaks_of_harm(said.text)
        if await person_of(context.db, claim.parts.subject_id) == said.memory.person_id
    ]


def _own_words(said: Utterance, claim: Claim) -> str:
    """Return a claim's quote without the question that it answers, which may be forgotten apart from it."""
    quote, own = claim.parts.quote, " ".join(said.own_text.split())
    return quote if quote in own else own[:_MOST_CHARACTERS]


async def _open_goals(context: ReflectionContext, tx: Transaction | None, said: Utterance) -> list[Goal]:
    """Return the speaker's goals that have not been closed in this thread.

    Goals from any thread are included. That is safe, because a step is visible only where its goal is too.
    """
    assert said.memory.person_id
    db = tx or context.db
    found = await goals_unscoped(db, authors=await linked_ids(db, said.memory.person_id))
    return [goal for goal in found if all(step.memory.thread_id != said.memory.thread_id for step in goal.closings)]


async def _is_new(context: ReflectionContext, tx: Transaction | None, kind: Kind, said: Utterance) -> bool:
    db = tx or context.db
    return not await made_from_unscoped(db, [kind], [said.memory.id]) and not await is_unwanted(db, kind, [said.memory])


async def _new_goals(
    context: ReflectionContext, stated: Sequence[tuple[Utterance, Claim]]
) -> list[tuple[Utterance, str]]:
    found: list[tuple[Utterance, str]] = []
    for said, claim in stated:
        if claim.parts.state == "goal" and len(found) < _MOST_NEW_GOALS and await _is_new(context, None, "goal", said):
            known = [goal.stated.memory for goal in await _open_goals(context, None, said)]
            texts = [one.text for one in known if one.thread_id == said.memory.thread_id]
            texts += [other for one, other in found if one.memory.person_id == said.memory.person_id]
            own = cue_terms(claim.parts.quote)
            if not any(
                len(own & cue_terms(other)) > _SAME_GOAL * min(len(own), len(cue_terms(other))) for other in texts
            ):
                found.append((said, _own_words(said, claim)))
    return found


async def _steps(
    context: ReflectionContext, thread: Thread, talk: Sequence[Utterance]
) -> list[tuple[Utterance, Memory, State]]:
    """Ask the model what each message tells of the goals that it shares a word with."""
    found: list[tuple[Utterance, Memory, State]] = []
    for said in (said for said in talk if said.is_human and not said.roleplay and said.act != "question"):
        text = " ".join(said.own_text.split())[:_MOST_CHARACTERS]
        for goal in await _open_goals(context, None, said) if await _is_new(context, None, "step", said) else ():
            stated = goal.stated.memory
            is_related = cue_terms(text) & cue_terms(f"{stated.text} {goal.stated.details.cues}")
            if is_related and said.memory.time > stated.time and await context.may_show(thread, stated):
                task = wording("step_task", goal=stated.text, text=text)
                state = (await context.ask(thread, "step", task, Step, _ANSWER_TOKENS)).step
                # Reopening a goal overrules anything said earlier, even if that is processed again or late.
                if state != "none" and (state == "advanced" or said.memory.time > goal.opened):
                    found.append((said, stated, state))
                    break
    return found


async def _plan(
    context: ReflectionContext, tx: Transaction, thread: Thread, said: Utterance, reason: str, details: Details
) -> None:
    """Plan an action, unless the person has one with the same task and due time in this thread.

    It is assigned to the agent that answered the message, or else to the first in the cast.
    """
    answered = await tx.value(
        "SELECT agent_id FROM messages WHERE reply_to = ? AND agent_id", (said.memory.message_id,)
    )
    cast = [agent.id for agent in context.roster.cast(thread)]
    same = await read_state_unscoped(
        tx, "action", 1, authors=[said.memory.person_id], thread_id=thread.id, task=details.task, due=details.due
    )
    if cast and not same and not await is_unwanted(tx, "action", [said.memory]):
        await add_agent_state(
            tx, context.jobs, "action", reason, [said.memory.id], thread.id, said.memory.time,
            owner_id=answered if answered in cast else cast[0], about=said.memory, details=details,
        )  # fmt: skip


def _planned(task: ActionTask, due: float, cues: str, goal_id: int | None = None) -> Details:
    return Details("planned", goal_id=goal_id, cues=cues, task=task, due=due)


async def _plan_follow_up(
    context: ReflectionContext, tx: Transaction, thread: Thread, said: Utterance, event: Claim
) -> None:
    assert said.memory.person_id
    day = datetime.fromtimestamp(event.parts.since, context.zone).date()
    over = datetime.combine(day + timedelta(1), time(), await zone_of(tx, said.memory.person_id, context.zone))
    naming = cue_terms(without_dates(event.memory.text, said.day)).difference(terms(said.memory.speaker))
    cues = " ".join(word for word in words(event.memory.text) if naming.intersection(terms(word)))
    await _plan(
        context,
        tx,
        thread,
        said,
        with_dates(_own_words(said, event), said.day),
        _planned("follow_up", over.timestamp(), cues),
    )


async def intentions(context: ReflectionContext, job: Job) -> None:
    """Store the goals and steps that people state in a conversation, and plan what to follow up.

    New goals are stored in a step of their own, so that the same conversation can advance them. The cursor counts it.
    """
    thread = await context.thread_of(job)
    talk = await conversation_unscoped(context.db, context.zone, job.ids["conversation"])
    current = [said for said in talk if said.memory.time > context.clock() - _CURRENT_SECONDS]
    claims = await _own_claims(context, current)
    stated = [
        (said, text, await context.ask(thread, "cues", wording("cues_task", text=text), Cues, _ANSWER_TOKENS))
        for said, text in (await _new_goals(context, claims) if not job.cursor else ())
    ]
    steps = [] if stated else await _steps(context, thread, talk)
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [*(said.memory for said in talk), *(goal for _, goal, _ in steps)])
        for said, text, cues in stated:
            memory, text = said.memory, with_dates(text, said.day)
            goal_id = await add_agent_state(
                tx, context.jobs, "goal", text, [memory.id], thread.id, memory.time,
                owner_id=None, about=memory, details=Details(cues=" ".join(cues.words)[:_MOST_CHARACTERS]),
            )  # fmt: skip
            await _plan(
                context, tx, thread, said, text, _planned("check_in", memory.time + _CHECK_IN_SECONDS, "", goal_id)
            )
        if stated:
            await context.jobs.advance(tx, job, 1, 0.5)
            return
        for said, goal, state in steps:
            await add_agent_state(
                tx, context.jobs, "step", with_dates(said.own_text[:_MOST_CHARACTERS], said.day),
                [said.memory.id, goal.id], thread.id, said.memory.time,
                owner_id=None, about=said.memory, details=Details(state, goal_id=goal.id),
            )  # fmt: skip
        for said, claim in claims:
            if claim.parts.state == "upcoming":
                await _plan_follow_up(context, tx, thread, said, claim)
        for said in current:
            sql = "SELECT value FROM tags WHERE memory_id = ? AND kind = 'search'"
            if wanted := await tx.value(sql, (said.memory.id,)):
                await _plan(
                    context, tx, thread, said, wanted, _planned("look_up", said.memory.time + DAY_SECONDS, wanted)
                )
        await context.jobs.finish(tx, job)


def _wants(talk: Sequence[Utterance]) -> bool:
    return any(said.is_human and not said.roleplay for said in talk)


JOB = JobSpec("intentions", intentions, "conversation", "noting goals", order=7, wants=_wants)
