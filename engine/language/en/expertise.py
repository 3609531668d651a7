"""Hints about which phrases of a character's description name what it knows about."""

import re

_EXPERTISE = re.compile(
    r"(?i)\b(?:knows?|expert|speciali[sz]\w+|teach(?:es)?|stud(?:y|ies)|loves?)\b(?: about| in| on)?"
)
SMALL_TALK = ("hello", "ok thanks", "haha yes", "good morning", "how are you?", "I see", "something", "people")
"""Samples of messages that are in nobody's field."""


def traits_in(sentence: str) -> list[tuple[str, bool]]:
    """Split a sentence into phrases, each with whether it follows a word such as "knows" or "studies"."""
    return [
        (re.sub(r"(?i)^\s*you are ", "", piece).strip(), bool(number))
        for number, stretch in enumerate(_EXPERTISE.split(sentence.rstrip(".!?。"), maxsplit=1))
        for piece in re.split(r"[;,:\[\]、，]| and | who ", stretch)
    ]
