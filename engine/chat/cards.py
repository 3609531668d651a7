"""Character cards, versions 1 to 3, as data. Unknown fields are kept, so that an export loses nothing."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError, model_validator

from config.errors import CoterieError
from config.text import storable

MAX_PERSONA_CHARACTERS = 32_000
_OLD_NAMES = {
    "char_name": "name",
    "char_persona": "description",
    "world_scenario": "scenario",
    "char_greeting": "first_mes",
    "example_dialogue": "mes_example",
}
_WORLD_INFO_NAMES = {"key": "keys", "keysecondary": "secondary_keys", "order": "insertion_order"}
"""Maps the field names in SillyTavern's own lorebook files to those of a card."""
_BLANKS = "", "null", "undefined", "nan", "n/a"
"""The values that card editors write for a number, a boolean or a list that was left empty."""
_LISTED_WORD = re.compile(r"\s*(/.+?/[a-z]*(?=\s*(?:,|$))|[^,，、\n]+)")
"""One word of a comma-separated list. A key that is a /pattern/ may hold commas."""


def _as_list(value: Any) -> Any:
    """Accept a single item, or an object keyed by position, where a list belongs."""
    if isinstance(value, dict) and all(key.isdecimal() for key in value):
        value = list(value.values())
    return [item for item in value if item is not None] if isinstance(value, list) else [value]


def _as_words(value: Any) -> Any:
    """Accept "a, b" where a list of tags or keys belongs."""
    if isinstance(value, str):
        return [word.strip() for word in _LISTED_WORD.findall(value) if word.strip()]
    return _as_list(value)


def _as_text(value: Any) -> Any:
    """Accept a list of lines where a text belongs, and take out NULs."""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    return storable(value) if isinstance(value, str) else value


def _as_whole_number(value: Any) -> Any:
    """Accept 2.5 or "2.5" where a whole number belongs."""
    try:
        return round(float(value))
    except (TypeError, ValueError, OverflowError):
        return value


Number = Annotated[float, PlainSerializer(lambda value: int(value) if float(value).is_integer() else value)]
WholeNumber = Annotated[int, BeforeValidator(_as_whole_number)]
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Words = Annotated[list[str], BeforeValidator(_as_words)]


class _Lenient(BaseModel):
    """The base of a card's parts. Card editors check no types, so a field is accepted in any unambiguous form."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, fields: Any) -> Any:
        if type(fields) is not dict:
            return fields
        return {key: value for key, value in fields.items() if not cls._is_blank(key, value)}

    @classmethod
    def _is_blank(cls, key: str, value: Any) -> bool:
        if value is None or key not in cls.model_fields:
            return value is None
        kind = cls.model_fields[key].annotation
        if isinstance(value, str | float):
            return kind not in (str, str | None) and str(value).strip().lower() in _BLANKS
        return value in ([], {}) or (value is False and kind is not bool)


class LoreEntry(_Lenient):
    """One lorebook entry: a text, and the keywords that bring it into the prompt."""

    keys: Words = []
    secondary_keys: Words = []
    content: Text = ""
    enabled: bool = True
    constant: bool = False
    selective: bool = False
    case_sensitive: bool = False
    use_regex: bool = False
    insertion_order: Number = 0
    priority: Number = 0
    extensions: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _accept_world_info_names(cls, fields: Any) -> Any:
        if type(fields) is not dict:
            return fields
        renamed = {new: fields[old] for old, new in _WORLD_INFO_NAMES.items() if old in fields}
        return renamed | ({"enabled": False} if fields.get("disable") in (True, "true") else {}) | fields


class Lorebook(_Lenient):
    """A card's background entries, and the settings for matching them."""

    entries: Annotated[list[LoreEntry], BeforeValidator(_as_list)] = []
    scan_depth: WholeNumber = 2
    token_budget: WholeNumber = 500
    recursive_scanning: bool = False
    extensions: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_entries(cls, fields: Any) -> Any:
        return {"entries": fields} if isinstance(fields, list) else fields


class Card(_Lenient):
    """A character card, with the field names of the card specification."""

    name: str = ""
    description: Text = ""
    personality: Text = ""
    scenario: Text = ""
    first_mes: Text = ""
    mes_example: Text = ""
    creator_notes: Text = ""
    system_prompt: Text = ""
    post_history_instructions: Text = ""
    alternate_greetings: Texts = []
    group_only_greetings: Texts = []
    tags: Words = []
    creator: Text = ""
    character_version: str = ""
    extensions: dict[str, Any] = {}
    nickname: str | None = None
    character_book: Lorebook | None = None

    def whole(self) -> str:
        """Return the card as JSON, including unknown fields."""
        return self.model_dump_json(exclude_none=True)

    @property
    def persona(self) -> str:
        """The agent's persona, assembled from the card's system prompt, description, personality and scenario."""
        description = self.description.strip()
        lines = [
            self.system_prompt.replace("{{original}}", "").strip(),
            "" if description.startswith("You are") else "You are {{char}}.",
            description,
            self.personality.strip() and f"Personality: {self.personality.strip()}",
            self.scenario.strip() and f"Scenario: {self.scenario.strip()}",
        ]
        return "\n".join(filter(None, lines))

    @property
    def talkativeness(self) -> float:
        """The talkativeness from SillyTavern's extension, which stores it as text. It is 0.5 if missing or invalid."""
        try:
            value = float(self.extensions["talkativeness"])
        except (KeyError, TypeError, ValueError):
            return 0.5
        return value if 0 <= value <= 1 else 0.5


def parse_json(text: str, what: str) -> Any:
    """Parse the JSON of a card or a lorebook, or raise `CoterieError` saying what is wrong with it."""
    if not (text := re.sub(r"\A```\w*\n|\n```\Z", "", text.strip())):  # as copied from a chat
        raise CoterieError("That file is empty.")
    try:
        # Written out and read again, to be rid of the lone surrogates that JSON escapes can hold.
        return json.loads(storable(json.dumps(json.loads(text, strict=False), ensure_ascii=False)))
    except json.JSONDecodeError as error:
        raise CoterieError(f"That {what} is not valid JSON (line {error.lineno}: {error.msg}).") from None
    except (ValueError, RecursionError):
        raise CoterieError(f"That {what} is not valid JSON.") from None


def parse_card(text: str) -> Card:
    """Parse the JSON of a card of any version, or raise `CoterieError` saying what is wrong with it."""
    root = parse_json(text, "card")
    fields = root["data"] if isinstance(root, dict) and isinstance(root.get("data"), dict) else root
    if isinstance(fields, dict):
        fields = {new: fields[old] for old, new in _OLD_NAMES.items() if old in fields} | fields
    if not isinstance(fields, dict) or fields.keys().isdisjoint({"description", "personality", "first_mes"}):
        raise CoterieError("That is JSON, but not a character card: it has no description, personality or first_mes.")
    try:
        card = Card.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise CoterieError(f"That card's {field} is wrong: {fault['msg'].replace('Input', 'it')}.") from None
    lore = [entry.content for entry in card.character_book.entries] if card.character_book else []
    texts = card.persona, card.first_mes, card.mes_example, card.post_history_instructions
    if max(map(len, (*texts, *card.alternate_greetings, *lore))) > MAX_PERSONA_CHARACTERS:
        raise CoterieError(f"One of that card's texts is over {MAX_PERSONA_CHARACTERS:,} characters.")
    return card


def card_of(original: Card | None, name: str, persona: str, greeting: str, talkativeness: float) -> Card:
    """Return a card for exporting an agent: its original card, if any, updated with its current values."""
    card = original or Card()
    changes: dict[str, Any] = {"name": name, "first_mes": greeting}
    if persona != card.persona:
        changes |= {"description": persona, "personality": "", "scenario": "", "system_prompt": ""}
    if talkativeness != card.talkativeness:
        changes["extensions"] = card.extensions | {"talkativeness": str(talkativeness)}
    return card.model_copy(update=changes)


def card_json(card: Card, version: int = 3) -> str:
    """Return the card as the text of a JSON file in that version of the specification."""
    wrapped = {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0", "data": json.loads(card.whole())}
    return json.dumps(wrapped, ensure_ascii=False, indent=2)
