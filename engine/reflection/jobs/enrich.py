"""Tags messages with names, keywords, tone, feedback and things to look up, without calling a language model."""

import re
from collections.abc import Sequence

from engine.language.en.memory_questions import admits_not_knowing
from engine.language.sentences import sentences
from engine.language.terms import terms
from engine.memory.layers.feedback import add_feedback
from engine.reflection.classifiers import content_words
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.job_spec import JobSpec
from engine.reflection.store import replace_tags
from engine.reflection.transcript import Utterance, answered_by_unscoped, conversation_unscoped, substance
from engine.reflection.triage import SOLVED, Triage
from engine.retrieval.needs_memory import Concern, concern
from engine.work.jobs import Job

_SEARCH_WORDS = 6
_RESPONSE_SECONDS = 600
_PRAISE = re.compile(
    r"(?i)\b(?:thanks|thank you|thx|well done|spot on|exactly|perfect|brilliant|that helps|helpful|love (?:it|that)"
    r"|(?:good|great|nice) (?:answer|one|job|bot|idea|point)|you['’]?re right)\b"
)
_CORRECTION = re.compile(
    r"(?i)\b(?:(?:that['’]?s|that is|you['’]?re|you are) (?:wrong|incorrect|mistaken|false|not (?:right|true|correct))"
    r"|i never said|i didn['’]?t say|you made that up)\b|^\W*(?:wrong|incorrect)\b|^\W*no(?:pe)?, .*, not "
)
_NO_PRAISE = re.compile(r"(?i)\b(?:no thanks|for nothing|not (?:\w+ )?(?:helpful|exactly|perfect))\b")
_WONDERS = re.compile(r"(?i)\b(?:i wonder|no idea|not sure (?:if|wh|how)\w*|look (?:it |that )?up|anyone know)\b")


def feedback_in(text: str) -> tuple[str, int] | None:
    """Return ("praise", 1) or ("correction", -1) if the text is one of those, or else None."""
    if _CORRECTION.search(text):
        return "correction", -1
    return ("praise", 1) if (_PRAISE.search(text) or SOLVED.search(text)) and not _NO_PRAISE.search(text) else None


def search_words(talk: Sequence[Utterance], number: int) -> str:
    """Return search words for an unanswered general question, or for something its author wonders about, or ""."""
    said, later = talk[number], talk[number + 1 : number + 3]
    names = {one.memory.speaker for one in talk}
    answers = [one for one in later if one.memory.speaker != said.memory.speaker]
    unanswered = not answers or admits_not_knowing(answers[0].text)
    for sentence in sentences(said.text):
        is_open = _WONDERS.search(sentence) or (unanswered and sentence in said.questions)
        if (
            is_open
            and concern(sentence, (), names) != Concern.SURELY
            and not re.search(r"(?i)\b(?:you|your|my)\b", sentence)
        ):
            own = set(terms(" ".join(names)))
            found = [word for word in content_words(_WONDERS.sub("", sentence)) if own.isdisjoint(terms(word))]
            if len(found) >= 2:
                return " ".join(found[:_SEARCH_WORDS])
    return ""


async def enrich(context: ReflectionContext, job: Job) -> None:
    """Tag a conversation's messages, and record the praise and corrections in it as feedback."""
    talk = await conversation_unscoped(context.db, context.zone, job.ids["conversation"])
    rich = [said for said in talk if said.is_human and substance(said.text)]
    texts = [said.text for said in rich]
    rows = []
    for said, tags, tone in zip(
        rich, await context.classifiers.tag(texts), await context.classifiers.sentiment(texts), strict=True
    ):
        found = [*tags.entities, *(("keyword", word) for word in tags.keywords), ("sentiment", f"{tone:.2f}")]
        if not said.roleplay and (wanted := search_words(talk, talk.index(said))):
            found.append(("search", wanted))
        rows += [(said.memory.id, kind, value) for kind, value in found]
    judged = [
        (said.memory, line.memory, feedback)
        for said in talk
        if said.is_human and not said.roleplay and (feedback := feedback_in(said.text))
        for line in await answered_by_unscoped(context.db, context.zone, said, _RESPONSE_SECONDS)
        if line.memory.agent_id
    ]
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [said.memory for said in talk])
        await replace_tags(tx, [said.memory.id for said in rich], rows)
        for source, meant, (mark, value) in judged:
            assert source.person_id
            await add_feedback(tx, meant.id, source.person_id, mark, value, source.id, None)
        await context.jobs.finish(tx, job)


def _wants(verdict: Triage, talk: Sequence[Utterance]) -> bool:
    has_answers = any(said.is_human for said in talk) and any(said.memory.agent_id or said.reply_to for said in talk)
    return verdict.kind != "small talk" or has_answers


JOB = JobSpec("enrich", enrich, "conversation", "tagging a conversation", order=3, wants=_wants)
