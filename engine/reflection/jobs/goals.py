"""Records people's goals and their progress, and plans the agents' follow-ups, check-ins and look-ups."""

from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta

from engine.chat.profiles import linked_ids, zone_of
from engine.chat.threads import Thread
from engine.context.prompt import wording
from engine.memory.layers.agent_state import (
    ActionTask,
    Details,
    Goal,
    add_agent_state,
    goals_unscoped,
    read_state_unscoped,
)
from engine.memory.layers.derived import is_unwanted, made_from_unscoped
from engine.memory.memories import Kind
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.extraction.dating import with_dates
from engine.reflection.job_spec import JobSpec
from engine.reflection.schemas import Cues
from engine.reflection.stance import is_supposed
from engine.reflection.strivings import coming_events, states_a_goal, step_towards
from engine.reflection.transcript import Utterance, conversation_unscoped
from engine.reflection.triage import Triage
from engine.retrieval.goal_matching import cue_terms
from engine.storage.database import Transaction
from engine.work.clock import DAY_SECONDS
from engine.work.jobs import Job

_CHECK_IN_SECONDS = 14 * DAY_SECONDS
_MOST_CHARACTERS = 300
_MOST_NEW_GOALS = 2
_SAME_GOAL = 0.5
_ANSWER_TOKENS = 100


def _own_statements(talk: Sequence[Utterance]) -> Iterator[tuple[Utterance, str]]:
    for said in (said for said in talk if said.is_human and not said.roleplay):
        yield from ((said, text) for text in said.statements if len(text) <= _MOST_CHARACTERS and not is_supposed(text))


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


async def _new_goals(context: ReflectionContext, talk: Sequence[Utterance]) -> list[tuple[Utterance, str]]:
    found: list[tuple[Utterance, str]] = []
    for said, text in _own_statements(talk):
        if states_a_goal(text) and len(found) < _MOST_NEW_GOALS and await _is_new(context, None, "goal", said):
            known = [goal.stated.memory for goal in await _open_goals(context, None, said)]
            texts = [one.text for one in known if one.thread_id == said.memory.thread_id]
            texts += [other for one, other in found if one.memory.person_id == said.memory.person_id]
            own = cue_terms(text)
            if not any(
                len(own & cue_terms(other)) > _SAME_GOAL * min(len(own), len(cue_terms(other))) for other in texts
            ):
                found.append((said, text))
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


async def _note_steps_and_occasions(
    context: ReflectionContext, tx: Transaction, thread: Thread, talk: Sequence[Utterance]
) -> None:
    for said, text in _own_statements(talk):
        memory, dated = said.memory, with_dates(text, said.day)
        assert memory.person_id
        for goal in await _open_goals(context, tx, said):
            stated = goal.stated.memory
            state = step_towards(stated.text, goal.stated.details.cues, text)
            # Reopening a goal overrules anything said earlier, even if that is processed again or late.
            since = stated.time if state == "advanced" else goal.opened
            if state and memory.time > since and await _is_new(context, tx, "step", said):
                await add_agent_state(
                    tx, context.jobs, "step", dated, [memory.id, stated.id], thread.id, memory.time,
                    owner_id=None, about=memory, details=Details(state, goal_id=stated.id),
                )  # fmt: skip
        for event, day in coming_events(text, said.day):
            over = datetime.combine(day + timedelta(1), time(), await zone_of(tx, memory.person_id, context.zone))
            await _plan(context, tx, thread, said, dated, _planned("follow_up", over.timestamp(), event))


async def intentions(context: ReflectionContext, job: Job) -> None:
    """Store the goals and steps that people state in a conversation, and plan what to follow up."""
    thread = await context.thread_of(job)
    talk = await conversation_unscoped(context.db, context.zone, job.ids["conversation"])
    stated = [
        (said, text, await context.ask(thread, "cues", wording("cues_task", text=text), Cues, _ANSWER_TOKENS))
        for said, text in await _new_goals(context, talk)
    ]
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [said.memory for said in talk])
        for said, text, cues in stated:
            memory, text = said.memory, with_dates(text, said.day)
            goal_id = await add_agent_state(
                tx, context.jobs, "goal", text, [memory.id], thread.id, memory.time,
                owner_id=None, about=memory, details=Details(cues=" ".join(cues.words)[:_MOST_CHARACTERS]),
            )  # fmt: skip
            await _plan(
                context, tx, thread, said, text, _planned("check_in", memory.time + _CHECK_IN_SECONDS, "", goal_id)
            )
        await _note_steps_and_occasions(context, tx, thread, talk)
        for said in talk:
            if wanted := await tx.value(
                "SELECT value FROM tags WHERE memory_id = ? AND kind = 'search'", (said.memory.id,)
            ):
                await _plan(
                    context, tx, thread, said, wanted, _planned("look_up", said.memory.time + DAY_SECONDS, wanted)
                )
        await context.jobs.finish(tx, job)


def _wants(verdict: Triage, talk: Sequence[Utterance]) -> bool:
    return verdict.kind not in ("small talk", "role-play")


JOB = JobSpec("intentions", intentions, "conversation", "noting goals", order=6, wants=_wants)
