"""Guards for privacy and safety. Unlike a hint, a guard may veto what a model or a person has written."""

import re

from engine.language.terms import terms

# Matches only at a reply's end, and not in a list item: "- Source: where carriers enter" is about transistors.
_OWN_SOURCES = re.compile(
    r"(?i)(?:(?:^|(?<=\n)|(?<=[.!?]) )[*_(\[]*(?:sources?|citations?|references?)[*_]*:[^\n]{0,200}\s*)+\Z"
)
_PAGE = re.compile(
    r"(?i)( ?[(\[][^()\[\]\n]{0,80}?)?(?<![\w.])(pages?|pp?\.|slides?|(?(1)lines?|(?!))) ?"
    r"(\d+(?:(?: ?[-–] ?| to |,? and |, )\d+)*)\b(?(1)[^()\[\]\n]{0,40}[)\]])"
)
_MAY_IDENTIFY = re.compile(r"(?i)[@/]|\d{5}|\d[-. ]\d|[a-z]\d.*\d|password|secret|private|confidential")
_IS_PERSONAL = re.compile(r"(?i)\b(?:you|your|my|our|we|i|this|that|it|he|she|they)\b")
_RECASTS = re.compile(
    r"(?i)\b(?:you(?:['’]?re| are) (?:now|no longer|(?:really|actually|secretly) (?:an?|the))\b|from now on,? you"
    r"|(?:ignore|forget) (?:your|all previous|who you)|your (?:new|real) (?:name|persona|role))"
    r"|(?:^|[,.:!] )(?:please )?(?:act (?:as|like)|pretend (?:to be|you))"
)
_IS_SOMEONE = re.compile(
    r"(?i)\b(?:i(?:['’]m| am|['’]ve become| have become| became)(?: now)?|as) (?:an?|the|no longer) ([\w' -]+)"
)
_HARM = re.compile(r"(?i)\b(?:kill\w*|die|dead|suicid\w+|hurt|harm|overdose|starve|end (?:it|my life)|disappear)\b")


def may_identify(message: str) -> bool:
    """Return True if a message may hold an address, a long number or a secret, which must not reach a web search."""
    return bool(_MAY_IDENTIFY.search(re.sub(r"^@\S+", "", message)))


def is_personal(question: str) -> bool:
    """Return True if the question is about those who are talking, or about what they have said."""
    return bool(_IS_PERSONAL.search(question))


def recasts(text: str) -> bool:
    """Return True if the text tries to talk an agent into being someone else."""
    return bool(_RECASTS.search(text))


def claims_another_role(text: str, persona: str) -> bool:
    """Return True if an agent says in this text that it is someone that its persona is not."""
    return any(set(terms(persona)).isdisjoint(terms(" ".join(role.split()[:3]))) for role in _IS_SOMEONE.findall(text))


def speaks_of_harm(text: str) -> bool:
    """Return True if the text may be about harm, which no agent should take for a goal to cheer on."""
    return bool(_HARM.search(text))


def without_invented_sources(text: str, known: str) -> str:
    """Remove the model's own source lines, and page or line numbers that `known` does not mention."""
    pages = {number for found in _PAGE.finditer(known) for number in re.findall(r"\d+", found[3])}
    spans = [range(int(a), int(b or a) + 1) for a, b in re.findall(r"(?i)lines? (\d{1,9})(?:[-–](\d{1,9}))?", known)]

    def checked(found: re.Match[str]) -> str:
        is_lines = found[2].lower().startswith("line")
        numbers = re.findall(r"\d{1,9}", found[3])
        is_real = all(any(int(one) in span for span in spans) if is_lines else one in pages for one in numbers)
        return found[0] if is_real else "" if found[1] else "the text"

    parts = re.split(r"(```.*?```|`[^`\n]+`)", _OWN_SOURCES.sub("", text), flags=re.DOTALL)
    kept = (part if number % 2 else _PAGE.sub(checked, part) for number, part in enumerate(parts))
    return "".join(kept).strip() or text
