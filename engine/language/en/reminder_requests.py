"""Split a request for a reminder into its time and its subject."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from config.errors import CoterieError
from engine.language.en.schedules import EXAMPLES, FILLERS, ZONES
from engine.language.terms import terms

T = TypeVar("T")

REMINDER_TERMS = frozenset(terms("reminder remind cancel timer alarm"))
"""Terms that refer to a reminder without saying which."""
_WANTS_A_REMINDER = re.compile(r"(?i)\bremind me (?:at|in \d|in an?|on|to|tomorrow|tonight|every|next|\w+day)\b")
# These change a time, so one that is followed by any of them is not taken without it.
_QUALIFIERS = rf"every\w*|each|except|until|till|through|before|after|from|past|[ap]\.?m\.?|{ZONES}"
_OF_TIME = re.compile(
    rf"(?i)(?:{_QUALIFIERS}|{'|'.join(FILLERS)}|\d[\w:./+-]*|an?|to|next|last|other|half|quarter|couple|few|now|around"
    r"|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|(?:twen|thir|for|fif|nine)ty(?:-\w+)?"
    r"|first|second|third|fourth|o['’]?clock|today|tonight|tomm?orr?ow|tmrw?|yesterday|noon|midday|midnight|daily"
    r"|(?:morning|afternoon|evening|night|sec|second|min|minute|hr|hour|day|week|weekday|weekend|workday|month|year)s?"
    r"|fortnights?|(?:hour|night|week|biweek|fortnight|month|year|annual)ly"
    r"|(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?[/&-]?)+"
    r"|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|(?:nov|dec)(?:ember)?)[,.:;!?]*"
)
_LOOSE_ENDS = (*FILLERS, "a", "an", "to", "next", "one", "may", "before", "after", "until", "each", "every", "last")
_BEGINS_ONE = re.compile(r"(?i)(?:at|on|in|every\w*|each|next|this|today|tonight|tomorrow|tmrw)\b")
_MAY_BE_SUBJECT = re.compile(r"(?i)(?:\d+|an?|one|first|last|may|sun|\w+ly|morning|afternoon|evening|night)\W*")


def asks_for_a_reminder(text: str) -> bool:
    """Return True if the text plainly asks to be reminded at some time."""
    return bool(_WANTS_A_REMINDER.search(text))


def last_request(text: str) -> str:
    """Return what follows the last "remind me" in the text, or an empty string."""
    return found[1] if (found := re.search(r"(?is)\bremind me\b(?!.*remind me)(.*)", text)) else ""


def qualifies_a_time(text: str) -> bool:
    """Return True if the text has a word such as "every" or "before", without which its time would be another."""
    return bool(re.search(r"(?i)\b(?:every|each|except|until|before|after)\b", text))


def subject(text: str) -> str:
    """Return a reminder's subject without its opening words, so that "me to call Jo" gives "call Jo"."""
    return re.sub(r"(?i)^\W*(?:me\b\W*)?(?:(?:to|that|about|of) )?", "", text).strip(" ,") or "It is time."


def _is_loose(run: list[str]) -> bool:
    """Return True if the run's last word belongs to the text after it. In "10 minutes before" it does not."""
    last = run[-1].strip(",.")
    counts = re.search(r"(?i)(?<!in )\b\w+ (?:min|hour|day|week)\w* (?:before|after)$", " ".join(run))
    return last.lower() in _LOOSE_ENDS and last != "May" and not counts


def _runs(words: list[str]) -> list[range]:
    """Return the index ranges of consecutive words that may describe a time."""
    runs: list[range] = []
    for number, word in enumerate(words):
        names_a_zone = (
            words[number + 1 : number + 2] == ["time"] and word.istitle() and runs and runs[-1].stop == number
        )
        goes_on = runs and runs[-1].stop == number and not words[number - 1].endswith((":", "!", "?"))
        if _OF_TIME.fullmatch(word) or names_a_zone or (word == "time" and goes_on and words[number - 1].istitle()):
            runs.append(range(runs.pop().start if goes_on else number, number + 1))
    trimmed = []
    for run in runs:
        while run and _is_loose(words[run.start : run.stop]):
            run = run[:-1]
        while run and words[run[0]].lower() in ("to", "and", "of"):
            run = run[1:]
        trimmed += [run] * bool(run)
    return trimmed


def _read(words: list[str], places: list[int], read: Callable[[str], T]) -> tuple[T, str]:
    when = read(" ".join(words[n] for n in places).rstrip(",.:;!?"))
    return when, " ".join(word for number, word in enumerate(words) if number not in places)


def split_request(text: str, read: Callable[[str], T], hint: str = "") -> tuple[T, str]:
    """Return what `read` makes of the text's time, and the rest of the text. `read` may raise `CoterieError`.

    The time is the phrase that contains `hint`, or else the one that opens the text, or else the last one.
    """
    runs, wanted = _runs(words := text.split()), hint.casefold().strip(" .")
    if wanted:
        own = [run for run in runs if wanted in " ".join(words[run.start : run.stop]).casefold()][-1:]
    else:
        own = [run for run in runs if run.start == (words[0].lower() == "me")] or runs[-1:]
    if not own:
        raise CoterieError(f"There is no time in that. {EXAMPLES}")
    # In "tomorrow call Jo at 9" it has two parts. If they clash, the second belongs to the subject.
    if (last := runs[-1]) != own[0] and not wanted and last.stop == len(words) and _BEGINS_ONE.match(words[last[0]]):
        with suppress(CoterieError):
            return _read(words, [*own[0], *last], read)
    # "At 9 weekly report" is not weekly.
    for number in own[0][2:]:
        rest = " ".join(words[number : own[0].stop])
        if (
            own[0].stop < len(words)
            and words[own[0].stop] not in ("to", "that", "about")
            and _MAY_BE_SUBJECT.fullmatch(rest)
        ):
            with suppress(CoterieError):
                if re.search(r"(?i)\d|noon|minutes?|hours?", words[number - 1]):
                    return _read(words, [*range(own[0].start, number)], read)
    return _read(words, [*own[0]], read)
