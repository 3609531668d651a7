"""Has a model write a question on a passage, and mark an answer to it. Code checks that the passage has the answer."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from config.models import STEADY
from engine.chat.agents import Agent, ModelChoice
from engine.chat.threads import Thread
from engine.context.prompt import wording
from engine.context.subcontext import Parts, SubContext, Unusable
from engine.language.sentences import sentences
from engine.language.terms import words
from engine.models.usage import Meter
from engine.study.flashcards import Flashcard, Mark
from engine.work.priority_lock import Priority

_SENTENCE_CHARACTERS = range(30, 500)
_CONTEXT_CHARACTERS = 300
_QUESTION_TOKENS = 120
_MARK_TOKENS = 30
_SHARE_IN_SOURCE = 0.6


class Question(BaseModel):
    """A question and its answer. The answer comes first, so that the question is written for it."""

    answer: str = Field(min_length=1, max_length=150)
    question: str = Field(min_length=5, max_length=300)


class _Verdict(BaseModel):
    student: Literal["same", "part", "different"]


def askable(text: str, used: Collection[str]) -> list[str]:
    """Return the sentences of a text that could be asked about and have not been, the longest first."""
    found = [one for one in sentences(text) if len(one.encode()) in _SENTENCE_CHARACTERS and one not in used]
    return sorted((one for one in found if not one.endswith(("?", "？", ":"))), key=len, reverse=True)


@dataclass(frozen=True)
class Examiner:
    """Asks an agent's model, outside any conversation."""

    meter: Meter
    agent: Agent
    thread: Thread

    def _context(self, role: Parts) -> SubContext:
        choice = ModelChoice(self.agent.model, fallback=self.agent.fallback, sampling=STEADY)
        return SubContext(self.meter, choice, self.thread, role, Priority.REPLY)

    async def question_on(self, sentence: str, text: str) -> Question | None:
        """Return a question that a sentence of the text answers, or None if the model wrote no sound one."""
        before = " ".join(text.partition(sentence)[0].split())[-_CONTEXT_CHARACTERS:]
        task = wording("examine_task", before=before or "-", text=sentence)
        try:
            written = await self._context(wording("examine")).data(
                task, Question, shown=True, max_tokens=_QUESTION_TOKENS
            )
        except Unusable:
            return None
        answer = set(words(written.answer))
        is_in_source = written.answer in sentence or len(answer & {*words(sentence)}) > _SHARE_IN_SOURCE * len(answer)
        return written if is_in_source and not answer <= {*words(written.question)} else None

    async def mark(self, card: Flashcard, given: str) -> Mark:
        """Mark an answer against the card's source."""
        if words(given) == words(card.answer):
            return "right"
        task = wording(
            "mark_task", text=card.quote, question=card.question, answer=card.answer, given=" ".join(given.split())
        )
        verdict = await self._context(wording("mark")).data(task, _Verdict, shown=True, max_tokens=_MARK_TOKENS)
        return "right" if verdict.student == "same" else "partly" if verdict.student == "part" else "wrong"
