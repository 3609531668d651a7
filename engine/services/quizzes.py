"""A quiz: first the flashcards that are due, then new questions from a document or from past talk."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.addressing import in_character
from engine.chat.agents import Agent
from engine.chat.gateway import Incoming
from engine.chat.profiles import find_person, has_opted_out, linked_ids
from engine.chat.threads import threads_of
from engine.documents.locators import Locator
from engine.documents.store import Document, at_ordinals
from engine.forum.rounds import Turn
from engine.memory.memories import Memory, fetch, recent_messages
from engine.memory.visibility import Viewer
from engine.retrieval.query import Query
from engine.services.base import Engine, viewer_now, viewer_scope
from engine.services.documents import passages_at
from engine.services.quotes import Quote, quotes
from engine.storage.database import Reader, Transaction
from engine.study import flashcards
from engine.study.due import plan_notice
from engine.study.examining import Examiner, askable
from engine.study.flashcards import Flashcard, Quiz

QUESTIONS = 5
_SOURCES = 40
_MESSAGES = 200
_TRIES = 3
_SIGNS = {"right": "✅", "partly": "🟡", "wrong": "❌"}


class Progress(NamedTuple):
    """How a person's cards stand, of those that can be asked where they are."""

    cards: list[Flashcard]
    due: list[Flashcard]


async def _visible(engine: Engine, viewer: Viewer, agent: Agent | None, ids: Sequence[int]) -> dict[int, Quote]:
    """Return those of these memories that everyone in the thread may be shown, since a quiz is posted there."""
    found = await fetch(engine.db, await viewer_scope(engine, viewer, agent), ids)
    in_public = replace(viewer, is_private=viewer.thread.place.private)
    return {one.memory.id: one for one in await quotes(engine, in_public, [*found.values()])}


async def progress(engine: Engine, viewer: Viewer, agent: Agent | None = None) -> Progress:
    """Return the viewer's cards. Those from their DM stay there, since what they have missed is private."""
    scope = await viewer_scope(engine, viewer, agent)
    own = await flashcards.cards_unscoped(engine.db, await linked_ids(engine.db, viewer.person.id))
    shown = await _visible(engine, viewer, agent, [one.source_id for one in own])
    cards = [one for one in own if one.source_id in shown and one.thread_id in scope.visible_threads]
    return Progress(cards, [one for one in cards if one.due <= engine.clock()])


async def from_document(
    engine: Engine, viewer: Viewer, agent: Agent, document: Document, part: Locator | None
) -> list[Memory]:
    """Return passages of a document, or of one part of it."""
    if part:
        return [one.memory for one in await passages_at(engine, viewer, document, part)]
    some = random.sample(range(document.stored), min(document.stored, _SOURCES))
    return [
        one.memory for one in await at_ordinals(engine.db, await viewer_scope(engine, viewer, agent), document.id, some)
    ]


async def from_talk(engine: Engine, viewer: Viewer, agent: Agent, topic: str) -> list[Memory]:
    """Return what the agent recalls on a topic, or with none, the thread's latest messages."""
    scope = await viewer_scope(engine, viewer, agent)
    if not topic:
        return [
            one
            for one in await recent_messages(engine.db, scope, _MESSAGES)
            if not one.text.startswith((*_SIGNS.values(),))
        ]
    query = Query(topic, await viewer_now(engine, viewer), is_search=True)
    return [one.memory for one in await engine.memory.recall.everything(scope, query, _SOURCES) if one.relevant]


async def start(engine: Engine, viewer: Viewer, agent: Agent, sources: Sequence[Memory], named: str) -> str:
    """Begin a quiz on these memories, and ask its first question. Return anything else that there is to say.

    `named` is what the viewer has called them. If it is empty, all cards that are due come first, from any source.
    """
    if await has_opted_out(engine.db, viewer.person.id):
        raise CoterieError("You have opted out of being remembered, and a quiz has to remember your answers.")
    (cards, due), ids = await progress(engine, viewer, agent), [one.id for one in sources]
    used = {one.quote for one in cards}
    fresh = [one.id for one in sources if askable(one.text, used)]
    random.shuffle(fresh)
    fresh.sort(key=lambda id: sum(one.source_id == id for one in cards))
    quiz = Quiz(
        agent_id=agent.id,
        began=engine.clock(),
        cards=[one.id for one in due if not named or one.source_id in ids],
        sources=fresh[:_SOURCES],
    )
    if not (quiz.cards or quiz.sources):
        raise CoterieError(
            f"There is nothing new to ask about {named[:60] or 'here'}, and nothing is due. "
            f"Upload a document, or name a topic that {agent.name} knows of."
        )
    async with engine.db.transaction() as tx:
        await flashcards.set_quiz(tx, viewer.thread.id, viewer.person.id, quiz)
    return await _ask_next(engine, viewer, agent, quiz)


async def _goes_on(db: Reader, viewer: Viewer, quiz: Quiz) -> bool:
    """Return False if the quiz has been stopped, replaced or erased while the model was working."""
    stored = await flashcards.get_quiz(db, viewer.thread.id, viewer.person.id)
    return bool(stored and stored.began == quiz.began)


async def _plan_notice(tx: Transaction, engine: Engine, viewer: Viewer) -> bool:
    """Have the viewer told when the next of their cards from this thread is due. Return False if none will be."""
    cards = await flashcards.cards_unscoped(tx, [viewer.person.id])
    due = next((one.due for one in cards if one.due > engine.clock() and one.thread_id == viewer.thread.id), None)
    await plan_notice(tx, engine.jobs, viewer.thread.id, viewer.person.id, due)
    return due is not None


async def _new_card(engine: Engine, viewer: Viewer, agent: Agent, quiz: Quiz, used: set[str]) -> Flashcard | None:
    """Write a card on the next source. That goes to the back, for as long as it has sentences left."""
    tries = 0
    while quiz.sources and tries < _TRIES:
        source = (await _visible(engine, viewer, agent, [id := quiz.sources.pop(0)])).get(id)
        if not source or not (left := askable(source.memory.text, used)):
            continue
        quiz.sources.append(id)
        used.add(left[0])
        tries += 1
        # A message says "I", so it needs its speaker.
        text = f"{source.memory.speaker}: " * bool(source.memory.message_id) + source.memory.text
        if written := await Examiner(engine.meter, agent, viewer.thread).question_on(left[0], text):
            return Flashcard(
                0,
                viewer.person.id,
                viewer.thread.id,
                id,
                written.question,
                written.answer,
                left[0],
                "",
                engine.clock(),
                0,
            )
    return None


async def _post(
    tx: Transaction, engine: Engine, viewer: Viewer, agent: Agent, card: Flashcard, text: str, footer: str = ""
) -> None:
    """Post the agent's line to the viewer, so that someone else's next message is not taken for an answer to it."""
    round_id = await engine.rounds.record(tx, viewer.thread, viewer.person, [Turn(agent.id, task="speak")], 0)
    await engine.lines.post(
        tx, viewer.thread.id, agent, text, round_id=round_id, sources=[("recalled", card.source_id)], footer=footer
    )


async def _ask_next(engine: Engine, viewer: Viewer, agent: Agent, quiz: Quiz) -> str:
    card, cards = None, {one.id: one for one in (await progress(engine, viewer, agent)).cards}
    while quiz.cards and not card and quiz.asked < QUESTIONS:
        card = cards.get(quiz.cards.pop(0))
    if not card and quiz.asked < QUESTIONS:
        card = await _new_card(engine, viewer, agent, quiz, {one.quote for one in cards.values()})
    if not card or not await _visible(engine, viewer, agent, [card.source_id]):
        return await _end(engine, viewer, quiz)
    async with engine.db.transaction() as tx:
        if not await _goes_on(tx, viewer, quiz):
            return ""
        card = card if card.id else await flashcards.add_card(tx, card)
        quiz.asking, quiz.asked, quiz.time = card.id, quiz.asked + 1, engine.clock()
        await flashcards.set_quiz(tx, viewer.thread.id, viewer.person.id, quiz)
        to = "" if viewer.thread.place.private else f"{viewer.person.name}, "
        text = f"{to}{quiz.asked}/{QUESTIONS}: {card.question}"
        how = f"\n(Just write your answer. To talk instead, ask a question, or name {agent.name}.)"
        await _post(tx, engine, viewer, agent, card, text, how * (not cards))
    return ""


async def _end(engine: Engine, viewer: Viewer, quiz: Quiz, *, is_stopped: bool = False) -> str:
    async with engine.db.transaction() as tx:
        if not await _goes_on(tx, viewer, quiz):
            return ""
        await flashcards.set_quiz(tx, viewer.thread.id, viewer.person.id, None)
        will_tell = await _plan_notice(tx, engine, viewer)
    if not quiz.asked and not is_stopped:
        raise CoterieError("The model wrote no sound question on that. Try again, or name another part.")
    answered = quiz.asked - bool(quiz.asking)
    return (
        f"That is {quiz.right} right of {answered}." + " You will be told when it is time to go over them." * will_tell
    )


async def awaits_answer(engine: Engine, incoming: Incoming) -> bool:
    """Return True if a message's author has just been asked a question in its thread."""
    place = incoming.place
    threads = await threads_of(engine.db, place.gateway, place.server, [place.platform_id])
    known = await find_person(engine.db, place.gateway, incoming.author.platform_id)
    quiz = await flashcards.get_quiz(engine.db, threads[0].id, known[0]) if threads and known else None
    is_aside = bool(threads) and threads[0].channel.roleplay and not in_character(incoming.text).strip()
    return bool(quiz and quiz.asking and not is_aside and not quiz.is_abandoned(engine.clock()))


async def _take_question(engine: Engine, viewer: Viewer) -> tuple[Quiz, int]:
    """Return the viewer's quiz and the card that is being asked, for which no second answer is then taken."""
    async with engine.db.transaction() as tx:
        if not ((quiz := await flashcards.get_quiz(tx, viewer.thread.id, viewer.person.id)) and quiz.asking):
            raise CoterieError(f"You have no question to answer. {viewer.gateway.command_prefix}quiz begins one.")
        card_id, quiz.asking = quiz.asking, 0
        await flashcards.set_quiz(tx, viewer.thread.id, viewer.person.id, quiz)
    return quiz, card_id


async def answer(engine: Engine, viewer: Viewer, given: str | None) -> str:
    """Mark an answer and ask the next question. With None, the question is a bad one, and is dropped for good."""
    quiz, card_id = await _take_question(engine, viewer)
    agent = engine.roster.get(quiz.agent_id)
    card = next((one for one in (await progress(engine, viewer, agent)).cards if one.id == card_id), None)
    if not (agent and card):
        return "That question, or its tutor, is gone. " + await _end(engine, viewer, quiz)
    try:
        mark = None if given is None else await Examiner(engine.meter, agent, viewer.thread).mark(card, given)
    except CoterieError as error:
        async with engine.db.transaction() as tx:
            if await _goes_on(tx, viewer, quiz):
                quiz.asking = card_id
                await flashcards.set_quiz(tx, viewer.thread.id, viewer.person.id, quiz)
        raise CoterieError(f"{error} Answer again in a moment.") from None
    source = (await _visible(engine, viewer, agent, [card.source_id])).get(card.source_id)
    async with engine.db.transaction() as tx:
        if not await _goes_on(tx, viewer, quiz):
            return ""
        if mark and source:
            await flashcards.review(tx, card, mark, engine.clock())
            footer = f"\n({' '.join([source.citation or source.memory.speaker, *source.links[:1]])})"
            text = f"{_SIGNS[mark]} {card.answer}\n> {card.quote}"
            await _post(tx, engine, viewer, agent, card, text, footer)
            await _plan_notice(tx, engine, viewer)
            quiz.right += mark == "right"
        else:
            await flashcards.remove_card(tx, card.id)
            quiz.asked -= 1
            quiz.sources = [id for id in quiz.sources if id != card.source_id]
    return await _ask_next(engine, viewer, agent, quiz)


async def stop(engine: Engine, viewer: Viewer) -> str:
    """End the viewer's quiz, and return its score."""
    if not (quiz := await flashcards.get_quiz(engine.db, viewer.thread.id, viewer.person.id)):
        raise CoterieError("You are in no quiz.")
    return await _end(engine, viewer, quiz, is_stopped=True)
