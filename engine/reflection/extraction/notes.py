"""What a model may answer when it reads messages: the JSON schemas, and parsing that loses only what is broken."""

from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, JsonValue, ValidationError, field_validator

from engine.memory.layers.claims import IMPORTANCE
from engine.reflection.schemas import list_of, text_of

Act = Literal["news", "chat", "question", "wonder", "joke", "wish", "praise", "correction", "problem", "solved"]
"""What a message does in its conversation."""
TOPICS = (*IMPORTANCE, "mood")
"""What a note may be about. A mood is not kept, but with no name for it, a model files it under health."""

_MOST_NOTES = 3
_MOST_TEXT_CHARACTERS = 300


class Note(BaseModel):
    """One thing that a message tells, as the model has put it."""

    about: str = Field(default="me", max_length=100)
    text: str = Field(min_length=1, max_length=_MOST_TEXT_CHARACTERS)
    topic: str = "other"
    when: str | None = None
    link: list[str] | None = None
    quote: str | None = None

    @field_validator("topic")
    @classmethod
    def _known_topic(cls, topic: str) -> str:
        return topic if topic in TOPICS else "other"


class Reading(BaseModel):
    """What a model has made of one message."""

    act: Act
    notes: list[Note] = []
    unusable: int = 0
    """How many more notes it wrote that were not in the form asked for."""


def _object(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _message_fields(*, is_capable: bool) -> dict[str, Any]:
    # The quote comes first, so that the model has the message's words before it when it writes the rest.
    note = _object(
        {"quote": text_of(160), "topic": {"enum": list(TOPICS)}, "about": text_of(40), "text": text_of(160)},
        {"when": text_of(30)} | ({"link": list_of(text_of(40), 3, 3)} if is_capable else {}),
    )
    return {"kind": {"enum": list(get_args(Act))}, "facts": list_of(note, _MOST_NOTES * (3 if is_capable else 1))}


# The fields are loose and the schemas strict: a server may not enforce one, and a bad note must not cost the rest.
class OneMessage(BaseModel):  # noqa: D101
    kind: JsonValue = None
    facts: list[JsonValue]

    @classmethod
    def model_json_schema(cls, *arguments: Any, **options: Any) -> dict[str, Any]:
        return _object(_message_fields(is_capable=False))

    def reading(self) -> Reading:
        """Return the notes that can be used, and a count of the others."""
        notes = []
        for note in self.facts[: _MOST_NOTES * 4]:
            try:
                notes.append(Note.model_validate(note))
            except ValidationError:
                continue
        act = self.kind if self.kind in get_args(Act) else "news"
        return Reading.model_validate({"act": act, "notes": notes, "unusable": len(self.facts) - len(notes)})


class NumberedMessage(OneMessage):  # noqa: D101
    line: int
    facts: list[JsonValue] = []


class ManyMessages(BaseModel):  # noqa: D101
    messages: list[JsonValue]

    @classmethod
    def model_json_schema(cls, *arguments: Any, **options: Any) -> dict[str, Any]:
        message = _object({"line": {"type": "integer"}} | _message_fields(is_capable=True))
        return _object({"messages": list_of(message, 40)})

    def readings(self, lines: int) -> list[Reading]:
        """Return a reading for each of that many lines. An entry that fits no line is counted against the last."""
        found = [Reading(act="chat") for _ in range(lines)]
        for entry in self.messages:
            try:
                message = NumberedMessage.model_validate(entry)
            except ValidationError:
                message = NumberedMessage(line=0)
            if 1 <= message.line <= lines:
                new, old = message.reading(), found[message.line - 1]
                found[message.line - 1] = Reading(
                    act=new.act, notes=old.notes + new.notes, unusable=old.unusable + new.unusable
                )
            else:
                found[-1].unusable += 1
        return found
