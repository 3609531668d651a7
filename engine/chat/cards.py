"""Character cards, versions 1 to 3, as data. Unknown fields are kept, so that an export loses nothing."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, ValidationError, model_validator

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


Number = Annotated[float, PlainSerializer(lambda value: int(value) if float(value).is_integer() else value)]


class _Lenient(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, fields: Any) -> Any:
        return {key: value for key, value in fields.items() if value is not None} if type(fields) is dict else fields


class LoreEntry(_Lenient):
    keys: list[str] = []
    secondary_keys: list[str] = []
    content: str = ""
    enabled: bool = True
    constant: bool = False
    selective: bool = False
    case_sensitive: bool = False
    use_regex: bool = False
    insertion_order: Number = 0
    priority: Number = 0
    extensions: dict[str, Any] = {}


class Lorebook(_Lenient):
    entries: list[LoreEntry] = []
    scan_depth: int = 2
    token_budget: int = 500
    recursive_scanning: bool = False
    extensions: dict[str, Any] = {}


class Card(_Lenient):
    name: str = ""
    description: str = ""
    personality: str = ""
    scenario: str = ""
    first_mes: str = ""
    mes_example: str = ""
    creator_notes: str = ""
    system_prompt: str = ""
    post_history_instructions: str = ""
    alternate_greetings: list[str] = []
    group_only_greetings: list[str] = []
    tags: list[str] = []
    creator: str = ""
    character_version: str = ""
    extensions: dict[str, Any] = {}
    nickname: str | None = None
    character_book: Lorebook | None = None

    def whole(self) -> str:
        return self.model_dump_json(exclude_none=True)

    @property
    def persona(self) -> str:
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
        """SillyTavern's extension, which it writes as text."""
        try:
            value = float(self.extensions["talkativeness"])
        except (KeyError, TypeError, ValueError):
            return 0.5
        return value if 0 <= value <= 1 else 0.5


def parse_card(text: str) -> Card:
    if not (text := re.sub(r"\A```\w*\n|\n```\Z", "", text.strip())):  # as copied from a chat
        raise CoterieError("That file is empty.")
    try:
        # Written out and read again, to be rid of the lone surrogates that JSON escapes can hold.
        root = json.loads(storable(json.dumps(json.loads(text, strict=False), ensure_ascii=False)))
    except json.JSONDecodeError as error:
        raise CoterieError(f"That card is not valid JSON (line {error.lineno}: {error.msg}).") from None
    except (ValueError, RecursionError):
        raise CoterieError("That card is not valid JSON.") from None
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
    """An agent as a card: the one that it came from, with what has been changed since."""
    card = original or Card()
    changes: dict[str, Any] = {"name": name, "first_mes": greeting}
    if persona != card.persona:
        changes |= {"description": persona, "personality": "", "scenario": "", "system_prompt": ""}
    if talkativeness != card.talkativeness:
        changes["extensions"] = card.extensions | {"talkativeness": str(talkativeness)}
    return card.model_copy(update=changes)


def card_json(card: Card, version: int = 3) -> str:
    wrapped = {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0", "data": json.loads(card.whole())}
    return json.dumps(wrapped, ensure_ascii=False, indent=2)
