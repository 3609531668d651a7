"""Defines the JSON formats of the model's answers.

Each schema requires every field, but parsing accepts a looser answer from a server that does not enforce it. The
classes have comments instead of docstrings, because pydantic would send a docstring to the model in the schema.
"""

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


# What the digest job extracts from a conversation.
class Notes(_Shape):  # noqa: D101
    facts: Annotated[list[str], WithJsonSchema(_list(_text(160), 8))]
    relations: Annotated[list[list[str]], WithJsonSchema(_list(_list(_text(40), 3, 3), 4))] = Field(default=[])
    summary: Annotated[str, WithJsonSchema(_text(400))] = ""


# A summary of other summaries, or of part of a document.
class Summary(_Shape):  # noqa: D101
    summary: Annotated[str, WithJsonSchema(_text(500))]


_Phrase = Annotated[str, WithJsonSchema(_text(160))]


# How a problem was solved.
class Lesson(_Shape):  # noqa: D101
    problem: _Phrase
    approach: _Phrase
    outcome: _Phrase
    rule: _Phrase = ""


# Words that would show that a later message is about a goal.
class Cues(_Shape):  # noqa: D101
    words: Annotated[list[str], WithJsonSchema(_list(_text(24), 10))]


# An agent's sense of self, and a goal of its own.
class Growth(_Shape):  # noqa: D101
    # Left to begin as it likes, a small model often goes on in the third person of the notes.
    self: Annotated[str, WithJsonSchema(_text(360) | {"pattern": "^I (have|find|keep|care) .*$"})]
    objective: _Phrase = ""
