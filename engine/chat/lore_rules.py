"""SillyTavern's settings of a lorebook entry, and which parts of a card or a book Coterie does not honour."""

import re
from collections import Counter
from enum import IntEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from config.errors import counted
from engine.chat.cards import Card, Lorebook, LoreEntry


class Logic(IntEnum):
    """Which of an entry's secondary keys must be there, besides one of its keys."""

    AND_ANY = 0
    NOT_ALL = 1
    NOT_ANY = 2
    AND_ALL = 3


class Position(IntEnum):
    """Where an entry goes in the prompt."""

    BEFORE_CHARACTER = 0
    AFTER_CHARACTER = 1
    BEFORE_NOTE = 2
    AFTER_NOTE = 3
    AT_DEPTH = 4
    BEFORE_EXAMPLES = 5
    AFTER_EXAMPLES = 6


class Rules(BaseModel):
    """An entry's settings. Files spell their names in two ways, so they are matched without case and underscores."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", ""), coerce_numbers_to_str=True)

    selective_logic: Logic | None = None
    """None for an entry that SillyTavern has not written."""
    probability: float = Field(default=100, allow_inf_nan=False)
    use_probability: bool = True
    position: Position | None = None
    depth: int = Field(default=4, ge=0)
    group: str = ""
    group_override: bool = False
    group_weight: float = Field(default=100, ge=0, le=1e9)
    sticky: int = 0
    cooldown: int = 0
    delay: int = 0
    scan_depth: int | None = Field(default=None, ge=0)
    case_sensitive: bool = False
    match_whole_words: bool | None = None
    exclude_recursion: bool = False
    prevent_recursion: bool = False
    delay_until_recursion: int = 0

    @property
    def groups(self) -> set[str]:
        return {name.strip() for name in self.group.split(",")} - {""}


_POSITIONS = {"before_char": Position.BEFORE_CHARACTER, "after_char": Position.AFTER_CHARACTER}
_IGNORED = {
    "vectorized": "matching by meaning", "usegroupscoring": "group scoring", "automationid": "automation",
    "role": "a role of its own", "outletname": "outlets", "triggers": "triggers", "ignorebudget": "ignoring the budget",
}  # fmt: skip
_HARMLESS_EXTENSIONS = "talkativeness", "fav", "world", "depth_prompt", "chub"


def _written(entry: LoreEntry) -> dict[str, Any]:
    """Return an entry's further fields. A World Info file has them beside its keys, and a card under `extensions`."""
    fields = [*(entry.model_extra or {}).items(), *entry.extensions.items()]
    found = {name.replace("_", "").lower(): value for name, value in fields if value not in (None, "")}
    if isinstance(position := found.get("position"), str):
        found["position"] = _POSITIONS.get(position, position)
    if found.keys() & {"id", "uid", "displayindex"}:  # older versions of SillyTavern wrote no logic
        found.setdefault("selectivelogic", Logic.AND_ANY)
    return found | ({"casesensitive": True} if entry.case_sensitive else {})


def _parsed(entry: LoreEntry) -> tuple[Rules, set[str]]:
    """Return an entry's rules, and the names of those whose values mean nothing and are left at their defaults."""
    try:
        return Rules.model_validate(written := _written(entry)), set()
    except ValidationError as error:
        wrong = {str(fault["loc"][0]) for fault in error.errors()}
        return Rules.model_validate({name: written[name] for name in written.keys() - wrong}), wrong


def rules_of(entry: LoreEntry) -> Rules:
    """Return an entry's rules."""
    return _parsed(entry)[0]


def unhonoured_in_book(book: Lorebook, *, is_local: bool) -> list[str]:
    """Name what a book's entries ask for in vain, each with how many do. `is_local` is about the model."""
    found = Counter[str]()
    for entry in (entry for entry in book.entries if entry.enabled):
        (rules, wrong), written = _parsed(entry), _written(entry)
        found.update(name for key, name in _IGNORED.items() if written.get(key))
        found.update(f"an unknown value of {name}" for name in sorted(wrong))
        own = written.get("characterfilter")
        found["character filters"] += isinstance(own, dict) and bool(own.get("names") or own.get("tags"))
        found["matching in the card's own text"] += any(
            written[key] for key in written if re.match("match(?!whole)", key)
        )
        found["decorators"] += entry.content.startswith("@@")
        is_early = rules.position not in (None, Position.BEFORE_NOTE, Position.AFTER_NOTE, Position.AT_DEPTH)
        found["a place before the chat, which would slow a local model"] += is_local and is_early and not entry.constant
    return [f"{name} ({counted(count, 'entry')})" for name, count in found.items() if count]


def unhonoured_in_card(card: Card, *, is_local: bool) -> list[str]:
    """Name what a card has that Coterie keeps for an export, but does not use."""
    found = [
        f"the extension {name[:40]}"
        for name, value in card.extensions.items()
        if value and name not in _HARMLESS_EXTENSIONS
    ]
    found += ["further greetings"] * bool(card.alternate_greetings or card.group_only_greetings)
    found += ["assets"] * (len(assets) > 1 if isinstance(assets := (card.model_extra or {}).get("assets"), list) else 0)
    found += ["its linked World Info file, which you can import"] * bool(
        card.extensions.get("world") and not card.character_book
    )
    return found + (unhonoured_in_book(card.character_book, is_local=is_local) if card.character_book else [])
