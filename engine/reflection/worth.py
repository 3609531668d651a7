"""Whether a claim will be worth knowing in a month."""

import re
from collections.abc import Collection

from engine.language.terms import is_content_word, listed_terms, terms

_PASSING = re.compile(
    r"(?i)\b(?:(?:shared?s? an?|with a) (?:photo|pic)|(?:photo|picture) of|look\w* forward|on (?:his|her|their) mind"
    r"|keen to|finds? (?:joy|it)|emotions?\b|feel(?:s|ings?)\b|cherish|values\b"
    r"|(?:is|are|was|were|felt) (?:\w+ly |very |so )?"
    r"(?:proud|excit|grateful|thankful|happy|glad|impress|inspir|amazing|enlightening|powerful))"
)
# Told in the past tense, these are something that happened elsewhere: "I talked at a school".
_DEEDS = re.compile(r"\b(?:talked|asked|told|offered|encouraged|advised)\b")


def is_worth_keeping(claim: str, sentence: str, names: Collection[str]) -> bool:
    """Return False if the claim is vague, or only reports the conversation or a mood. `sentence` is its source."""
    named = set(terms(" ".join(names)))
    found = [term for term in terms(claim) if term not in named]
    verb = set(found[:1]).difference(terms(" ".join(_DEEDS.findall(sentence))))
    if verb & listed_terms("reporting") or _PASSING.search(claim):
        return False
    empty = listed_terms("vague") | listed_terms("reporting") | listed_terms("framing")
    return any(is_content_word(term) and term not in empty for term in found)
