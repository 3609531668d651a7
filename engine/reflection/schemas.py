"""The forms in which the model answers. It is held to each in full, but a server's looser answer is accepted."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema


def _all_required(schema: dict[str, Any]) -> None:
    schema["required"] = list(schema["properties"])
    schema["additionalProperties"] = False
    for field in schema["properties"].values():
        field.pop("default", None)


def _text(characters: int) -> dict[str, Any]:
    return {"type": "string", "maxLength": characters}


def _list(item: dict[str, Any], most: int, least: int = 0) -> dict[str, Any]:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


class _Shape(BaseModel):
    model_config = ConfigDict(json_schema_extra=_all_required)


class Notes(_Shape):
    facts: Annotated[list[str], WithJsonSchema(_list(_text(160), 8))]
    relations: Annotated[list[list[str]], WithJsonSchema(_list(_list(_text(40), 3, 3), 4))] = Field(default=[])
    summary: Annotated[str, WithJsonSchema(_text(400))] = ""


class Summary(_Shape):
    summary: Annotated[str, WithJsonSchema(_text(500))]


_Phrase = Annotated[str, WithJsonSchema(_text(160))]


class Lesson(_Shape):
    problem: _Phrase
    approach: _Phrase
    outcome: _Phrase
    rule: _Phrase = ""


class Cues(_Shape):
    words: Annotated[list[str], WithJsonSchema(_list(_text(24), 10))]


class Growth(_Shape):
    # Left to begin as it likes, a small model often goes on in the third person of the notes.
    self: Annotated[str, WithJsonSchema(_text(360) | {"pattern": "^I (have|find|keep|care) .*$"})]
    objective: _Phrase = ""
