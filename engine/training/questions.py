"""A model writes questions about a statement. The answer is always the statement itself, so none is invented."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from config.models import Sampling
from engine.chat.agents import ModelChoice
from engine.chat.threads import Thread
from engine.context.prompt import wording
from engine.context.subcontext import SubContext, Unusable
from engine.language.terms import terms, words
from engine.models.usage import Meter
from engine.training.sources import Statement
from engine.work.priority_lock import Priority

WORDINGS = 4
_TOKENS = 200


# The model's answer. A docstring here would be sent to the model as part of the schema.
class _Questions(BaseModel):
    questions: list[str] = Field(max_length=WORDINGS + 2)


def usable(questions: Sequence[str], statement: Statement) -> list[str]:
    """Return the first few distinct questions that share a word with the statement or its context."""
    known = set(terms(f"{statement.about} {statement.text}"))
    kept = {" ".join(words(one)): " ".join(one.split()) for one in questions if known.intersection(terms(one))}
    kept.pop(" ".join(words(statement.text)), None)
    return [one for one in kept.values() if len(one) < 300][:WORDINGS]


@dataclass(frozen=True)
class Writer:
    """Asks a model to write questions about statements."""

    meter: Meter
    model: str
    thread: Thread
    priority: Priority

    async def questions(self, statement: Statement) -> list[str]:
        """Return questions about a statement, or an empty list if the model's answer is unusable.

        Raise `ModelError` if the model cannot be asked at all.
        """
        sampling = Sampling() if self.meter.pool.settings[self.model].is_paid else Sampling(temperature=0)
        context = SubContext(
            self.meter, ModelChoice(self.model, sampling=sampling), self.thread, wording("quiz"), self.priority
        )
        task = wording("quiz_task", about=f"About: {statement.about}\n" * bool(statement.about), text=statement.text)
        try:
            return usable((await context.data(task, _Questions, shown=True, max_tokens=_TOKENS)).questions, statement)
        except Unusable:
            return []
