"""Develops an agent's sense of self and its own goals in a thread. The written persona is never changed."""

import re
from collections.abc import Sequence

from engine.chat.agents import Agent
from engine.chat.casts import cast_arrivals
from engine.chat.threads import BEGINNING, Thread
from engine.context.prompt import wording
from engine.language.en.guards import claims_another_role, recasts
from engine.language.sentences import sentences
from engine.language.terms import terms
from engine.memory.layers.agent_state import Details, State, add_agent_state, goals_unscoped, read_state_unscoped
from engine.memory.layers.derived import is_unwanted, latest_unscoped
from engine.memory.memories import Memory
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.job_spec import JobSpec
from engine.reflection.rollups import within
from engine.reflection.schemas import Growth
from engine.reflection.store import mark_done
from engine.reflection.transcript import pending_unscoped, talk_behind_unscoped
from engine.retrieval.goal_matching import cue_terms
from engine.storage.database import Transaction
from engine.work.jobs import Job

_LOOKED_BACK = 60
_RECENT, _OLDER = 4, 3
_PERSONA_CHARACTERS = 600
_ANSWER_TOKENS = 250
_OPEN_OBJECTIVES = 3
_STEPS_TO_REACH = 3
_FADES_SECONDS = 30 * 86400

_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")


async def _witnessed(context: ReflectionContext, thread: Thread, agent: Agent, notes: Sequence[Memory]) -> list[Memory]:
    """Return the summaries of the conversations that the agent experienced.

    Those from before it arrived, those with only other agents, and attempts to change a persona are left out.
    """
    arrival = cast_arrivals(context.roster, thread).get(agent.id, BEGINNING)
    found = []
    for note in (note for note in notes if note.position > arrival):
        talk = await talk_behind_unscoped(context.db, context.zone, note.id)
        agents = {said.memory.agent_id for said in talk if said.memory.agent_id}
        if (agent.id in agents or not agents) and not any(recasts(said.text) for said in talk):
            found.append(note)
    return found


def grounded(text: str, persona: str, notes: Sequence[str]) -> str:
    """Return the whole sentences that draw on the notes without copying one, and name nobody from elsewhere."""
    known, noted = set(terms(" ".join([persona, *notes]))), " ".join(notes)
    kept = [
        sentence
        for sentence in sentences(" ".join(text.split()))
        if not sentence[-1].isalnum()
        and cue_terms(sentence) & cue_terms(noted) - cue_terms(persona)
        and known.issuperset(terms(" ".join(_NAME.findall(sentence))))
        and sentence[:-1] not in noted
        and not claims_another_role(sentence, persona)
    ]
    return " ".join(kept)


async def _update_goals(
    context: ReflectionContext, tx: Transaction, agent: Agent, new: Sequence[Memory], aim: str, notes: Sequence[Memory]
) -> None:
    """Update the agent's own goals, and add `aim` as a new one unless it repeats an open one.

    A goal advances when a new conversation relates to it. It is given up after a month without one, or to make room for
    newer goals.
    """
    thread_id, now = notes[0].thread_id, max(note.time for note in notes)
    still_open = []

    async def step(goal_id: int, state: State, text: str, origins: Sequence[Memory]) -> None:
        ids, details = [goal_id, *(one.id for one in origins)], Details(state, goal_id=goal_id)
        await add_agent_state(tx, context.jobs, "step", text, ids, thread_id, now, owner_id=agent.id, details=details)

    for goal in await goals_unscoped(tx, owner_id=agent.id, thread_id=thread_id):
        stated = goal.stated.memory
        if goal.ending:
            continue
        related = [
            note for note in new if note.time > goal.opened and len(cue_terms(note.text) & cue_terms(stated.text)) >= 2
        ]
        if related:
            state: State = "reached" if len(goal.progress) + 1 >= _STEPS_TO_REACH else "advanced"
            await step(stated.id, state, related[0].text, related[:1])
            still_open += [stated] * (state == "advanced")
        elif now - max(one.memory.time for one in (goal.stated, *goal.steps)) > _FADES_SECONDS:
            await step(stated.id, "given up", "It has not come up for a month.", [])
        else:
            still_open.append(stated)
    own = cue_terms(aim)
    if own and not any(len(own & cue_terms(other.text)) * 2 > len(own) for other in still_open):
        ids = [note.id for note in notes]
        await add_agent_state(tx, context.jobs, "goal", aim, ids, thread_id, now, owner_id=agent.id)
        for oldest in still_open[_OPEN_OBJECTIVES - 1 :]:
            await step(oldest.id, "given up", "Newer ones have taken its place.", [])


async def growth(context: ReflectionContext, job: Job) -> None:
    """Rewrite one agent's sense of self from scratch, so that it cannot drift. The cursor is the last agent's id."""
    thread = await context.thread_of(job)
    pending = await pending_unscoped(context.db, "growth", thread.id, -1)
    agent = min(
        (one for one in context.roster.cast(thread) if one.id > job.cursor), key=lambda one: one.id, default=None
    )
    if not agent or not pending:
        async with context.db.transaction() as tx:
            await mark_done(tx, "growth", [note.id for note in pending])
            await context.jobs.finish(tx, job)
        return
    witnessed = await _witnessed(
        context, thread, agent, await latest_unscoped(context.db, "conversation", thread.id, _LOOKED_BACK)
    )
    older = witnessed[_RECENT:]
    notes = within(
        [*witnessed[:_RECENT], *older[:: -(len(older) // _OLDER or 1)][:_OLDER]], context.chunk_tokens(thread) // 2
    )
    new, own, aim = [note for note in witnessed if note in pending], "", ""
    if new and not await is_unwanted(context.db, "self", notes):
        persona, texts = " ".join(agent.persona.replace("{{char}}", agent.name).split()), [note.text for note in notes]
        task = wording(
            "growth_task", persona=persona[:_PERSONA_CHARACTERS], notes="\n".join(f"- {text}" for text in texts)
        )
        grown = await context.ask(thread, "growth", task, Growth, _ANSWER_TOKENS)
        own = grounded(grown.self[:600], persona, texts)
        aim = grounded(grown.objective[:300].rstrip(".") + ".", persona, texts)
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [*notes, *new])
        last = await read_state_unscoped(tx, "self", 1, owner_id=agent.id, thread_id=thread.id)
        if own and own not in [one.memory.text for one in last]:
            ids = [note.id for note in notes]
            await add_agent_state(tx, context.jobs, "self", own, ids, thread.id, context.clock(), owner_id=agent.id)
        if new:
            await _update_goals(context, tx, agent, new, aim, notes)
        await context.jobs.advance(tx, job, agent.id, 0)


JOB = JobSpec("growth", growth, "nightly", "a sense of self", order=14)
