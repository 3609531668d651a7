"""Parsing a query: its topic, the people and days that it is about, and what it inherits from earlier messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from engine.language.en.times import Days, read_days
from engine.language.terms import is_content_word, is_lone_character, listed_words, query_terms, terms, words
from engine.memory.keywords import Keywords
from engine.memory.memories import Memory

_READ_CHARACTERS = 2000
_SAME_CONVERSATION_SECONDS = 30 * 60
_FOLLOW_UP_TERMS = 3
_EARLIER_WEIGHTS = 0.7, 0.35
"""The weights of the terms that a follow-up inherits from a person's earlier message, and from an agent's."""
_DAY_WORD_WEIGHT = 0.3
_SECOND_PERSON_NAMED = 0.4

_WORD = re.compile(r"(?P<article>\b(?i:an?|the|my|our|your) )?(?P<word>\w+)(?:['’]s\b)?")
_ASKS = re.compile(
    r"(?i)[?？]|[吗呢か]\s*$|什么|^\W*(wh(at|en|ere|ich|o|y)s?|hows?|anyone|did|do|does|tell|remind)\b"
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
_PAST = re.compile(r"(?i)\b(?:did|was|were|used? to|before|ever|formerly|previous\w*|earlier|old|history|had)\b")
TROUBLE = re.compile(
    r"(?i)\b(?:problem|issue|error|trouble|bug|stuck|broken?|crash\w*|fail\w*|leak\w*|fix|wrong with|keeps? \w+ing"
    r"|stopped \w+ing|(?:won['’]?t|can['’]?t|cannot|doesn['’]?t|isn['’]?t|will not|does not) (?!wait|believe)\w+"
    r"|not working)\b"
)
_CONVERSATION_TERMS = frozenset(
    terms("discuss conversation summarise summarize summary recap overview gist theme catch speak happen")
)


@dataclass(frozen=True)
class Query:
    """The text to search memory for, with the context in which it was asked."""

    text: str
    now: datetime
    """When it was asked, in the asker's time zone."""
    asker_ids: frozenset[int] = frozenset()
    earlier: Sequence[Memory] = ()
    """The last few messages before it, oldest first."""
    is_search: bool = False
    """True for an explicit search, which is never small talk, and where a bare name or date asks for an overview."""


@dataclass(frozen=True)
class ParsedQuery:
    """What a query asks for, in the form that retrieval and ranking use."""

    in_full: str
    """The query's text. For a follow-up, the message that it follows comes first."""
    wordings: tuple[str, ...]
    """The texts to embed. Speakers' names are removed, or every message by that person would seem similar."""
    weights: dict[str, float]
    topic: frozenset[str]
    """The terms that say what it is about."""
    names: dict[str, float]
    """The weight of each term that names a speaker."""
    asker_weight: float
    agent_weight: float
    days: list[Days]
    asks: bool
    asks_when: bool
    is_overview: bool
    """True if it asks about a person or a time, with no topic."""
    is_small_talk: bool
    is_broad: bool
    """True if a summary would answer it better than one message."""
    asks_of_the_past: bool
    is_trouble: bool


def is_question(text: str) -> bool:
    """Return True if the text looks like a question, or like a request to tell or summarise something."""
    return bool(_ASKS.search(text))


def _ends(text: str) -> str:
    """Shorten a long text to its beginning and its end."""
    half = _READ_CHARACTERS // 2
    return text if len(text) <= _READ_CHARACTERS else f"{text[:half]} {text[-half:]}"


async def _without_names(text: str, keywords: Keywords) -> tuple[str, list[str]]:
    """Return the text without the names of known speakers, and the terms of those names."""
    speakers = await keywords.speakers([term for term in query_terms(text) if not is_lone_character(term)])
    names = [term for term in speakers if not term[0].lower().islower()]  # a script without capitals
    is_lower_case = text[1:].replace(" I ", " ").islower()

    def drop(found: re.Match[str]) -> str:
        # Someone may be called Cat, and "my cat" is not about her.
        named = not found["article"] and (is_lower_case or found["word"][0].isupper())
        if named and (own := terms(found["word"])) and own[0] in speakers and not is_lone_character(own[0]):
            names.append(own[0])
            return ""
        return found[0]

    return " ".join(_WORD.sub(drop, text).split()) if speakers else text, list(dict.fromkeys(names))


def _asker_weight(text: str, names: Sequence[str]) -> float:
    if _MINE.search(text):
        return _SECOND_PERSON_NAMED if names else 1
    return 0.5 if _I.search(text) and not names else 0  # "how do I…" is seldom about oneself


async def _parse(text: str, now: datetime, keywords: Keywords, *, is_search: bool = False) -> ParsedQuery:
    bare, names = await _without_names(text, keywords)
    days, rest = read_days(bare, now.date())
    weights = {term: weight for term, weight in query_terms(rest).items() if term not in names}
    content_words = {term for term in weights if is_content_word(term) or is_lone_character(term)}
    asks = is_search or is_question(text)
    looks_back = days and (is_search or _LOOKS_BACK.search(text))  # unlike "how are you today?"
    is_overview = (
        not (content_words - _CONVERSATION_TERMS)
        and asks
        and bool(names or looks_back or _OVERVIEW.search(text) or _BROAD.search(text))
    )
    return ParsedQuery(
        in_full=text,
        wordings=(bare if weights else text,),
        weights=dict.fromkeys(query_terms(bare), _DAY_WORD_WEIGHT) | weights if days else weights,
        topic=frozenset(content_words - _CONVERSATION_TERMS or content_words or weights),
        names={name: _SECOND_PERSON_NAMED if number else 1 for number, name in enumerate(names)},
        asker_weight=_asker_weight(text, names),
        agent_weight=float(bool(_YOURS.search(text))),
        days=days,
        asks=asks,
        asks_when=bool(_ASKS_WHEN.search(text)),
        is_overview=is_overview,
        is_broad=is_overview or bool(_BROAD.search(text)),
        asks_of_the_past=is_search or bool(_PAST.search(text)),
        is_trouble=bool(TROUBLE.search(text)),
        is_small_talk=not (
            is_search
            or content_words
            or is_overview
            or (asks and weights and (names or _I.search(text) or _MINE.search(text)))
        ),
    )


def _is_follow_up(text: str, question: ParsedQuery) -> bool:
    """Return True if the text is a follow-up that needs the earlier messages to be understood."""
    content_words = sum(map(is_content_word, question.topic))
    if content_words > _FOLLOW_UP_TERMS or not (content_words or is_question(text)):
        return False
    points = not listed_words("pointing").isdisjoint(words(text))
    return points or bool(_CONTINUES.match(text)) or (question.is_small_talk and "you" not in words(text))


async def parse_query(query: Query, keywords: Keywords) -> ParsedQuery:
    """Parse a query. A follow-up such as "and when was that?" inherits the topic of the messages before it."""
    text = _ends(query.text)
    question = await _parse(text, query.now, keywords, is_search=query.is_search)
    earlier = [said for said in query.earlier if query.now.timestamp() - said.time <= _SAME_CONVERSATION_SECONDS]
    if not earlier or not _is_follow_up(text, question):
        return question
    # Take the topic from the last person's message that had one. An agent's answer adds terms at a lower weight.
    weights = dict(question.weights)
    for said in reversed(earlier):
        before = await _parse(_ends(said.text), query.now, keywords)
        share = _EARLIER_WEIGHTS[said.agent_id is not None]
        for term in [term for term in before.weights if is_content_word(term)][: 2 * _FOLLOW_UP_TERMS]:
            weights[term] = max(weights.get(term, 0), share)
        if said.agent_id is None and not before.is_small_talk and not _is_bare_follow_up(said.text, before):
            own = bool(question.names or question.asker_weight)
            return replace(
                question,
                in_full=f"{_ends(said.text)} {text}",
                wordings=(*(() if question.is_small_talk else question.wordings), f"{before.wordings[0]} {text}"),
                weights=weights,
                topic=before.topic | frozenset(filter(is_content_word, question.topic)),
                names=question.names if own else before.names,
                asker_weight=question.asker_weight
                if own
                else before.asker_weight * (said.person_id in query.asker_ids),
                is_overview=question.is_overview and before.is_overview,
                is_small_talk=False,
            )
    return replace(question, weights=weights)


def _is_bare_follow_up(text: str, question: ParsedQuery) -> bool:
    return sum(map(is_content_word, question.topic)) <= 1 and not listed_words("pointing").isdisjoint(words(text))
