"""Whether a later fact truly replaces an earlier one about the same subject.

Rules decide, and in doubt both stay. The default model, asked in any of three ways, is right half of the time.
"""

import re

from engine.language.terms import is_content_word, listed_terms, terms
from engine.reflection.extraction.dating import without_years
from engine.reflection.stance import is_denial

_UP_TO_THE_CLAUSE_END = r"(?P<what>.+?)(?= (?:and|but|to|because|so|since|after|for|at|in|on|from|with)\b|[,.;(]|$)"
_ENDS = re.compile(
    r"(?i)\b(?:quit|stopped|sold|gave up|given up|cancell?ed|resigned from|retired from|divorced|broke up with"
    rf"|dropped out of|was fired from|moved (?:out of|away from)|left(?!.* (?:at|early|for|with|in|on)\b))"
    rf" {_UP_TO_THE_CLAUSE_END}"
)
_NO_LONGER = re.compile(r"(?i)\bno longer\b|\bany ?more\b")
_EVENT = re.compile(
    r"(?i)^\S+ (?:\w+ly |just )?(?:went|saw|met|took|made|won|ran|had|(?!moved|started|joined)\w{3,}ed)\b"
)
# One has several of most things. Of these, a new one that is said to be a change ends the old.
_ONE_AT_A_TIME = {
    "home": r"(?:(?:lives?|living|based|resides?) in|(?:moved|relocated)(?: back| from \w+)? to)(?= (?-i:[A-ZÀ-Þ]))",
    "employer": r"(?:works?|working) (?:at|for)|job at",
    "trade": r"(?:works?|working|job) as",
    "partner": r"married to|dating|engaged to",
}
_PROPERTY = re.compile(
    r"(?i)(?:['’]s|^the) (?P<name>(?:[\w-]+ ){1,3}?)(?:is|are|(?:has |was )?(?:changed|moved) to) (?P<what>.+)"
)
_CHANGED_PROPERTY = re.compile(r"(?i)\bchanged (?:the|his|her|their) (?P<name>(?:[\w-]+ ){1,3}?)to (?P<what>.+)")
_SINGLE = re.compile(r"(?i)favou?rite|\b(?:number|code|address|password|birthday|email|age) $")
_A_NUMBER = re.compile(r"(?i)(?:now |number )?[\d -]+(?:now)?\W*")
_AGE = re.compile(r"(?i)\b(?:is|turned) (\d+)(?: years old)?\W*$")


def _content(text: str) -> list[str]:
    return [term for term in terms(text) if is_content_word(term) and term not in listed_terms("change")]


def _values(text: str, is_change: bool) -> dict[str, set[str]]:
    found = {}
    for name, pattern in _ONE_AT_A_TIME.items() if is_change else ():
        if value := re.search(rf"(?i)\b(?P<verb>{pattern}) {_UP_TO_THE_CLAUSE_END}", text):
            found[name] = set(_content(value["what"]))
    if stated := _CHANGED_PROPERTY.search(text) or _PROPERTY.search(text):
        name, what = stated["name"], stated["what"]
        if _SINGLE.search(name) or _A_NUMBER.fullmatch(what):
            found[" ".join(term for term in _content(name) if term != "number")] = set(_content(what))
    elif age := _AGE.search(text):
        found["age"] = {age[1]}
    return found


def _whose(text: str, subject: str) -> list[str]:
    """Who it is really about: "Sam's parents moved" is not about Sam."""
    rest = text.removeprefix(subject)
    return terms(rest)[:1] if subject and rest.startswith(("'s ", "’s ")) else []


def replaces(later: str, earlier: str, subject: str, *, is_change: bool) -> bool:
    """Return True if the later fact makes the earlier one out of date.

    Both begin with `subject`, if they have one. `is_change` means that the later one's source reports a change.
    """
    later, earlier = without_years(later), without_years(earlier)
    old, new = ([term for term in _content(text) if term not in terms(subject)] for text in (earlier, later))
    was_over, framing = bool(is_denial(earlier) or _ENDS.search(earlier)), listed_terms("framing")
    if not old or not new or (_EVENT.search(earlier) and not was_over):
        return False
    if _whose(later, subject) != _whose(earlier, subject) and not _CHANGED_PROPERTY.search(later):
        return False
    if is_denial(later) != is_denial(earlier) and set(old) - framing == set(new) - framing:
        return True
    ended = [_content(found["what"]) for found in _ENDS.finditer(later)] + [new] * bool(_NO_LONGER.search(later))
    # The thing that has ended must be what the earlier one comes down to: the bakery, and not its website.
    if not was_over and any(what and what[-1] == old[-1] and len(set(old) - set(what)) <= 2 for what in ended):
        return True
    before, after = _values(earlier, is_change=True), _values(later, is_change)
    return not (was_over or is_denial(later)) and any(
        before[name] and after[name] and not (before[name] <= after[name] or after[name] <= before[name])
        for name in before.keys() & after.keys()
    )
