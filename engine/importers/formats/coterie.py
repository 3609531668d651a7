"""Parsing chat history in JSON Lines: one object per line, with id, channel, author, time and text."""

import json
import re
from collections.abc import Callable
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

from config.errors import CoterieError, nearest
from config.text import decode, storable
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.chat.people import Author
from engine.chat.threads import Place
from engine.importers.store import ImportedMessage

MAX_FILE_BYTES = 500_000_000
_FIELDS = ("id", "channel", "author", "time", "text")
_MAX_ERRORS_SHOWN = 10


def read_history(
    path: Path, zone: tzinfo, now: float, place: Callable[[str], Place], author: Callable[[str], Author]
) -> list[ImportedMessage]:
    """Return all the messages of a file, or raise an error that names its bad lines."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CoterieError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Split it and import the parts.")
    lines: dict[tuple[str, str], tuple[int, ImportedMessage]] = {}
    errors = []
    # Not splitlines(): JSON strings may hold U+2028 and the like.
    for number, raw in enumerate(decode(path.read_bytes(), str(path)).split("\n"), start=1):
        if not (raw := raw.strip().lstrip("\ufeff")):  # joined files each bring a byte-order mark
            continue
        try:
            fields = _fields(raw)
            line = ImportedMessage(
                _label(fields, "id"), place(_label(fields, "channel")), author(_label(fields, "author")),
                _time(fields["time"], zone, now), _text(fields["text"]),
            )  # fmt: skip
            first_number, first = lines.setdefault((line.place.platform_id, line.id), (number, line))
            if (first.author, first.time, first.text) != (line.author, line.time, line.text):
                raise CoterieError(f"line {first_number} has the same id in this channel, and another message")
        except CoterieError as error:
            errors.append(f"{path}, line {number}: {str(error).rstrip('.')}.")
            if len(errors) == _MAX_ERRORS_SHOWN or (len(errors) == 1 and not lines and raw[0] == "["):
                break
    if errors:
        raise CoterieError("\n".join([*errors, "Nothing was imported."]))
    return [line for _, line in lines.values()]


def _fields(raw: str) -> dict[str, Any]:
    shape = f"each line must be one JSON object with {', '.join(_FIELDS)}"
    try:
        fields = json.loads(raw, strict=False)
    except json.JSONDecodeError as error:
        raise CoterieError(f"not valid JSON ({error.msg}, column {error.colno}); {shape}") from None
    except (ValueError, RecursionError):
        raise CoterieError(shape) from None
    if not isinstance(fields, dict):
        raise CoterieError(shape)
    for name in _FIELDS:
        if name not in fields:
            match = nearest(name, fields.keys() - _FIELDS)
            raise CoterieError(f'"{name}" is missing' + (f' (there is "{match}"; rename it)' if match else ""))
    return fields


def _label(fields: dict[str, Any], name: str) -> str:
    value = fields[name]
    if type(value) not in (str, int) or not 0 < len(label := storable(str(value)).strip()) <= 255:
        raise CoterieError(f'"{name}" must be text of 1 to 255 characters, or a whole number')
    return label


def _text(value: object) -> str:
    if value is None:  # a picture or a sticker
        return ""
    if not isinstance(value, str):
        raise CoterieError('"text" must be text in quotes')
    if len(value) > MAX_MESSAGE_CHARACTERS:
        raise CoterieError(f'"text" is over {MAX_MESSAGE_CHARACTERS:,} characters')
    return storable(value)


def _time(value: object, zone: tzinfo, now: float) -> float:
    text = str(value).strip().upper()
    try:
        # Only these lengths: any other number is a year, a spreadsheet's day or a date without its dashes.
        if count := re.fullmatch(r"(?:([0-9]{9,10})|[0-9]{13})(?:\.[0-9]+)?", text):
            seconds = float(text) / (1 if count[1] else 1000)
        elif re.match(r"[1-9][0-9]{3}-|[0-9]{8}T", text):
            moment = datetime.fromisoformat(text.replace(" UTC", "Z"))
            seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        else:
            raise ValueError
    except (ValueError, OverflowError, OSError):
        raise CoterieError(
            f'"time" is {json.dumps(value)[:40]}. Write it as "2026-03-04T18:30:00Z", or as seconds since 1970'
        ) from None
    if seconds > now + 86400:  # it would sort after every message that is sent until then
        raise CoterieError(f'"time" is {json.dumps(value)[:40]}, which is in the future')
    return seconds
