"""Hints about what a message wants from a document: all of it, the next part, or more on the last one."""

import re

from engine.language.terms import terms

_A_DOCUMENT = (
    r"(?:e?book|textbook|rulebook|handbook|manual|document|doc|file|pdf|paper|article|report|slides|deck|presentation"
    r"|spreadsheet|e-?mail|page|upload|attachment|picture|image|photo|screenshot|recording|text|notes|code|repo)s?"
)
_REFERS_TO_DOCUMENT = re.compile(rf"(?i)\b(?:this|that|these|the|my|our) {_A_DOCUMENT}\b")
_ASKS_FOR_THE_WHOLE = re.compile(
    r"(?i)\b(?:summar\w+|overview|gist|tl;?dr|outline|main (?:points?|ideas?)|about ?(?:\?|$))"
)
READING_TERMS = frozenset(
    terms(
        "book ebook textbook rulebook handbook manual document doc file pdf paper article report slide deck "
        "presentation spreadsheet email page upload attachment picture image photo screenshot recording text note read "
        "summary summarise summarize overview gist outline main point idea explain describe quiz test question solve "
        "ask help show tell cover say make think mean content quick short brief briefly sentence give please bit"
    )
)
"""Terms that only refer to a document, or say what to do with it."""
_MOVES_ON = re.compile(r"(?i)\b(?:next|another|one more|go on|continue|keep going)\b")
_TURNS_THE_PAGE = re.compile(r"(?i)\b(?:(next|following)|previous|preceding) (?:page|slide)\b")
_GOES_DEEPER = re.compile(
    r"(?i)\b(?:hints?|clues?|explain|elaborate|simpl\w+|examples?|more details?|tell me more|what do you mean|why"
    r"|rephrase|in other words|(?:don['’]?t|do not) (?:understand|get it)|stuck|the (?:answer|solution))\b"
)
_ASKS_WHERE = re.compile(
    r"(?i)\b(?:(?:which|what) page|where does it say|(?:your|the|a|any) source\b(?! of| code)|^source\W*$"
    r"|quote (?:it|that|the)|are you sure)"
)
_REQUESTS = re.compile(
    r"(?i)(?:^|[.!,;:]\s+|\b(?:please|and|now) )(?:read|show|tell|explain|summar\w+|quiz|test|solve|help|give|describe"
    r"|translate|quote|check|do|compare|list|find|walk|review|teach|look|open)\b"
)


def is_request(text: str) -> bool:
    """Return True if the text has an instruction such as "read" or "explain"."""
    return bool(_REQUESTS.search(text))


def refers_to_a_document(text: str) -> bool:
    """Return True if the text has a phrase such as "this book"."""
    return bool(_REFERS_TO_DOCUMENT.search(text))


def asks_for_the_whole(text: str) -> bool:
    """Return True if the text asks for a summary or an outline."""
    return bool(_ASKS_FOR_THE_WHOLE.search(text))


def asks_for_the_source(text: str) -> bool:
    """Return True if the text asks where an answer came from."""
    return bool(_ASKS_WHERE.search(text))


def asks_for_a_quiz(text: str) -> bool:
    """Return True if the text asks to be tested."""
    return bool(re.search(r"(?i)quiz|test me|question", text))


def pages_turned(text: str) -> int:
    """Return 1 if the text asks for the next page or slide, -1 for the previous one, and otherwise 0."""
    return (1 if found[1] else -1) if (found := _TURNS_THE_PAGE.search(text)) else 0


def without_moving_on(text: str) -> str:
    """Remove the words that ask for the next part, such as "go on"."""
    return _MOVES_ON.sub("", text)


def without_going_deeper(text: str) -> str:
    """Remove the words that ask for more on the same part, such as "explain" or "hint"."""
    return _GOES_DEEPER.sub("", text)


def clauses(text: str) -> list[str]:
    """Split a request such as "page 3 of a.pdf and page 5 of b.pdf" into one part for each document."""
    return re.split(r" (?:and|with|to|vs\.?) (?!\d)", text)
