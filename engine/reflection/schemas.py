"""Defines the JSON formats of the model's answers.

Each schema requires every field, but parsing accepts a looser answer from a server that does not enforce it. The
classes have comments instead of docstrings, because pydantic would send a docstring to the model in the schema.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, WithJsonSchema

Verdict = Literal["no longer", "confirmed", "unaffected"]


def _all_required(schema: dict[str, Any]) -> None:
    schema["required"] = list(schema["properties"])
    schema["additionalProperties"] = False
    for field in schema["properties"].values():
        field.pop("default", None)


def text_of(characters: int) -> dict[str, Any]:
    """Return the schema of a string of at most that length."""
    return {"type": "string", "maxLength": characters}


def list_of(item: dict[str, Any], most: int, least: int = 0) -> dict[str, Any]:
    """Return the schema of a list of such items."""
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


class _Shape(BaseModel):
    model_config = ConfigDict(json_schema_extra=_all_required)


# A summary of a conversation, of other summaries, or of part of a document.
class Summary(_Shape):  # noqa: D101
    summary: Annotated[str, WithJsonSchema(text_of(500))]


_Phrase = Annotated[str, WithJsonSchema(text_of(160))]


# How a problem was solved.
class Lesson(_Shape):  # noqa: D101
    problem: _Phrase
    approach: _Phrase
    outcome: _Phrase
    rule: _Phrase = ""


# Words that would show that a later message is about a goal.
class Cues(_Shape):  # noqa: D101
    words: Annotated[list[str], WithJsonSchema(list_of(text_of(24), 10))]


# What a later fact tells of an earlier one.
class Comparison(_Shape):  # noqa: D101
    fact: Verdict


# What a message tells of one of its author's goals.
class Step(_Shape):  # noqa: D101
    step: Literal["none", "advanced", "reached", "given up"]


# Which of some numbered facts is meant. 0 is none of them.
class Choice(_Shape):  # noqa: D101
    number: int


# An agent's sense of self, and a goal of its own.
class Growth(_Shape):  # noqa: D101
    # Left to begin as it likes, a small model often goes on in the third person of the notes.
    self: Annotated[str, WithJsonSchema(text_of(360) | {"pattern": "^I (have|find|keep|care) .*$"})]
    objective: _Phrase = ""
