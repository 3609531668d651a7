"""Retracts the fact behind an agent's reply, when the person whom it concerns says that the reply is wrong."""

from engine.chat.profiles import linked_ids
from engine.context.prompt import wording
from engine.language.terms import terms
from engine.memory.layers.claims import Claim, claims_among_unscoped, claims_stated_in_unscoped
from engine.memory.layers.corrections import decided_among, plans_from_unscoped, retract
from engine.memory.layers.derived import made_from_unscoped
from engine.memory.layers.entities import person_of
from engine.memory.memories import prompt_sources
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.job_spec import JobSpec
from engine.reflection.schemas import Choice
from engine.reflection.transcript import Utterance, answered_by_unscoped, conversation_unscoped
from engine.work.jobs import Job

_RESPONSE_SECONDS = 3600
_MOST_FACTS = 4
_SHOWN_CHARACTERS = 400
_ANSWER_TOKENS = 30


def _disputes(said: Utterance) -> bool:
    return said.is_human and not said.roleplay and said.act == "correction"


async def _facts_behind(context: ReflectionContext, line: Utterance, person_id: int) -> list[Claim]:
    """Return the person's own facts that were in the line's prompt and share words with it, the closest first."""
    db, own = context.db, await linked_ids(context.db, person_id)
    shown = [id for role, id in await prompt_sources(db, line.memory.message_id or 0) if role != "inherited"]
    claims = {*await claims_among_unscoped(db, shown), *await claims_stated_in_unscoped(db, shown)}
    decided = await decided_among(db, [claim.memory.id for claim in claims])

    def shared(claim: Claim) -> int:
        return len(set(terms(claim.memory.text)).difference(terms(claim.memory.speaker)).intersection(terms(line.text)))

    found = [
        claim
        for claim in claims
        if shared(claim) and claim.memory.id not in decided and not claim.parts.fact_id
        if claim.parts.voice in own or await person_of(db, claim.parts.subject_id) in own
    ]
    return sorted(found, key=lambda claim: (-shared(claim), claim.memory.id))[:_MOST_FACTS]


async def dispute(context: ReflectionContext, job: Job) -> None:
    """Deal with the next correction in a conversation. The cursor is the id of the last one's memory."""
    thread = await context.thread_of(job)
    talk = await conversation_unscoped(context.db, context.zone, job.ids["conversation"])
    said = min(
        (one for one in talk if _disputes(one) and one.memory.id > job.cursor),
        key=lambda one: one.memory.id,
        default=None,
    )
    # When a conversation is read again, an objection that has had its effect must not cost a second fact.
    is_new = said and not await made_from_unscoped(context.db, ["retraction"], [said.memory.id])
    answered = await answered_by_unscoped(context.db, context.zone, said, _RESPONSE_SECONDS) if said and is_new else []
    wrong = []
    for line in (line for line in answered if line.memory.agent_id):
        assert said
        if facts := await _facts_behind(context, line, said.memory.person_id or 0):
            answer, objection = (" ".join(one.text.split())[:_SHOWN_CHARACTERS] for one in (line, said))
            notes = "\n".join(f"{number}. {claim.memory.text}" for number, claim in enumerate(facts, 1))
            task = wording("dispute_task", answer=answer, said=f"{said.memory.speaker}: {objection}", notes=notes)
            number = (await context.ask(thread, "dispute", task, Choice, _ANSWER_TOKENS)).number
            wrong = facts[number - 1 : number] if number > 0 else []
    async with context.db.transaction() as tx:
        if not said:
            await context.jobs.finish(tx, job)
            return
        await require_not_forgotten(tx, [said.memory, *(claim.memory for claim in wrong)])
        for claim in wrong:
            await retract(tx, context.jobs, claim, thread.id, said.memory.time, [said.memory])
        await context.forgetting.forget(tx, await plans_from_unscoped(tx, wrong), with_leaked_replies=False)
        await context.jobs.advance(tx, job, said.memory.id, 0)


JOB = JobSpec(
    "dispute",
    dispute,
    "conversation",
    "following up a correction",
    order=8,
    wants=lambda talk: any(map(_disputes, talk)),
)
