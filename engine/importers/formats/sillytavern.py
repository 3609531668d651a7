"""SillyTavern's JSON Lines of a single or a group chat: a header, then one message a line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from dateutil import parser

from engine.importers.export_files import ExportFile
from engine.importers.records import NOTICE, Chat, ContentIds, Format, ReadOptions, Record, Said, Speaker, each

_WITH_AT = re.compile(r"(\d{4})-(\d\d?)-(\d\d?) ?@(\d\d?)h ?(\d\d?)m ?(\d\d?)s")
_SYSTEM_NAMES = ("SillyTavern System", "System")


def _written(date: Any) -> datetime | None:
    """Return a date in any form that SillyTavern has ever written, or None if there is none."""
    if not date:
        return None
    if str(date).isdecimal():
        return datetime.fromtimestamp(int(date) / 1000, UTC)
    if found := _WITH_AT.match(date):
        return datetime.strptime(" ".join(found.groups()), "%Y %m %d %H %M %S")  # noqa: DTZ007 - it is local time
    return parser.parse(date)


def _chosen_text(message: dict[str, Any]) -> str:
    """Return the swipe that was chosen, with any later edit of it."""
    text = message["mes"] or (message.get("swipes") or [""])[message.get("swipe_id") or 0]
    return str(text["message"] if isinstance(text, dict) else text)


def _speaker(message: dict[str, Any]) -> Speaker | None:
    """Return who says a message, or None for the program's own notices and the player's comments."""
    name, kind = message["name"], (message.get("extra") or {}).get("type")
    if kind == "narrator":
        return Speaker("narrator", "Narrator", role="bot")
    # `is_system` alone means that a message of the story has been hidden from the prompt.
    if kind == "comment" or (message.get("is_system") and (kind or name in _SYSTEM_NAMES)):
        return None
    return Speaker(name, name, role="owner" if message.get("is_user") else "character")


def _times(file: ExportFile, options: ReadOptions) -> list[float]:
    """Return a time for each line, in the story's order. A swipe or a greeting can be dated after what follows it."""
    times: list[float] = []
    with file.text() as lines:
        for line in lines:
            written = None
            with suppress(TypeError, ValueError, AttributeError, OverflowError, RecursionError):  # reading reports it
                message = _parsed(line)
                written = _written(message.get("send_date") or message.get("create_date"))
            times.append(options.time(written.isoformat()) if written else times[-1] + 0.001 if times else options.now)
    return [*accumulate(reversed(times), lambda later, own: min(own, later - 0.001))][::-1]


def _parsed(line: str) -> Any:
    return json.loads(line.lstrip("\ufeff"), strict=False)


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    chat, ids = Chat(str(file.path), file.path.stem, is_roleplay=True), ContentIds()

    def convert(timed: tuple[str, float]) -> Iterator[Record]:
        line, time = timed
        if not line.strip():
            return
        message = _parsed(line)
        written = _written(message.get("send_date") or message.get("create_date"))
        if "mes" not in message and message.keys() & {"user_name", "chat_metadata"}:
            return
        if speaker := _speaker(message):
            text = _chosen_text(message)
            extra = message.get("extra") or {}
            files = [*(extra.get("media") or ()), *(extra.get("files") or ()), extra.get("image"), extra.get("file")]
            yield Said(chat, speaker, ids.next(written, text), time, text, files=("",) * sum(map(bool, files)))
        else:
            yield NOTICE

    times = _times(file, options)
    with file.text() as lines:
        yield from each(zip(lines, times, strict=True), "line", convert)


def _recognises(file: ExportFile) -> bool:
    return any(
        keys <= file.json_paths for keys in ({"user_name", "character_name"}, {"chat_metadata"}, {"mes", "name"})
    )


FORMAT = Format("sillytavern", "SillyTavern", _recognises, _read)
