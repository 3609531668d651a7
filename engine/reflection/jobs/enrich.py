"""Classifies a conversation, and tags its messages with names, keywords, tone, feedback and things to look up."""

from collections import Counter
from collections.abc import Sequence

from engine.language.en.guards import is_personal
from engine.language.en.memory_questions import admits_not_knowing
from engine.language.terms import terms
from engine.memory.layers.feedback import add_feedback
from engine.reflection.classifiers import content_words
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.job_spec import JobSpec
from engine.reflection.store import classify_conversation, replace_tags
from engine.reflection.transcript import Utterance, answered_by_unscoped, conversation_unscoped, substance
from engine.work.jobs import Job

_SEARCH_WORDS = 6
_RESPONSE_SECONDS = 600
_FEEDBACK = {"praise": ("praise", 1), "solved": ("praise", 1), "correction": ("correction", -1)}
_LEAST_DISCUSSED_TERMS = 7
_KINDS = {"question": "questions", "wonder": "questions", "problem": "a problem", "solved": "a problem"}


def _kind(talk: Sequence[Utterance]) -> str:
    """Return what the conversation mostly is, going by what the model found its messages to be."""
    if any(said.roleplay for said in talk):
        return "role-play"
    counts = Counter(_KINDS[said.act] for said in talk if said.act in _KINDS)
    is_rich = len(substance(" ".join(said.text for said in talk if said.is_human))) >= _LEAST_DISCUSSED_TERMS
    return max(counts, key=counts.__getitem__, default="discussion" if is_rich else "small talk")


def search_words(talk: Sequence[Utterance], number: int) -> str:
    """Return search words for a general matter that someone wonders about and nobody answers, or ""."""
    said, later = talk[number], talk[number + 1 : number + 3]
    answers = [one for one in later if one.memory.speaker != said.memory.speaker]
    if said.act != "wonder" or said.roleplay or (answers and not admits_not_knowing(answers[0].text)):
        return ""
    # These words may go to a search engine, so nothing about the people here may be among them.
    names = set(terms(" ".join(one.memory.speaker for one in talk if one.is_human)))
    wondered = (said.questions or [said.text])[-1]
    if (said.questions and is_personal(wondered)) or names.intersection(terms(wondered)):
        return ""
    agents = set(terms(" ".join(one.memory.speaker for one in talk)))
    found = [word for word in content_words(wondered) if agents.isdisjoint(terms(word))]
    return " ".join(found[:_SEARCH_WORDS]) if len(found) >= 2 else ""


async def enrich(context: ReflectionContext, job: Job) -> None:
    """Tag a conversation's messages, and record the praise and corrections in it as feedback. No model is asked."""
    talk = await conversation_unscoped(context.db, context.zone, job.ids["conversation"])
    rich = [said for said in talk if said.is_human and substance(said.text)]
    texts = [said.text for said in rich]
    rows = []
    for said, tags, tone in zip(
        rich, await context.classifiers.tag(texts), await context.classifiers.sentiment(texts), strict=True
    ):
        found = [*tags.entities, *(("keyword", word) for word in tags.keywords), ("sentiment", f"{tone:.2f}")]
        if wanted := search_words(talk, talk.index(said)):
            found.append(("search", wanted))
        rows += [(said.memory.id, kind, value) for kind, value in found]
    judged = [
        (said.memory, line.memory, _FEEDBACK[said.act])
        for said in talk
        if said.is_human and not said.roleplay and said.act in _FEEDBACK
        for line in await answered_by_unscoped(context.db, context.zone, said, _RESPONSE_SECONDS)
        if line.memory.agent_id
    ]
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [said.memory for said in talk])
        await classify_conversation(tx, job.ids["conversation"], _kind(talk))
        await replace_tags(tx, [said.memory.id for said in rich], rows)
        for source, meant, (mark, value) in judged:
            assert source.person_id
            await add_feedback(tx, meant.id, source.person_id, mark, value, source.id, None)
        await context.jobs.finish(tx, job)


JOB = JobSpec("enrich", enrich, "conversation", "tagging a conversation", order=4)
