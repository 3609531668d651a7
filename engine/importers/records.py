"""What the reader of any export format yields, and how a format is declared."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, Literal, NamedTuple, TypeVar

from engine.chat.threads import Place
from engine.importers.export_files import ExportFile
from engine.language.timestamps import DateOrder

T = TypeVar("T")


@dataclass(frozen=True)
class Chat:
    """One channel, DM or conversation of an export."""

    key: str
    """Tells it from the export's other chats."""
    name: str
    is_private: bool = True
    id_prefix: str = ""
    """Makes its messages' ids unique among all of that format. It must be the same in a later export."""
    place: Place | None = None
    """Where it took place, if that is on a platform which Coterie serves. A Matrix room's `server` is empty."""
    is_roleplay: bool = False
    partner: tuple[str, str] | None = None
    """For a DM in Coterie's own export, the platform and the id of its owner."""
    is_isolated: bool = False
    knowledge_name: str = ""
    """For placed knowledge in Coterie's own export, its name. It was placed in the channel `place`."""


class Speaker(NamedTuple):
    """The author of messages in an export."""

    id: str
    name: str
    platform: str = ""
    """The service on which `id` is their account. Empty if the export has only their name."""
    role: Literal["person", "bot", "owner", "character"] = "person"
    """The owner is whoever exported it. A character is played by a model, and may be one of the agents."""


class Said(NamedTuple):
    """One message."""

    chat: Chat
    speaker: Speaker
    id: str
    time: float
    text: str
    reply_to: str | None = None
    files: tuple[str, ...] = ()
    """The names of its attachments, with an empty one for each that the export does not name."""
    act: str | None = None
    """What reflection found it to be, if it has been read before."""
    line: int = 0


class Learned(NamedTuple):
    """A note, a fact or a summary in Coterie's own export."""

    said: Said
    details: dict[str, Any]


class Skipped(NamedTuple):
    """A record that holds no message which can be read. A notice is such as "Sam has joined"."""

    reason: Literal["notice", "attachment", "encrypted", "damaged"]
    where: str = ""


NOTICE = Skipped("notice")
Record = Said | Learned | Skipped


@dataclass(frozen=True)
class ReadOptions:
    """What a reader needs to know besides the file."""

    zone: tzinfo
    """The time zone of times that have none."""
    now: float
    dates: DateOrder | None = None

    def time(self, text: str) -> float:
        """Return the moment that an ISO 8601 text names."""
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=self.zone)).timestamp()


@dataclass(frozen=True)
class Format:
    """One export format. Each file in `formats/` has one `FORMAT`."""

    key: str
    """It is a part of stored ids, so it must not change."""
    name: str
    recognises: Callable[[ExportFile], object]
    read: Callable[[ExportFile, ReadOptions], Iterator[Record]]
    is_strict: bool = False
    """If True, one damaged record refuses the file, since its owner has written it and can mend it."""


def each(items: Iterable[T], what: str, convert: Callable[[T], Iterable[Record]]) -> Iterator[Record]:
    """Yield the records that `convert` makes of each item. An item of the wrong shape is reported by its number."""
    for number, item in enumerate(items, start=1):
        try:
            yield from convert(item)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
            yield Skipped("damaged", f"{what} {number}")


def quoted(*texts: str | None) -> str:
    """Return texts as quoted lines, which is how a message holds all but its author's own words."""
    return "\n".join(f"> {line}" for text in texts for line in (text or "").splitlines() if line.strip())


def joined(*texts: str | None) -> str:
    """Join the texts that are not empty, one to a line."""
    return "\n".join(filter(None, texts))


class ContentIds:
    """Makes ids for messages that have none, from their time and text, so that a later export gives the same ids."""

    def __init__(self) -> None:
        self._day = ""
        self._counts = Counter[str]()

    def next(self, written: datetime | None, text: str) -> str:
        """Return the next message's id, given the time as the file has it."""
        minute = f"{written:%Y%m%d%H%M}" if written else ""
        if minute[:8] != self._day:
            self._day, self._counts = minute[:8], Counter()
        id = minute + hashlib.blake2s(text.encode(errors="replace"), digest_size=6).hexdigest()
        self._counts[id] += 1
        return f"{id}.{self._counts[id]}"
