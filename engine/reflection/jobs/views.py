"""Forms an agent's view of each person and agent that it talks with, from counts and quotes rather than a model."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median

from config.errors import listed
from engine.chat.agents import Agent
from engine.chat.profiles import may_be_profiled
from engine.chat.threads import Thread
from engine.language.en.conversation import objects, states_a_wish
from engine.language.en.guards import recasts
from engine.language.sentences import sentences
from engine.language.terms import terms
from engine.memory.layers.agent_state import Details, add_agent_state, read_state_unscoped
from engine.memory.layers.claims import claims_stated_in_unscoped, speaker_key
from engine.memory.layers.derived import is_unwanted, supersede
from engine.memory.memories import AMONG_IDS, with_ids
from engine.reflection.classifiers import content_words
from engine.reflection.context import ReflectionContext
from engine.reflection.job_spec import JobSpec
from engine.reflection.store import mark_done
from engine.reflection.transcript import Utterance, exchanges_unscoped, pending_unscoped
from engine.retrieval.goal_matching import cue_terms
from engine.storage.database import Transaction
from engine.work.jobs import Job

_ANSWERED = 150
_RECENT = 30
_LEAST_MESSAGES = 3
_TOPICS = 4
_WISHES = 2
_WISH_CHARACTERS = 120
_EMOJI = re.compile("[\U0001f300-\U0001faff\u2600-\u27bf]")


def _topics(talk: Sequence[Utterance], names: set[str]) -> list[str]:
    """Return the most common content words that appear in more than one message."""
    seen = [
        {min(found): word.lower() for word in content_words(said.text[:1000]) if (found := cue_terms(word) - names)}
        for said in talk
    ]
    counts = Counter(term for one in seen for term in one)
    spelling = {term: word for one in seen for term, word in one.items()}
    return [spelling[term] for term, count in counts.most_common(_TOPICS) if count > 1]


def _style(talk: Sequence[Utterance]) -> str:
    length = median(len(said.text) for said in talk)
    marks = {
        "briefly": length < 40,
        "at length": length > 250,
        "casually": fmean(said.text[:1].islower() for said in talk) > 0.6,
        "with emoji": fmean(bool(_EMOJI.search(said.text)) for said in talk) > 0.3,
    }
    return listed([mark for mark, holds in marks.items() if holds], "and")


async def _rapport(tx: Transaction, agent: Agent, talk: Sequence[Utterance]) -> str:
    """Describe how the speaker and the agent get on."""
    said = talk[-1].memory
    if said.agent_id:
        objections = fmean(objects(one.text) for one in talk)
        return "Often disagrees with you." if objections > 0.3 else "Mostly goes along with you."
    [(approving, disapproving)] = await tx.all(
        """SELECT total(value > 0), total(value < 0) FROM feedback CROSS JOIN memories ON memories.id = line_id
           JOIN messages ON messages.id = message_id
           WHERE feedback.person_id = ? AND agent_id = ? AND memories.thread_id = ?""",
        (said.person_id, agent.id, said.thread_id),
    )
    sql = f"SELECT avg(value) FROM tags WHERE memory_id {AMONG_IDS} AND kind = 'sentiment'"
    tone = await tx.value(sql, with_ids(one.memory.id for one in talk)) or 0
    mood = "Has seemed cheerful. " if tone > 0.3 else "Has seemed low. " if tone < -0.3 else ""
    if approving == disapproving:
        return mood.strip()
    return mood + ("Has liked your answers." if approving > disapproving else "Has had to correct you.")


async def _update_view(context: ReflectionContext, tx: Transaction, thread: Thread, agent: Agent, speaker: int) -> None:
    """Store the agent's view of one speaker if it has changed. The speaker is a person's id, or an agent's negated."""
    talk = (await exchanges_unscoped(tx, context.zone, thread.id, speaker, agent.id, _ANSWERED * 10))[-_ANSWERED:]
    talk = [said for said in talk if not recasts(said.text) and (speaker < 0 or (said.is_human and not said.roleplay))]
    stated = await claims_stated_in_unscoped(tx, [said.memory.id for said in talk])
    on_style = {claim.parts.said_id for claim in stated if claim.parts.topic in ("style", "nickname")}
    wishes = [
        (said, text)
        for said in talk
        for text in sentences(said.text)
        if said.is_human and len(text) <= _WISH_CHARACTERS and (said.memory.id in on_style or states_a_wish(text))
    ][-_WISHES:]
    recent = talk[-_RECENT:] if len(talk) >= _LEAST_MESSAGES else []
    origins = list(dict.fromkeys(said.memory for said in (*(said for said, _ in wishes), *recent)))
    if not origins or await is_unwanted(tx, "view", origins):
        return
    parts = [f'Has told you: "{text}"' for _, text in wishes]
    if recent:
        topics = _topics(recent, set(terms(" ".join(one.name for one in context.roster.everyone))))
        parts += [f"Writes {style}."] if (style := _style(recent)) else []
        parts += [f"Often brings up {listed(topics, 'and')}."] * bool(topics) + [await _rapport(tx, agent, recent)]
    old = await read_state_unscoped(tx, "view", owner_id=agent.id, thread_id=thread.id, voice=speaker)
    if (text := " ".join(filter(None, parts))) and text not in [one.memory.text for one in old]:
        await supersede(tx, context.jobs, [one.memory.id for one in old])
        await add_agent_state(
            tx, context.jobs, "view", text, [one.id for one in origins], thread.id, context.clock(),
            owner_id=agent.id, about=talk[-1].memory if speaker > 0 else None,
            details=Details(other_id=-speaker if speaker < 0 else None),
        )  # fmt: skip


async def views(context: ReflectionContext, job: Job) -> None:
    """Renew each agent's view of one speaker who has talked since the last time."""
    thread = await context.thread_of(job)
    async with context.db.transaction() as tx:
        if not (pending := await pending_unscoped(tx, "views", thread.id, _ANSWERED)):
            await context.jobs.finish(tx, job)
            return
        speaker = speaker_key(pending[0])
        if speaker < 0 or await may_be_profiled(tx, speaker):
            for agent in (agent for agent in context.roster.cast(thread) if agent.id != -speaker):
                await _update_view(context, tx, thread, agent, speaker)
        await mark_done(tx, "views", [one.id for one in pending if speaker_key(one) == speaker])
        await context.jobs.advance(tx, job, pending[0].id, 0)


JOB = JobSpec("views", views, "afterwards", "views of people", order=11)
