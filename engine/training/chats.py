"""Reading a file of chats, in the formats that people have them in."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from config.errors import CoterieError, listed
from config.text import decode, storable
from engine.chat.people import fold, plain_name

LONGEST_CHARACTERS = 2000
_FORMATS = "messages (OpenAI), conversations (ShareGPT), Alpaca, prompt and completion, SillyTavern, or a history"
_PAIRS = ("instruction", "output"), ("prompt", "completion"), ("prompt", "response")
_ROLES = {"assistant": True, "gpt": True, "model": True, "user": False, "human": False}


class Line(NamedTuple):
    """One message in a chat that is used for training."""

    speaker: str
    text: str
    is_own: bool
    """True if the line is by the speaker whose style is being learned."""


class Chats(NamedTuple):
    """The chats in a file, and how many lines are left out because of an opt-out or their length."""

    found: list[list[Line]]
    opted_out: int
    too_long: int


def _records(text: str, name: str) -> list[Any]:
    """Return the records in a JSON or JSON Lines text, or an empty list if it is neither."""
    records, position, decoder = list[Any](), 0, json.JSONDecoder(strict=False)
    text = re.sub(r"(?m)^(?:#|//|```).*", "", text)
    while start := re.compile(r"[^\s\ufeff]").search(text, position):
        try:
            record, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            if any(map(_is_chat, records[:2])):
                line = text.count("\n", 0, start.start()) + 1
                raise CoterieError(f"{name}, line {line}: not valid JSON.") from None
            return []
        records += record if isinstance(record, list) else [record]
    return records


def _turns(record: dict[str, Any]) -> Any:
    """Return a record's list of turns, or None if the record is a single message of a history."""
    for asked, answer in _PAIRS:
        if asked in record and answer in record:
            question = "\n".join(filter(None, [record[asked], record.get("input")]))
            return [{"role": "user", "content": question}, {"role": "assistant", "content": record[answer]}]
    return record.get("messages") or record.get("conversations")


def _is_chat(record: Any) -> bool:
    return isinstance(record, dict) and (
        any({*keys} <= record.keys() for keys in (*_PAIRS, ("author", "text"), ("mes", "is_user")))
        or isinstance(_turns(record), list)
    )


def _text(content: Any) -> str:
    parts = [part.get("text") or "" for part in content] if isinstance(content, list) else [content or ""]
    return storable("".join(map(str, parts))).strip()


def _lines(record: dict[str, Any], voice: str) -> Iterator[Line]:
    if "mes" in record:
        yield Line(plain_name(record["name"]) * record["is_user"], _text(record["mes"]), not record["is_user"])
    elif (turns := _turns(record)) is None and "user_name" not in record:  # that heads a SillyTavern log
        yield Line(author := plain_name(str(record["author"])), _text(record["text"]), fold(author) == fold(voice))
    else:
        for turn in turns or ():
            if (role := (turn.get("role") or turn["from"]).lower().strip(" .")) not in ("system", "developer", "tool"):
                yield Line("", _text(turn.get("content", turn.get("value"))), _ROLES[role])


def _joined(lines: list[Line]) -> list[Line]:
    """Join consecutive lines from one speaker, since people send one reply as several messages."""
    runs = groupby((line for line in lines if line.text), key=lambda line: (line.speaker, line.is_own))
    return [Line(speaker, "\n".join(one.text for one in run), is_own) for (speaker, is_own), run in runs]


def read_chats(data: bytes, name: str, voice: str, opted_out: Collection[str]) -> Chats | None:
    """Parse a file of chats, or return None if it is some other JSON.

    In a history, the lines by the author `voice` are the ones to learn.
    """
    if not any(map(_is_chat, (records := _records(decode(data, name), name))[:2])):
        return None
    chats: dict[object, list[Line]] = {}
    for number, record in enumerate(records, 1):
        try:
            key = str(record.get("channel")) if _turns(record) is None else number
            chats.setdefault(key, []).extend(_lines(record, voice))
        except (LookupError, TypeError, AttributeError):
            raise CoterieError(f"{name}: entry {number} is in none of these formats: {_FORMATS}.") from None
    joined = [*map(_joined, chats.values())]
    if not any(line.is_own for chat in joined for line in chat):
        names = [
            author for author, _ in Counter(line.speaker for chat in joined for line in chat).most_common(8) if author
        ]
        raise CoterieError(f"{voice} says nothing in {name}." + f" Add voice:NAME, with {listed(names)}." * bool(names))
    found, unwanted, too_long = [], 0, 0
    for chat in joined:
        kept = []
        for before, line in pairwise([Line("", "", False), *chat]):
            is_unwanted = fold(line.speaker) in opted_out or (line.is_own and fold(before.speaker) in opted_out)
            unwanted += is_unwanted
            too_long += line.is_own and len(line.text) > LONGEST_CHARACTERS
            kept += [line] * (not is_unwanted)
        found.append(kept)
    return Chats(found, unwanted, too_long)
