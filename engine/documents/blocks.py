"""What every format is read into."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, Literal

from config.errors import CoterieError, listed
from config.text import decode_with_notice

Unit = Literal["", "page", "slide", "sheet", "part", "time"]
_RANGES_NAMED = 12


@dataclass(frozen=True)
class Spot:
    """A page or the like. No passage crosses from one to the next."""

    unit: Unit = ""
    number: int = 0
    """Its place in the file, from 1."""
    label: str = ""
    """What is printed on it."""


NOWHERE = Spot()


@dataclass(frozen=True)
class Block:
    text: str
    kind: Literal["text", "heading", "header", "row", "code"] = "text"
    """A header is a table's first row."""
    spot: Spot = NOWHERE
    level: float = 0
    """A heading stands under the last one with a lower level."""
    line: int = 0
    """Its first line or row, where the file has such."""
    symbol: str = ""
    """The function that it defines."""


@dataclass
class Source:
    """A file that is being read, and what its reader has found out on the way."""

    name: str
    file: BinaryIO
    charset: str = ""
    """As a web server has declared it."""
    skip: int = 0
    """So many pages were stored before a restart, and need no OCR again."""
    unit: str = ""
    total: int = 0
    done: int = 0
    title: str = ""
    unread: dict[str, list[int]] = field(default_factory=dict)
    """By reason, with the pages that it concerns, if any."""
    notice: str = ""
    """What its sender is told of how it was read."""

    def read(self) -> bytes:
        self.file.seek(0)
        return self.file.read()

    def decode(self, data: bytes, charset: str = "") -> str:
        """Decode a part of the file, whose declared encoding is `charset`. A saved log loses its colours."""
        text, notice = decode_with_notice(data, charset)
        self.notice = self.notice or notice
        return re.sub(r"\x1b\[[\d;]*[mK]", "", text)

    def text(self) -> str:
        return self.decode(self.read(), self.charset)

    def miss(self, reason: str, *pages: int) -> None:
        self.unread.setdefault(reason, []).extend(pages)


Blocks = Iterator[Block]


def damaged() -> CoterieError:
    return CoterieError("It is cut off or damaged. Save or download it again.")


def locked() -> CoterieError:
    return CoterieError("It is password-protected. Save a copy without the password.")


def row_text(cells: list[str]) -> str:
    return " | ".join(" ".join(cell.split()) for cell in cells).rstrip(" |")


def numbered(unit: str, numbers: Collection[int], label: Callable[[int], str] = str) -> str:
    """Name some pages, rows or the like, as in "pages 2–4 and 9"."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    named = [f"{label(run[0])}–{label(run[-1])}" if run[1:] else label(run[0]) for run in runs[:_RANGES_NAMED]]
    named += [f"{more} more"] if (more := sum(map(len, runs[_RANGES_NAMED:]))) else []
    return f"{unit}{'s' * (len(set(numbers)) > 1)} {listed(named, 'and')}"
