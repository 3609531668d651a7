"""What a model may answer when it reads messages: the JSON schemas, and parsing that loses only what is broken."""

from functools import cache
from typing import Any, ClassVar, Literal, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic_core import PydanticUseDefault

from engine.memory.layers.claims import IMPORTANCE
from engine.reflection.schemas import list_of, text_of

Act = Literal["statement", "question", "wonder", "praise", "correction", "problem", "solved"]
"""What a message does in its conversation."""
TOPICS = tuple(topic for topic in IMPORTANCE if topic != "other")
"""Those that a model may choose. Offered "other", a small one files every passing remark under it."""

_MOST_NOTES = 3
_MOST_READ_NOTES = 12
_MOST_TEXT_CHARACTERS = 300


class Note(BaseModel):
    """One thing that a message tells, as the model has put it."""

    model_config = ConfigDict(str_strip_whitespace=True)

    text: str = Field(min_length=1, max_length=_MOST_TEXT_CHARACTERS)
    topic: str = Field(default="other", alias="field")
    about: str = Field(default="", max_length=100)
    """Whom it is about. Empty for the speaker."""
    when: str | None = None
    link: list[str] | None = None
    quote: str | None = None

    @field_validator("topic", "about", "when", "link", mode="wrap")
    @classmethod
    def _or_default(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """Lose only the detail if the model has written it in the wrong form."""
        try:
            return validate(value)
        except ValidationError:
            raise PydanticUseDefault from None

    @field_validator("topic")
    @classmethod
    def _known_topic(cls, topic: str) -> str:
        return topic if topic in IMPORTANCE else "other"


class Reading(BaseModel):
    """What a model has made of one message."""

    act: Act = "statement"
    notes: list[Note] = []
    unusable: int = 0
    """How many more notes it wrote that were not in the form asked for."""


def _object(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _note_fields(text_key: str) -> dict[str, Any]:
    # The topic comes first, so that the model looks for what a profile holds and not for the message's first clause.
    return {"field": {"enum": list(TOPICS)}, text_key: text_of(160), "about": text_of(50)}


def _message_fields(note: dict[str, Any], most: int) -> dict[str, Any]:
    # The kind comes last: a small model that has called a message a question finds no fact in it.
    return {"profile": list_of(note, most), "kind": {"enum": list(get_args(Act))}}


# The fields are loose and the schemas strict: a server may not enforce one, and a bad note must not cost the rest.
class OneMessage(BaseModel):  # noqa: D101
    text_key: ClassVar[str] = "text"
    # Most of the notes that a small model is less sure of than this are invented, or about jokes and passing things.
    least_certainty: ClassVar[float] = 0.7
    profile: list[JsonValue]
    kind: JsonValue = None

    @classmethod
    def model_json_schema(cls, *arguments: Any, **options: Any) -> dict[str, Any]:
        return _object(_message_fields(_object(_note_fields(cls.text_key), {"when": text_of(30)}), _MOST_NOTES))

    def reading(self) -> Reading:
        """Return the notes that can be used, and a count of the others."""
        notes = []
        for note in (note for note in self.profile[:_MOST_READ_NOTES] if isinstance(note, dict)):
            try:
                notes.append(Note.model_validate({"text": note.get(self.text_key)} | note))
            except ValidationError:
                continue
        act = self.kind if self.kind in get_args(Act) else "statement"
        return Reading.model_validate({"act": act, "notes": notes, "unusable": len(self.profile) - len(notes)})


@cache
def one_message_in(language: str) -> type[OneMessage]:
    """Return the form of an answer in which a note's text has the name of its language as its key.

    A small model that is told the language anywhere else drifts into that of the nearest example.
    """

    class InLanguage(OneMessage):
        text_key = language or OneMessage.text_key

    return InLanguage


class _NumberedMessage(OneMessage):
    line: int
    profile: list[JsonValue] = []


class ManyMessages(BaseModel):  # noqa: D101
    messages: list[JsonValue]

    @classmethod
    def model_json_schema(cls, *arguments: Any, **options: Any) -> dict[str, Any]:
        optional = {"when": text_of(30), "link": list_of(text_of(40), 3, 3)}
        note = _object({"quote": text_of(200)} | _note_fields("text"), optional)
        message = _object({"line": {"type": "integer"}} | _message_fields(note, _MOST_READ_NOTES))
        return _object({"messages": list_of(message, 40)})

    def readings(self, lines: int) -> list[Reading]:
        """Return a reading for each of that many lines. An entry that fits no line is counted against the last."""
        found = [Reading() for _ in range(lines)]
        for entry in self.messages:
            try:
                message = _NumberedMessage.model_validate(entry)
            except ValidationError:
                message = _NumberedMessage(line=0)
            if 1 <= message.line <= lines:
                new, old = message.reading(), found[message.line - 1]
                found[message.line - 1] = Reading(
                    act=new.act, notes=old.notes + new.notes, unusable=old.unusable + new.unusable
                )
            else:
                found[-1].unusable += 1
        return found
