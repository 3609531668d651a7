"""The words around a name that is used to address someone, as in "hey Ada" or "thanks, Dana!"."""

import re

GREETING = r"(?:hey|hi|hello|thanks|thank you|good (?:morning|afternoon|evening|night))\b[ ,]*+"
"""A pattern for a greeting or thanks before a name."""
OPENER = r"(?:ok|okay|so|and|well|but)[ ,]++"
"""A pattern for a word that may open a sentence before a name."""
AND = "and"
TITLES = "the", "a", "dr."
"""First words of a name that cannot stand for the whole of it."""
_ADDRESS = re.compile(
    r"(?:^|[,.!?@]|\b(?i:hey|hi|hello|thanks|you|bye|wow|oh|yeah|yes|congrats|sorry))[ ,]*@?(\w+) *(?=[,.!?:]|[-–] |$)"
)


def words_in_address(text: str) -> list[str]:
    """Return the words that stand where the name of someone who is addressed would."""
    return _ADDRESS.findall(text)


def without_name(text: str, name: str) -> str:
    """Remove a name where it opens the text, with any greeting, and where it follows a comma or an @."""
    return re.sub(rf"(?i)^\W*(?:(?:hey|hi) )?{re.escape(name)}\b[^\w¿¡]*|[,@] ?{re.escape(name)}\b", "", text)
