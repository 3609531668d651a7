"""Hints about what a message asks: whether it is a question, whom it is about, and how broad it is."""

import re
from collections.abc import Callable

from engine.language.terms import listed_words, terms, words

_WORD = re.compile(r"(?P<article>\b(?i:an?|the|my|our|your) )?(?P<word>\w+)(?:['’]s\b)?")
_ASKS = re.compile(
    r"(?i)[?？¿؟]|[吗呢か]\s*$|什么|^\W*(wh(at|en|ere|ich|o|y)s?|hows?|anyone|did|do|does|tell|remind)\b"
    r"|\b(?:summari[sz]e|recap|catch me up)\b"
)
_ASKS_WHEN = re.compile(
    r"(?i)\bwhen (?:did|was|were|is|are|will|do|does|has|have)\b|^\W*when\b"
    r"|\bhow long\b|\b(?:what|which) (?:year|month|day|date)\b|什么时候|いつ"
)
_CONTINUES = re.compile(r"(?i)\W*(?:and|but|so|(?:what|how) about)\b|.*呢")
_MINE = re.compile(r"(?i)\b(?:my|mine|myself|about me|am i)\b|我的|私の")
_I = re.compile(r"(?i)\bi\b|我|私")
_YOURS = re.compile(r"(?i)\byour\b|\byou (?:said|say|told|recommended|suggested|promised|mentioned)|\bdid you\b")
_OVERVIEW = re.compile(r"(?i)\babout me\b|\bwho am i\b")
_LOOKS_BACK = re.compile(
    r"(?i)\b(?:did|was|were|happen\w*|said|talk\w*|discuss\w*|summari[sz]e|recap|what(?:'s| is) on)\b"
)
_BROAD = re.compile(
    r"(?i)\b(?:summar\w+|recap|overview|overall|in general|themes?|patterns?|keeps? \w+ing|catch me up|gist"
    r"|(?:talk|chat|discuss)\w* about|discuss(?:ed|ing)|been up to|going on with)\b"
)
_ALL = re.compile(
    r"(?i)\b(?:how (?:many|often)|list|all|every(?:thing|one|body)|who (?:else|from|of|are|were))\b"
    r"|\b(?:which|what)(?: (?:kinds?|sorts?|types?) of)?(?: \w+)?? "
    r"(?:\w{2,}[^s\W]s|stuff|people)(?<!does)(?<!was)(?<!has)\b"
    r"|\b(?:what|where|who) (?:has|have) "
)
_PAST = re.compile(r"(?i)\b(?:did|was|were|used? to|before|ever|formerly|previous\w*|earlier|old|history|had)\b")
TROUBLE = re.compile(
    r"(?i)\b(?:problem|issue|error|trouble|bug|stuck|broken?|crash\w*|fail\w*|leak\w*|fix|wrong with|keeps? \w+ing"
    r"|stopped \w+ing|(?:won['’]?t|can['’]?t|cannot|doesn['’]?t|isn['’]?t|will not|does not) (?!wait|believe)\w+"
    r"|not working)\b"
)
CONVERSATION_TERMS = frozenset(
    terms("discuss conversation summarise summarize summary recap overview gist theme catch speak happen")
)
"""Terms that refer to the conversation itself, and so name no topic."""


def is_question(text: str) -> bool:
    """Return True if the text looks like a question, or like a request to tell or summarise something."""
    return bool(_ASKS.search(text))


def asks_when(text: str) -> bool:
    """Return True if the text asks for a date or a duration."""
    return bool(_ASKS_WHEN.search(text))


def question_words(text: str) -> list[str]:
    """Return the words that tell questions on one topic apart: when, where, who and why."""
    return re.findall(r"\b(?:when|where|who|why)", text.lower())


def continues(text: str) -> bool:
    """Return True if the text opens as a continuation, as "and in May?" does."""
    return bool(_CONTINUES.match(text))


def points_back(text: str) -> bool:
    """Return True if the text has a word such as "that" or "she", which stands for something said before."""
    return not listed_words("pointing").isdisjoint(words(text))


def says_my(text: str) -> bool:
    """Return True if the text is about its writer, or about something of theirs."""
    return bool(_MINE.search(text))


def says_i(text: str) -> bool:
    """Return True if the text has the word "I"."""
    return bool(_I.search(text))


def says_i_or_my(text: str) -> bool:
    """Return True if the text has "I" or "my", so that its answer depends on who wrote it."""
    return bool(re.search(r"(?i)\b(?:my|i)\b|我", text))


def says_you(text: str) -> bool:
    """Return True if the text has the word "you"."""
    return "you" in words(text)


def refers_to_listener(text: str) -> bool:
    """Return True if the text is about what its listener has, or has said."""
    return bool(_YOURS.search(text))


def asks_about_self(text: str) -> bool:
    """Return True if the text asks what is known about its writer."""
    return bool(_OVERVIEW.search(text))


def looks_back(text: str) -> bool:
    """Return True if the text asks what happened or was said."""
    return bool(_LOOKS_BACK.search(text))


def is_broad(text: str) -> bool:
    """Return True if the text asks for a summary or for what keeps coming up."""
    return bool(_BROAD.search(text))


def asks_for_all(text: str) -> bool:
    """Return True if the text seems to ask for a list or a count."""
    return bool(_ALL.search(text))


def is_about_the_past(text: str) -> bool:
    """Return True if the text may be about how things used to be."""
    return bool(_PAST.search(text))


def describes_trouble(text: str) -> bool:
    """Return True if the text says that something is wrong or does not work."""
    return bool(TROUBLE.search(text))


def without_names(text: str, is_name: Callable[[str], bool]) -> str:
    """Remove the words that `is_name` accepts, each with its possessive ending.

    A word after an article is kept without asking: someone may be called Cat, and "my cat" is not about her.
    """
    return " ".join(_WORD.sub(lambda at: "" if not at["article"] and is_name(at["word"]) else at[0], text).split())
