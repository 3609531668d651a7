"""Reading a file of chats: Coterie's own history format, OpenAI's "messages" or ShareGPT's "conversations"."""

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from config.errors import CoterieError, listed
from config.text import storable
from engine.chat.people import fold, plain_name
from engine.memory.documents.formats.decoding import decoded

_ROLES = {"assistant": True, "gpt": True, "model": True, "user": False, "human": False}


class Line(NamedTuple):
    speaker: str
    text: str
    is_own: bool
    """It is the voice that is to be learned."""


def _records(text: str, name: str) -> list[Any]:
    records, position, decoder = list[Any](), 0, json.JSONDecoder(strict=False)
    while start := re.compile(r"[^\s\ufeff]").search(text, position):
        try:
            record, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            if records and _is_chat(records[0]):
                raise CoterieError(
                    f"{name}, line {text.count(chr(10), 0, start.start()) + 1}: not valid JSON."
                ) from None
            return []
        records += record if isinstance(record, list) else [record]
    return records


def _turns(record: dict[str, Any]) -> Any:
    return record.get("messages") or record.get("conversations")


def _is_chat(record: Any) -> bool:
    return isinstance(record, dict) and (isinstance(_turns(record), list) or {"author", "text"} <= record.keys())


def _text(content: Any) -> str:
    parts = [part.get("text") or "" for part in content] if isinstance(content, list) else [content or ""]
    return storable("".join(map(str, parts))).strip()


def read_chats(data: bytes, name: str, voice: str, opted_out: Collection[str]) -> list[list[Line]] | None:
    """None if it is some other JSON. In a history, the lines of the author `voice` are the ones to learn."""
    if not (records := _records(decoded(data), name)) or not _is_chat(records[0]):
        return None
    chats: dict[object, list[Line]] = {}
    authors = Counter[str]()
    for number, record in enumerate(records, 1):
        try:
            for turn in _turns(record) or ():
                role, text = turn.get("role") or turn["from"], _text(turn.get("content", turn.get("value")))
                if role in _ROLES and text:
                    chats.setdefault(number, []).append(Line("", text, _ROLES[role]))
            if _turns(record) is None and fold(author := plain_name(str(record["author"]))) not in opted_out:
                authors[author] += 1
                if text := _text(record["text"]):
                    chats.setdefault(str(record.get("channel")), []).append(
                        Line(author, text, fold(author) == fold(voice))
                    )
        except (LookupError, TypeError, AttributeError):
            raise CoterieError(f"{name}: entry {number} is no chat or message like the first.") from None
    if authors and fold(voice) not in map(fold, authors):
        names = listed([author for author, _ in authors.most_common(8)])
        raise CoterieError(f"{voice} says nothing in {name}. Add voice:NAME, with {names}.")
    return list(chats.values())
