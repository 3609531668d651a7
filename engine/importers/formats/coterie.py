"""Coterie's own JSON Lines: one object per line, with id, channel, author, time and text.

`coterie export` adds the rest of what it knows under the key "coterie".
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from config.errors import CoterieError, nearest
from engine.chat import terminal
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.chat.threads import Place
from engine.importers.export_files import ExportFile
from engine.importers.records import Chat, Format, Learned, ReadOptions, Record, Said, Skipped, Speaker
from engine.memory.layers.claims import State

EXTRAS = "coterie"
KINDS_BY_NAME = {
    "note": None, "fact": "fact", "relation": "relation", "summary": "conversation",
    "summary of a message": "message", "summary of a week": "week",
}  # fmt: skip
"""The kinds of memory besides messages that an export holds, by their names there."""
_FIELDS = ("id", "channel", "author", "time", "text")
_ALL_FIELDS = frozenset(_FIELDS)
_SHAPE = f"each line must be one JSON object with {', '.join(_FIELDS)}"
_SECONDS = re.compile(r"(?:([0-9]{9,10})|[0-9]{13})(?:\.[0-9]+)?")
_DATE = re.compile(r"[1-9][0-9]{3}-|[0-9]{8}T")
_decode = json.JSONDecoder(strict=False).raw_decode


class Where(BaseModel, frozen=True):
    """The thread that a line is from."""

    gateway: str
    server: str
    id: str
    private: bool = False
    parent: str | None = None
    partner: tuple[str, str] | None = None
    isolated: bool = False
    knowledge: str = ""


class ClaimDetails(BaseModel):
    """The parts of a fact or a relation. It names other lines by their ids."""

    subject: str
    since: float = Field(allow_inf_nan=False)
    predicate: str | None = None
    object: str | None = None
    quote: str = ""
    topic: str = ""
    state: State = "lasting"
    importance: int = Field(default=2, ge=0, le=9)
    stated_in: str | None = None
    ends_with: str | None = None
    replaces: list[str] = []


class Extras(BaseModel):
    """What an exported line holds besides the five fields."""

    where: Where
    kind: str = Field(pattern=f"^(message|{'|'.join(KINDS_BY_NAME)})$")
    account: tuple[str, str] | None = None
    role: Literal["person", "bot", "character"] = "person"
    reply_to: str | None = None
    roleplay: bool = False
    act: str | None = None
    sources: list[str] = []
    pinned: bool = False
    claim: ClaimDetails | None = None


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    with file.text() as lines:
        for number, raw in enumerate(lines, start=1):
            if not (raw := raw.strip().lstrip("\ufeff")):  # joined files each bring a byte-order mark
                continue
            try:
                yield _record(_fields(raw), options, number)
            except CoterieError as error:
                yield Skipped("damaged", f"line {number}: {str(error).rstrip('.')}")
                if file.head.startswith("["):  # one JSON array, whose every line would be listed
                    return


def _record(fields: dict[str, Any], options: ReadOptions, line: int) -> Record:
    id, channel, author = _label("id", fields["id"]), fields["channel"], fields["author"]
    if EXTRAS not in fields or not (isinstance(fields[EXTRAS], dict) and "where" in fields[EXTRAS]):
        # What is no text is refused before the cache, which cannot take a list.
        chat = _channel(channel if type(channel) is str else _label("channel", channel))
        speaker = _person(author if type(author) is str else _label("author", author))
        return Said(chat, speaker, id, _time(fields["time"], options), _text(fields["text"]), None, (), None, line)
    channel, time, text = _label("channel", channel), _time(fields["time"], options), _text(fields["text"])
    try:
        extras = Extras.model_validate(fields[EXTRAS])
    except ValidationError as error:
        raise CoterieError(f'"{EXTRAS}" has a wrong "{".".join(map(str, error.errors()[0]["loc"]))[:60]}"') from None
    platform, account = extras.account or ("", str(author))
    speaker = Speaker(account, str(author), platform, extras.role)
    chat = _exported_chat(extras.where, channel, extras.roleplay)
    said = Said(chat, speaker, id, time, text, extras.reply_to, act=extras.act, line=line)
    return said if extras.kind == "message" else Learned(said, fields[EXTRAS])


@lru_cache(10_000)
def _channel(name: str) -> Chat:
    place = terminal.channel(_label("channel", name))
    return Chat(place.platform_id, place.name, is_private=False, id_prefix=place.platform_id, place=place)


@lru_cache(10_000)
def _person(name: str) -> Speaker:
    name = _label("author", name)
    return Speaker(terminal.person(name).platform_id, name, terminal.TERMINAL)


@lru_cache(10_000)
def _exported_chat(where: Where, name: str, is_roleplay: bool) -> Chat:
    place = Place(where.gateway, where.server, where.id, name, where.private, where.parent)
    return Chat(
        f"{place.realm} {where.id} {where.knowledge} {is_roleplay}", name, where.private, where.id, place,
        is_roleplay, where.partner, where.isolated, where.knowledge,
    )  # fmt: skip


def _fields(raw: str) -> dict[str, Any]:
    try:
        fields, end = _decode(raw)
        if end < len(raw):
            raise json.JSONDecodeError("Extra data", raw, end)
    except json.JSONDecodeError as error:
        raise CoterieError(f"not valid JSON ({error.msg}, column {error.colno}); {_SHAPE}") from None
    except (ValueError, RecursionError):
        raise CoterieError(_SHAPE) from None
    if not isinstance(fields, dict):
        raise CoterieError(_SHAPE)
    if not fields.keys() >= _ALL_FIELDS:
        name = next(name for name in _FIELDS if name not in fields)
        match = nearest(name, fields.keys() - _FIELDS)
        raise CoterieError(f'"{name}" is missing' + (f' (there is "{match}"; rename it)' if match else ""))
    return fields


def _label(name: str, value: object) -> str:
    if type(value) not in (str, int) or not 0 < len(label := str(value).strip()) <= 255:
        raise CoterieError(f'"{name}" must be text of 1 to 255 characters, or a whole number')
    return label


def _text(value: object) -> str:
    if value is None:  # a picture or a sticker
        return ""
    if not isinstance(value, str):
        raise CoterieError('"text" must be text in quotes')
    if len(value) > MAX_MESSAGE_CHARACTERS:
        raise CoterieError(f'"text" is over {MAX_MESSAGE_CHARACTERS:,} characters')
    return value


def _time(value: object, options: ReadOptions) -> float:
    text = str(value).strip().upper()
    try:
        if _DATE.match(text):
            seconds = options.time(text.replace(" UTC", "Z"))
        # Only these lengths: any other number is a year, a spreadsheet's day or a date without its dashes.
        elif count := _SECONDS.fullmatch(text):
            seconds = float(text) / (1 if count[1] else 1000)
        else:
            raise ValueError
    except (ValueError, OverflowError, OSError):
        raise CoterieError(
            f'"time" is {json.dumps(value)[:40]}. Write it as "2026-03-04T18:30:00Z", or as seconds since 1970'
        ) from None
    if seconds > options.now + 86400:  # it would sort after every message that is sent until then
        raise CoterieError(f'"time" is {json.dumps(value)[:40]}, which is in the future')
    return seconds


def _recognises(file: ExportFile) -> bool:
    return {"channel", "author"} <= file.json_paths


FORMAT = Format("jsonl", "JSON Lines", _recognises, _read, is_strict=True)
