"""Detecting questions that only memory could answer, and replies that admit to not knowing."""

import re
from collections.abc import Collection, Sequence
from enum import IntEnum

from engine.language.sentences import sentences
from engine.language.terms import is_content_word, terms
from engine.memory.memories import Memory
from engine.retrieval.query import is_question

_MOST_CHARACTERS = 500
_POLITE = re.compile(
    r"(?i)\b(?:(?:can|could|would) you (?:please )?(?:tell|remind) (?:me|us)|do you (?:know|remember|recall))\b"
)
_NO_FACT = re.compile(
    r"(?i)\b(?:should|shall|would|could|can i|if|think|recommend|suggest|ideas?|tips?|mean|weather|your?|time is it)\b"
)
_OURS = r"(?:my|our|th(?:is|e) (?:server|channel|room|club|group|team|guild|campaign))"
_SURELY = re.compile(
    rf"(?i)\b(?:wh(?:at|en|ere|ich|o)|how (?:old|many|much))(?: \w+)??(?:['’]?s| is| are| was| were)? {_OURS}\b"
    r"|\b(?:wh\w+|how \w+)(?: \w+)? (?:did (?:i|we)|do we|are we)\b|\bwhere (?:do i (?:live|work)|we)\b|我的|我们的"
)
_IS_ADVICE = re.compile(r"(?i)\bwhat \w+[^i]s my\b|\bwhy\b|\bwrong with\b")
_MENTIONS_US = re.compile(rf"(?i)\b(?:{_OURS}|we|here)\b")
_OF_THE_WORLD = re.compile(r"(?i)\bthe (?:[\w-]+ ){1,2}(?:of|between|in) (?!the\b)|\b(?:most|least|best|\w{3,}est)\b")
_THE_THING = re.compile(r"\b(?i:wh(?:at|en|ere|ich|o))(?:['’]?s| is| are| was| time is)? the [a-z]")
_A_NAME = re.compile(r"\b(?:is|are|was|does|did|has) [A-Z][a-z]+\b")
_ADMITS = re.compile(
    r"(?i)\b(?:do(?:n['’]t| not) (?:\w+ )?(?:know|recall|remember|have (?:that|this|any|the|a|access|enough|info\w*))"
    r"|not (?:sure|aware|certain)|no (?:idea|information|record|clue|knowledge|memory|way)|unaware"
    r"|(?:haven['’]t|hasn['’]t|wasn['’]t|never|not) (?:been )?(?:told|mentioned|informed|shared)"
    r"|can(?:['’]t|not) (?:say|recall|remember|tell|find))\b|不知道|わかりません"
)


class Concern(IntEnum):
    """How likely it is that a question can be answered only from memory."""

    NONE = 0
    FAINTLY = 1
    """The question could equally be about general knowledge, as "Who is Gorm?" could."""
    PERHAPS = 2
    SURELY = 3


def question_in(text: str, agents: Collection[str]) -> str:
    """Return a short message's last question that has a topic, without the agents' names, or "" if there is none."""
    if len(text) > _MOST_CHARACTERS:
        return ""
    for name in agents:
        text = re.sub(rf"(?i)^\W*(?:(?:hey|hi) )?{re.escape(name)}\b\W*|[,@] ?{re.escape(name)}\b", "", text)
    parts = reversed(sentences(text))
    return next((part for part in parts if is_question(part) and any(map(is_content_word, terms(part)))), "")


def concern(text: str, agents: Collection[str], people: Collection[str]) -> Concern:
    """Return how likely it is that the message's question needs memory, given the names of the agents and people."""
    asked = _POLITE.sub("", question_in(text, agents))
    if not asked or _NO_FACT.search(asked):
        return Concern.NONE
    if set(terms(" ".join(people))).intersection(terms(asked)) or (
        _SURELY.search(asked) and not _IS_ADVICE.search(asked)
    ):
        return Concern.SURELY
    if _MENTIONS_US.search(asked) or _A_NAME.search(asked):
        return Concern.FAINTLY
    return Concern.PERHAPS if _THE_THING.search(asked) and not _OF_THE_WORLD.search(asked) else Concern.NONE


def admits_not_knowing(reply: str) -> bool:
    """Return True if the reply says something like "I don't know"."""
    return bool(_ADMITS.search(reply))


def shares_content_word(text: str, names: Collection[str], said: Sequence[Memory]) -> bool:
    """Return True if any of these memories, other than an agent's own, shares a content word with the question."""
    wanted = set(filter(is_content_word, terms(text))).difference(terms(" ".join(names)))
    return any(
        not wanted.isdisjoint(one.terms.split())
        for one in said
        if one.text != text and not one.agent_id and one.layer != "self"
    )
