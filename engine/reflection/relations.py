"""Finds relations for the knowledge graph, both from a model's extraction and by patterns in the messages."""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import tzinfo
from itertools import product

from engine.language.terms import listed_terms, terms
from engine.memory.layers.claims import ALIAS, Parts, entity_key
from engine.reflection.extraction.claim_store import NewClaim, new_claim
from engine.reflection.extraction.grounding import Support, find_support
from engine.reflection.stance import is_plain
from engine.reflection.transcript import Utterance, labels, substance
from engine.reflection.worth import is_worth_keeping
from engine.retrieval.features import speaks_of

_MOST_WORDS_IN_A_NAME = 4
_NOBODY = ("", "i", "me", "you", "he", "she", "it", "we", "they", "someone", "others", "people", "family", "community")
_NO_ENTITY = re.compile(r"(?:for|and|to|in|on|at|with|about|that|he|she|they) ")
_LASTING = re.compile(
    r"(?i)\b(?:work|live|member|volunteer|stud|teach|own|runs|plays|belongs)|^has(?! \w+(?:ed|n)\b)|[^\x00-\x7f]"
)
"""The predicates that may link someone to a thing with no proper name."""
_MEANS_ALIAS = re.compile(r"(?i)\b(?:also (?:called|known)|aka|nickname\w*|goes by|alias)\b")

_NAME = r"[A-ZÀ-Þ][^\W_]+(?: [A-ZÀ-Þ][^\W_]+)?\b(?!['’]s)"
_WHO = rf"(?P<who>\b[Ii]|\b{_NAME})"
_CLAUSE = r"(?:^\W*|[,;:] |\b(?i:and|but|so|with|to) )"
# A small model overlooks some of these, and turns "my sister Noor" the wrong way round.
_STATED = (
    (
        rf"{_WHO} (?:also |now |still )?(?P<verb>work|live)s? (?P<link>with|at|for|in) (?P<whom>{_NAME})",
        "{verb}s {link}",
    ),
    (
        rf"{_CLAUSE}(?P<whom>[Mm]y) (?P<kin>\w+)(?:['’]s name is| is called| is named|,)? (?P<who>{_NAME})",
        "is {kin} of",
    ),
    (rf"(?P<who>\b{_NAME}) is (?P<whom>my) (?P<kin>\w+)\b(?!['’]s)", "is {kin} of"),
    (rf"\b(?i:call (?P<who>me)) (?P<whom>{_NAME})", ALIAS),
    (rf"{_WHO},? \(?(?:aka|a\.k\.a\.|also known as|go(?:es)? by) (?P<whom>{_NAME})", ALIAS),
)
_GREETED = re.compile(r"(?:\b(?i:hey|hi|thanks),? |, )([A-Z][a-z]{2,})[,.!?]")
_DAY = re.compile(r"(?i)\w+day|tomorrow|tonight")


def _check(triple: Sequence[str], talk: Sequence[Utterance], known: Collection[str]) -> tuple[Parts, Support] | None:
    """Return a model's (subject, predicate, object) triple with its support, or None if it fails the checks."""
    subject, predicate, target = (" ".join(part.replace("_", " ").split()) for part in triple)
    ends, text = (subject, target), f"{subject} {predicate} {target}"
    if (
        not predicate
        or not any(entity_key(end) in known or end[:1].isupper() for end in ends)
        or any(entity_key(end) in _NOBODY or len(end.split()) > _MOST_WORDS_IN_A_NAME for end in ends)
        or not (entity_key(target) in known or target[:1].isupper() or _LASTING.search(predicate))
        or not is_worth_keeping(f"{predicate} {target}", "", labels(talk).names)
        or not (support := find_support(text, talk))
    ):
        return None
    # Each end has to be the speaker, or be spoken of: "Thanks, Dana" does not make her a friend.
    own = terms(labels(talk).label(support.said.memory))
    named = (
        term in own or any(speaks_of(said.memory, term) for said in support.origins) for term in terms(" ".join(ends))
    )
    if not all(named) or _NO_ENTITY.match(target):
        return None
    return Parts(subject, ALIAS if _MEANS_ALIAS.search(predicate) else predicate, target), support


def _name(found: str, speaker: str) -> str:
    """Return the name in a pattern's match, or "" if it is not one. "I", "me" and "my" mean the speaker.

    A leading ordinary word is dropped, since it is capitalised only because it starts the sentence.
    """
    if found.lower() in ("i", "me", "my"):
        return speaker
    *before, last = found.split()
    is_name = bool(substance(last)) and not _DAY.fullmatch(last)
    return " ".join([*(word for word in before if word == "New" or substance(word)), last]) * is_name


def _stated(said: Utterance, talk: Sequence[Utterance]) -> Iterator[tuple[Parts, Support]]:
    """Yield the relations and nicknames that patterns find in one utterance."""
    speaker = labels(talk).label(said.memory)
    for sentence, (pattern, predicate) in product(filter(is_plain, said.statements), _STATED):
        for found in re.finditer(pattern, sentence):
            who, whom, kin = _name(found["who"], speaker), _name(found["whom"], speaker), found.groupdict().get("kin")
            if who and whom and (not kin or listed_terms("kin").intersection(terms(kin))):
                yield Parts(who, predicate.format(**found.groupdict()), whom), Support(said, sentence, [said], who)
    others = {one.memory.speaker for one in talk if one.is_human} - {said.memory.speaker}
    for found in _GREETED.finditer(said.text):  # "Hey Mel!"
        longer = [name for name in others if name.startswith(found[1]) and found[1] not in name.split()]
        if len(longer) == 1 and found[1] not in others:
            yield Parts(longer[0], ALIAS, found[1]), Support(said, found[0], [said], longer[0])


def relations(
    extracted: Sequence[Sequence[str]], talk: Sequence[Utterance], entities: Collection[str], zone: tzinfo
) -> Iterator[NewClaim]:
    """Yield a conversation's supported relations, at most one for each pair of entities in a message."""
    known = {entity_key(name) for name in (*labels(talk).names, *entities)}
    stated = [found for said in talk if said.is_human for found in _stated(said, talk)]
    from_model = [found for triple in extracted if len(triple) == 3 and (found := _check(triple, talk, known))]
    taken: set[tuple[int, frozenset[str]]] = set()
    for parts, support in (*stated, *from_model):
        ends = frozenset(map(entity_key, (parts.subject, parts.object or "")))
        if len(ends) == 2 and (link := (support.said.memory.id, ends)) not in taken:
            taken.add(link)
            yield new_claim(f"{parts.subject} {parts.predicate} {parts.object}.", parts, support, talk, zone)
