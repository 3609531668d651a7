"""Detecting questions that only memory could answer, and replies that admit to not knowing."""

from collections.abc import Collection, Sequence
from enum import IntEnum

from engine.language.en import memory_questions
from engine.language.en.questions import is_question
from engine.language.en.vocatives import without_name
from engine.language.sentences import sentences
from engine.language.terms import is_content_word, may_be_foreign, terms
from engine.memory.memories import Memory

_MOST_CHARACTERS = 500


class Concern(IntEnum):
    """How likely it is that a question can be answered only from memory."""

    NONE = 0
    FAINTLY = 1
    """The question could equally be about general knowledge, as "Who is Gorm?" could, or no hint can read it."""
    PERHAPS = 2
    SURELY = 3


def question_in(text: str, agents: Collection[str]) -> str:
    """Return a short message's last question that has a topic, without the agents' names, or "" if there is none."""
    if len(text) > _MOST_CHARACTERS:
        return ""
    for name in agents:
        text = without_name(text, name)
    parts = reversed(sentences(text))
    return next((part for part in parts if is_question(part) and any(map(is_content_word, terms(part)))), "")


def asks_for_a_fact(text: str, agents: Collection[str]) -> bool:
    """Return True if the message has a question, and no hint shows that it asks for advice or an opinion."""
    asked = memory_questions.without_politeness(question_in(text, agents))
    return bool(asked) and not memory_questions.asks_for_no_fact(asked)


def concern(text: str, agents: Collection[str], people: Collection[str]) -> Concern:
    """Return how likely it is that the message's question needs memory, given the names of the agents and people."""
    asked = memory_questions.without_politeness(question_in(text, agents))
    if not asked or memory_questions.asks_for_no_fact(asked):
        return Concern.NONE
    if set(terms(" ".join(people))).intersection(terms(asked)) or memory_questions.asks_about_us(asked):
        return Concern.SURELY
    if memory_questions.mentions_us_or_a_name(asked) or may_be_foreign(asked):
        return Concern.FAINTLY
    return Concern.PERHAPS if memory_questions.asks_about_a_known_thing(asked) else Concern.NONE


def shares_content_word(text: str, names: Collection[str], said: Sequence[Memory]) -> bool:
    """Return True if any of these memories, other than an agent's own, shares a content word with the question."""
    wanted = set(filter(is_content_word, terms(text))).difference(terms(" ".join(names)))
    return any(
        not wanted.isdisjoint(one.terms.split())
        for one in said
        if one.text != text and not one.agent_id and one.layer != "self"
    )
