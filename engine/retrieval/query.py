"""Parsing a query: its topic, the people and days that it is about, and what it inherits from earlier messages."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from engine.language.dates import read_foreign_days
from engine.language.en import questions
from engine.language.en.times import Days, read_days
from engine.language.identify import likely_language
from engine.language.stems import query_stems
from engine.language.terms import is_content_word, is_lone_character, may_be_foreign, query_terms, terms
from engine.memory.keywords import Keywords
from engine.memory.memories import Memory

_READ_CHARACTERS = 2000
_SAME_CONVERSATION_SECONDS = 30 * 60
_FOLLOW_UP_TERMS = 3
_EARLIER_WEIGHTS = 0.7, 0.35
"""The weights of the terms that a follow-up inherits from a person's earlier message, and from an agent's."""
_DAY_WORD_WEIGHT = 0.3
_SECOND_PERSON_NAMED = 0.4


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
    """True for an explicit search, which always has a topic, and where a bare name or date asks for an overview."""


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
    has_topic: bool
    """False if it has only everyday words, as a greeting does. A memory must then match it more closely."""
    is_broad: bool
    """True if a summary would answer it better than one message."""
    asks_of_the_past: bool
    """True if a replaced fact may answer it. No hint can rule that out for a question in another language."""
    is_trouble: bool
    is_gathering: bool
    """True if it asks for a list, a count or a period, which many memories may answer together."""
    is_follow_up: bool = False
    """True if it takes its topic from an earlier message."""
    stems: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For its terms, the stems in other languages that count as the same word."""


def _ends(text: str) -> str:
    """Shorten a long text to its beginning and its end."""
    half = _READ_CHARACTERS // 2
    return text if len(text) <= _READ_CHARACTERS else f"{text[:half]} {text[-half:]}"


async def _without_names(text: str, keywords: Keywords) -> tuple[str, list[str]]:
    """Return the text without the names of known speakers, and the terms of those names."""
    speakers = await keywords.speakers([term for term in query_terms(text) if not is_lone_character(term)])
    names = [term for term in speakers if not term[0].lower().islower()]  # a script without capitals
    is_lower_case = text[1:].replace(" I ", " ").islower()

    def is_name(word: str) -> bool:
        named = is_lower_case or word[0].isupper()
        if named and (own := terms(word)) and own[0] in speakers and not is_lone_character(own[0]):
            names.append(own[0])
            return True
        return False

    return questions.without_names(text, is_name) if speakers else text, list(dict.fromkeys(names))


def _asker_weight(text: str, names: Sequence[str]) -> float:
    if questions.says_my(text):
        return _SECOND_PERSON_NAMED if names else 1
    return 0.5 if questions.says_i(text) and not names else 0  # "how do I…" is seldom about oneself


async def _parse(text: str, now: datetime, keywords: Keywords, *, is_search: bool = False) -> ParsedQuery:
    bare, names = await _without_names(text, keywords)
    days, rest = read_days(bare, now.date())
    if not days and (code := likely_language(bare, await keywords.languages())):
        days, rest = read_foreign_days(bare, now.date(), code)
    weights = {term: weight for term, weight in query_terms(rest).items() if term not in names}
    content_words = {term for term in weights if is_content_word(term) or is_lone_character(term)}
    asks = is_search or questions.is_question(text)
    looks_back = days and (is_search or questions.looks_back(text))  # unlike "how are you today?"
    is_overview = (
        not (content_words - questions.CONVERSATION_TERMS)
        and asks
        and bool(names or looks_back or questions.asks_about_self(text) or questions.is_broad(text))
    )
    return ParsedQuery(
        in_full=text,
        wordings=(bare if weights else text,),
        weights=dict.fromkeys(query_terms(bare), _DAY_WORD_WEIGHT) | weights if days else weights,
        topic=frozenset(content_words - questions.CONVERSATION_TERMS or content_words or weights),
        names={name: _SECOND_PERSON_NAMED if number else 1 for number, name in enumerate(names)},
        asker_weight=_asker_weight(text, names),
        agent_weight=float(questions.refers_to_listener(text)),
        days=days,
        asks=asks,
        asks_when=questions.asks_when(text),
        is_overview=is_overview,
        is_broad=is_overview or questions.is_broad(text),
        asks_of_the_past=is_search or questions.is_about_the_past(text) or (asks and may_be_foreign(text)),
        is_gathering=is_overview or (asks and (questions.asks_for_all(text) or any(one.length > 1 for one in days))),
        is_trouble=questions.describes_trouble(text),
        has_topic=bool(
            is_search
            or content_words
            or is_overview
            or (asks and weights and (names or questions.says_i(text) or questions.says_my(text)))
        ),
    )


def _is_follow_up(text: str, question: ParsedQuery) -> bool:
    """Return True if the text is a follow-up that needs the earlier messages to be understood."""
    content_words = sum(map(is_content_word, question.topic))
    if content_words > _FOLLOW_UP_TERMS or not (content_words or questions.is_question(text)):
        return False
    return (
        questions.points_back(text) or questions.continues(text) or not (question.has_topic or questions.says_you(text))
    )


async def parse_query(query: Query, keywords: Keywords) -> ParsedQuery:
    """Parse a query. A follow-up such as "and when was that?" inherits the topic of the messages before it."""
    question = await _in_context(query, keywords)
    return replace(question, stems=query_stems(question.in_full, await keywords.languages()))


async def _in_context(query: Query, keywords: Keywords) -> ParsedQuery:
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
        if said.agent_id is None and before.has_topic and not _is_bare_follow_up(said.text, before):
            own = bool(question.names or question.asker_weight)
            return replace(
                question,
                in_full=f"{_ends(said.text)} {text}",
                wordings=(*(question.wordings if question.has_topic else ()), f"{before.wordings[0]} {text}"),
                weights=weights,
                topic=before.topic | frozenset(filter(is_content_word, question.topic)),
                names=question.names if own else before.names,
                asker_weight=question.asker_weight
                if own
                else before.asker_weight * (said.person_id in query.asker_ids),
                is_overview=question.is_overview and before.is_overview,
                has_topic=True,
                is_follow_up=True,
            )
    return replace(question, weights=weights)


def _is_bare_follow_up(text: str, question: ParsedQuery) -> bool:
    return sum(map(is_content_word, question.topic)) <= 1 and questions.points_back(text)
