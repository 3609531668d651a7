"""Hints for an agent's view of someone: how they want to be answered, and whether they disagree."""

import re

_WISHES_FOR = re.compile(
    r"(?i)\b(?:i(?:['’]d)? prefer|i['’]d rather you|call me|keep (?:it|them|your \w+) \w+|be (?:more "
    r"|less )?(?:brief|concise|blunt"
    r"|formal|gentle|direct)|(?:no|without|stop using|don['’]?t use) (?:more )?(?:emojis?|jokes|jargon|lists|spoilers)"
    r"|(?:always|never) (?:answer|reply|use|give|explain)|i (?:like|hate|love) (?:it when you|\w+ (?:answers|replies)))"
)
_OBJECTS = re.compile(r"(?i)\b(?:disagree|wrong|nonsense|on the contrary|i doubt)\b|^\W*(?:\w+, )?(?:no|but)\b")


def states_a_wish(text: str) -> bool:
    """Return True if the text seems to say how its author wants to be answered."""
    return bool(_WISHES_FOR.search(text))


def objects(text: str) -> bool:
    """Return True if the text seems to disagree with what came before it."""
    return bool(_OBJECTS.search(text))
