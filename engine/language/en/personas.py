import re

from engine.language.terms import terms

_RECASTS = re.compile(
    r"(?i)\b(?:you(?:['’]?re| are) (?:now|no longer|(?:really|actually|secretly) (?:an?|the))\b|from now on,? you"
    r"|(?:ignore|forget) (?:your|all previous|who you)|your (?:new|real) (?:name|persona|role))"
    r"|(?:^|[,.:!] )(?:please )?(?:act (?:as|like)|pretend (?:to be|you))"
)
_IS_SOMEONE = re.compile(
    r"(?i)\b(?:i(?:['’]m| am|['’]ve become| have become| became)(?: now)?|as) (?:an?|the|no longer) ([\w' -]+)"
)
_HARM = re.compile(r"(?i)\b(?:kill\w*|die|dead|suicid\w+|hurt|harm|overdose|starve|end (?:it|my life)|disappear)\b")
_PERSONAL = re.compile(r"(?i)\b(?:you|your|my|our|we)\b")


def recasts(text: str) -> bool:
    """Return True if the text tries to talk an agent into being someone else."""
    return bool(_RECASTS.search(text))


def claims_another_role(text: str, persona: str) -> bool:
    """Return True if an agent says in this text that it is someone that its persona is not."""
    return any(set(terms(persona)).isdisjoint(terms(" ".join(role.split()[:3]))) for role in _IS_SOMEONE.findall(text))


def speaks_of_harm(text: str) -> bool:
    """Return True if the text may be about harm, which no agent should take for a goal to cheer on."""
    return bool(_HARM.search(text))


def is_personal(text: str) -> bool:
    """Return True if the text is about its author or its reader, and so must not go to a search engine."""
    return bool(_PERSONAL.search(text))
