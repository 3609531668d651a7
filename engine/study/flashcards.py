"""Each person's flashcards, which FSRS schedules, and the quizzes that are under way."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel

from engine.memory.memories import AMONG_IDS, with_ids
from engine.storage.database import Reader, Transaction

Mark = Literal["right", "partly", "wrong"]
_ANSWER_SECONDS = 1800
_SOON = (timedelta(minutes=10),)


class Flashcard(NamedTuple):
    """A question for one person. The fields are in the order of the table's columns."""

    id: int
    person_id: int
    thread_id: int
    source_id: int
    question: str
    answer: str
    quote: str
    schedule: str
    due: float
    misses: int


class Quiz(BaseModel):
    """One person's quiz in one thread."""

    agent_id: int
    began: float
    cards: list[int]
    """The cards that were due, and are still to be asked."""
    sources: list[int]
    """The memories from which new questions are still to be written."""
    asking: int = 0
    """The card whose answer is awaited."""
    time: float = 0
    asked: int = 0
    right: int = 0

    def is_abandoned(self, now: float) -> bool:
        """Return True if its last question has waited too long for an answer."""
        return now - max(self.began, self.time) > _ANSWER_SECONDS


async def add_card(tx: Transaction, card: Flashcard) -> Flashcard:
    """Store a card, and return it with its id."""
    return card._replace(id=await tx.value(f"INSERT INTO flashcards VALUES (NULL{', ?' * 9}) RETURNING id", card[1:]))


async def cards_unscoped(db: Reader, people: Collection[int]) -> list[Flashcard]:
    """Return these people's cards, the first due first. A card may be shown only where its source may."""
    sql = f"SELECT * FROM flashcards WHERE person_id {AMONG_IDS} ORDER BY due"
    return await db.records(Flashcard, sql, with_ids(people))


async def review(tx: Transaction, card: Flashcard, mark: Mark, now: float) -> None:
    """Schedule a card after an answer. One that was missed is due again in ten minutes."""
    from fsrs import Card, Rating, Scheduler

    rating = {"right": Rating.Good, "partly": Rating.Hard, "wrong": Rating.Again}[mark]
    before = Card.from_json(card.schedule) if card.schedule else Card(card.id)
    after, _ = Scheduler(learning_steps=_SOON, relearning_steps=_SOON).review_card(
        before, rating, datetime.fromtimestamp(now, UTC)
    )
    sql = "UPDATE flashcards SET schedule = ?, due = ?, misses = misses + ? WHERE id = ?"
    await tx.run(sql, (after.to_json(), after.due.timestamp(), mark != "right", card.id))


async def remove_card(tx: Transaction, card_id: int) -> None:
    """Delete a card."""
    await tx.run("DELETE FROM flashcards WHERE id = ?", (card_id,))


async def get_quiz(db: Reader, thread_id: int, person_id: int) -> Quiz | None:
    """Return the person's quiz in the thread, if one is under way."""
    state = await db.value("SELECT state FROM quizzes WHERE thread_id = ? AND person_id = ?", (thread_id, person_id))
    return Quiz.model_validate_json(state) if state else None


async def set_quiz(tx: Transaction, thread_id: int, person_id: int, quiz: Quiz | None) -> None:
    """Store a quiz's state, or with None, end it."""
    await tx.run("DELETE FROM quizzes WHERE thread_id = ? AND person_id = ?", (thread_id, person_id))
    if quiz:
        await tx.run("INSERT INTO quizzes VALUES (?, ?, ?)", (thread_id, person_id, quiz.model_dump_json()))


async def erase_people(tx: Transaction, ids: Collection[int]) -> None:
    """Erase these people's cards and quizzes."""
    await tx.run(f"DELETE FROM flashcards WHERE person_id {AMONG_IDS}", with_ids(ids))
    await tx.run(f"DELETE FROM quizzes WHERE person_id {AMONG_IDS}", with_ids(ids))
