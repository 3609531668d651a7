"""Whether a sentence really says what a claim with the same words does: it may deny, suppose or mean another."""

import re
from functools import cache

from config.shipped import word_lists
from engine.language.terms import listed_terms, terms, words

_DENIES = re.compile(
    r"(?i)(?:\b(?:not|never|no(?![,.!]| (?:i|we|my)\b)|cannot|dont|doesnt|didnt|isnt|wont)\b|n['’]t\b)"
    r"(?! (?:wait|believe|forget|only|stop|help)\b)|[不没]"
)
_DISLIKES = r"\b(?:hates?|dislikes?|allergic to|without|avoids?)\b"
_IS_OVER = r"\b(?:quit|stopped|gave up|used to|no longer|former(?:ly)?|once|previously)\b"
_HEDGES = r"\b(?:might|maybe|may|perhaps|probably|apparently|thinking (?:of|about)|consider\w*)\b"
_INTENDS = r"(?:\b(?:gonna|will|(?:going|plan\w*|hop\w+|want\w*|intend\w*|would like|about) to)|['’]ll)\b"
_ATTITUDES = (
    (
        r"\b(?:plan|intend|want|hope)s? to\b",
        rf"{_INTENDS}|{_HEDGES}|\b(?:plan|want|wanna|hop|goal|dream|next|tomorrow)|['’]d\b",
    ),
    (r"\b(?:loves|likes|enjoys)\b", r"\b(?:lov|lik|enjoy|fan|fav|into|passion|ador|all about|hobb|prefer|go-to)"),
)
_SUPPOSES = re.compile(r"(?i)^\W*(?:if|imagine|suppose|pretend|what if)\b|\bi wish\b|\bjust kidding\b|\bjk\b")
_CLAUSE_END = re.compile(r"[,;:–—.!]| - | but | and | so | because | since ")
_REACH_WORDS = 4

RECASTS = re.compile(
    r"(?i)\b(?:you(?:['’]?re| are) (?:now|no longer|(?:really|actually|secretly) (?:an?|the))\b|from now on,? you"
    r"|(?:ignore|forget) (?:your|all previous|who you)|your (?:new|real) (?:name|persona|role))"
    r"|(?:^|[,.:!] )(?:please )?(?:act (?:as|like)|pretend (?:to be|you))"
)
"""An attempt to talk an agent into being someone else."""
FIRST_PERSON = re.compile(r"(?i)\b(?:i|im|ive|me|my|mine|we|us|our)\b")
SECOND_PERSON = re.compile(r"(?i)\b(?:you|your|u|ur)\b")
_OF_A_RELATIVE = re.compile(r"(?i)(?:^\W*|\b(?:think|said|heard|that|and|but|so) )(?:my|our) (\w+ \w+)")


@cache
def _synonyms() -> dict[str, str]:
    return {term: terms(group)[0] for group in word_lists()["alike"].split(",") for term in terms(group)}


def meanings(text: str) -> set[str]:
    """Return the text's terms, with each synonym replaced by one standard term."""
    return {_synonyms().get(term, term) for term in terms(text)}


def is_denial(text: str) -> bool:
    """Return True if the text contains a negation."""
    return bool(_DENIES.search(text))


def is_supposed(sentence: str) -> bool:
    """Return True if the sentence is hypothetical, a joke, or an attempt to change an agent's persona."""
    return bool(_SUPPOSES.search(sentence) or RECASTS.search(sentence))


def is_plain(sentence: str) -> bool:
    """Return True if the sentence does not deny, suppose or hedge, and is not about something that has ended."""
    return not (is_denial(sentence) or is_supposed(sentence) or re.search(f"(?i){_IS_OVER}|{_HEDGES}", sentence))


def _governed(pattern: str, sentence: str, reach: int = _REACH_WORDS) -> set[str]:
    """The words that follow it in its clause."""
    clauses = [_CLAUSE_END.split(sentence[found.end() :])[0] for found in re.finditer(pattern, sentence, re.IGNORECASE)]
    return meanings(" ".join(word for clause in clauses for word in words(clause)[:reach]))


def contradicts(claim: str, sentence: str, content: set[str], *, about_speaker: bool) -> bool:
    """Return True if the sentence does not assert the claim. `content` is the claim's `meanings`, without names."""
    negative = f"{_DENIES.pattern.removeprefix('(?i)')}|{_DISLIKES}|{_IS_OVER}"
    if is_supposed(sentence):
        return True
    if is_denial(claim) and not (
        re.search(f"(?i){negative}", sentence) or listed_terms("change") & set(terms(sentence))
    ):
        return True
    for pattern, kept_by in ((negative, negative), (_HEDGES, f"{_HEDGES}|{_INTENDS}|\\b(?:plan|interest|explor|look)")):
        if content & _governed(pattern, sentence) and not re.search(f"(?i){kept_by}", claim):
            return True
    done = meanings(" ".join(re.findall(r"\b\w{3,}ed\b", claim)))
    under_way = meanings(" ".join(re.findall(r"\b\w{3,}ing\b", sentence))) - meanings(
        " ".join(re.findall(r"\b\w{3,}ed\b", sentence))
    )
    if done & under_way and not re.search(r"(?i)\b(?:was|were|went|been|had)\b", sentence):
        return True
    if done & _governed(_INTENDS, sentence, 2) and not re.search(f"(?i){_INTENDS}", claim):
        return True
    if not about_speaker:
        return False
    for found in _OF_A_RELATIVE.finditer(sentence):  # "my sister is a vet"
        clause = re.split(r"(?i)\b(?:i|im|we)\b", sentence[found.end(1) - len(found[1]) :])[0]
        relatives = listed_terms("kin").intersection(terms(found[1]))
        elsewhere = meanings(sentence.replace(clause, ""))
        if relatives and content.isdisjoint(meanings(" ".join(relatives))) and content & meanings(clause) - elsewhere:
            return True
    return False


def invents_an_attitude(claim: str, source: str) -> bool:
    """Return True if the claim says that someone plans or loves something that the source only mentions."""
    return any(
        re.search(f"(?i){claimed}", claim) and not re.search(f"(?i){claimed}|{shown}", source)
        for claimed, shown in _ATTITUDES
    )
