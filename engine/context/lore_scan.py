"""Decides which entries of a lorebook fire, by SillyTavern's rules."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from engine.chat.cards import Lorebook, LoreEntry
from engine.chat.lore_rules import Logic, Rules, rules_of
from engine.chat.lorebooks import MOST_TIMED_MESSAGES, timer_key
from engine.language.scripts import UNSPACED

_SCAN_SECONDS = 0.5  # keys may be patterns from a stranger's card
_LETTER = regex.compile(rf"[^\W{UNSPACED}]")


@dataclass(frozen=True)
class Chat:
    """What a scan looks at."""

    messages: Sequence[str]
    """The latest, oldest first."""
    timers: Mapping[str, int] = field(default_factory=dict)
    length: int = 1
    """How many messages there have been."""
    fill: Callable[[str], str] = str
    """Fills in the macros of a key."""
    chance: random.Random = field(default_factory=random.Random)


class Fired(NamedTuple):
    """An entry with its rules."""

    entry: LoreEntry
    rules: Rules
    is_held: bool
    """True if it is sticky, and has not run out since it last fired."""


def _word_pattern(key: str, rules: Rules) -> str:
    """Return the pattern for a plain key. SillyTavern takes no plural, and finds a key of several words anywhere."""
    is_its_own = rules.selective_logic is not None or rules.match_whole_words is not None
    if rules.match_whole_words is False or (is_its_own and " " in key):
        return regex.escape(key)
    before, after = (bool(_LETTER.match(end)) for end in (key[0], key[-1]))
    ending = "(?:e?s)?" * (not is_its_own) + f"(?!{_LETTER.pattern})"
    return f"(?<!{_LETTER.pattern})" * before + regex.escape(key) + ending * after


def _mentions(text: str, folded: str, key: str, one: Fired, deadline: float) -> bool:
    """Return True if the text matches a lorebook key, which is either plain words or a regular expression."""
    key, flags = key.strip(), 0 if one.rules.case_sensitive else regex.IGNORECASE
    if written := regex.fullmatch(r"/(.+)/([a-z]*)", key):
        pattern, flags = written[1], sum(getattr(regex, flag.upper()) for flag in "ims" if flag in written[2])
    # Editors set this flag on plain words too, and SillyTavern on every entry.
    elif one.entry.use_regex and one.rules.selective_logic is None and regex.search(r"[\\|*+?\[(^$]", key):
        pattern = key
    else:
        is_in = bool(key) and key.casefold() in folded
        return is_in and bool(regex.search(_word_pattern(key, one.rules), text, flags))
    # A huge count is unrolled when the pattern is compiled, which no timeout covers.
    is_costly = len(pattern) > 500 or regex.search(r"\{\d{3}", pattern) or pattern.count("{") > 3
    if is_costly or (left := deadline - time.monotonic()) <= 0:
        return False
    try:
        return bool(regex.search(pattern, text, flags, timeout=min(left, _SCAN_SECONDS / 10), concurrent=True))
    except (regex.error, TimeoutError):
        return False


def _matches(one: Fired, found: Callable[[str], bool]) -> bool:
    if not any(map(found, one.entry.keys)):
        return False
    if not (one.entry.selective and one.entry.secondary_keys):
        return True
    hits = [*map(found, one.entry.secondary_keys)]
    by_logic = {Logic.NOT_ALL: not all(hits), Logic.NOT_ANY: not any(hits), Logic.AND_ALL: all(hits)}
    return by_logic.get(one.rules.selective_logic or Logic.AND_ANY, any(hits))


def _candidates(book: Lorebook, chat: Chat) -> list[Fired]:
    """Return the entries that are neither off, nor delayed, nor cooling down, the highest order first."""
    found = []
    for entry in sorted(book.entries, key=lambda entry: -entry.insertion_order):
        rules = rules_of(entry)
        age = chat.timers.get(timer_key(entry)) if rules.sticky or rules.cooldown else None
        is_held = age is not None and age < rules.sticky
        is_cooling = age is not None and not is_held and age < rules.sticky + rules.cooldown
        if (
            entry.enabled
            and entry.content.strip()
            and not is_cooling
            and chat.length >= min(rules.delay, MOST_TIMED_MESSAGES)
        ):
            found.append(Fired(entry, rules, is_held))
    return found


def _one_of_each_group(new: list[Fired], active: Sequence[Fired], chance: random.Random) -> list[Fired]:
    for group in sorted({group for one in new for group in one.rules.groups}):
        rivals = [one for one in new if group in one.rules.groups]
        kept = [one for one in rivals if one.is_held]
        if rivals and not kept and not any(group in one.rules.groups for one in active):
            weights = [one.rules.group_weight or 1e-9 for one in rivals]
            kept = [one for one in rivals if one.rules.group_override][:1] or chance.choices(rivals, weights)
        new = [one for one in new if group not in one.rules.groups or any(one is other for other in kept)]
    return new


def active_entries(book: Lorebook, chat: Chat) -> list[Fired]:
    """Return the entries that fire, the most important first."""
    waiting, active, lore = _candidates(book, chat), list[Fired](), ""
    deadline, texts = time.monotonic() + _SCAN_SECONDS, dict[int, tuple[str, str]]()

    def fires(one: Fired) -> bool:
        if one.is_held:
            return True
        if one.rules.exclude_recursion if lore else one.rules.delay_until_recursion:
            return False
        depth = max(book.scan_depth, 1) if one.rules.scan_depth is None else one.rules.scan_depth
        if depth not in texts:
            text = "\n".join([*chat.messages[max(len(chat.messages) - depth, 0) :], lore])
            texts[depth] = text, text.casefold()
        return one.entry.constant or _matches(
            one, lambda key: _mentions(*texts[depth], chat.fill(key) if "{{" in key else key, one, deadline)
        )

    def is_lucky(one: Fired) -> bool:
        return one.is_held or not one.rules.use_probability or chat.chance.random() * 100 < one.rules.probability

    while new := [one for one in waiting if fires(one)]:
        tried = {id(one) for one in new}
        waiting = [one for one in waiting if id(one) not in tried]
        active += (new := [*filter(is_lucky, _one_of_each_group(new, active, chat.chance))])
        more = [one.entry.content for one in new if not one.rules.prevent_recursion]
        if not (book.recursive_scanning and more) or time.monotonic() > deadline:
            break
        lore, texts = "\n".join([lore, *more]), {}
    # What the chat itself has brought up comes before what only other lore has, since the sort is stable.
    return sorted(active, key=lambda one: (not one.is_held, -one.entry.priority))
