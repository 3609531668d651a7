"""The types that the parsers of all formats share: a `Source` file goes in, and `Block`s of text come out."""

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
    """A page, slide, sheet or similar location in a file. A passage never spans two of them."""

    unit: Unit = ""
    number: int = 0
    """Its position in the file, counted from 1."""
    label: str = ""
    """Its printed page number or its name."""


NOWHERE = Spot()


@dataclass(frozen=True)
class Block:
    """One structural unit of a document, such as a paragraph, heading, table row or function."""

    text: str
    kind: Literal["text", "heading", "header", "row", "code"] = "text"
    """A header is a table's first row."""
    spot: Spot = NOWHERE
    level: float = 0
    """A heading's depth. It is nested under the last heading with a lower level."""
    line: int = 0
    """The number of its first line or row, or 0 if the format has none."""
    symbol: str = ""
    """The name of the function that it defines."""
    paragraph: int = 0
    """Its number among the paragraphs under its heading, in a format that has no pages or lines to cite."""


@dataclass
class Source:
    """A file that is being parsed, with the progress and metadata that its parser fills in."""

    name: str
    file: BinaryIO
    charset: str = ""
    """The character set that a web server declared for it."""
    skip: int = 0
    """The number of pages that were stored before a restart, and need no OCR again."""
    unit: str = ""
    total: int = 0
    done: int = 0
    title: str = ""
    unread: dict[str, list[int]] = field(default_factory=dict)
    """The reasons why parts could not be read, each with the pages that it affects, if any."""
    notice: str = ""
    """A note for the sender about how the file was decoded."""
    pictures: list[tuple[bytes, str]] = field(default_factory=list)
    """The pictures inside it, each with its place, for a vision model."""

    def read(self) -> bytes:
        """Return all the file's bytes."""
        self.file.seek(0)
        return self.file.read()

    def decode(self, data: bytes, charset: str = "") -> str:
        """Decode a part of the file, whose declared encoding is `charset`, and remove terminal colour codes."""
        text, notice = decode_with_notice(data, charset)
        self.notice = self.notice or notice
        return re.sub(r"\x1b\[[\d;]*[mK]", "", text)

    def text(self) -> str:
        """Return the whole file, decoded."""
        return self.decode(self.read(), self.charset)

    def miss(self, reason: str, *pages: int) -> None:
        """Record that part of the file was not read, with the reason and any pages that it affects."""
        self.unread.setdefault(reason, []).extend(pages)


Blocks = Iterator[Block]


def damaged() -> CoterieError:
    """Return the error for a truncated or corrupt file."""
    return CoterieError("It is cut off or damaged. Save or download it again.")


def locked() -> CoterieError:
    """Return the error for a password-protected file."""
    return CoterieError("It is password-protected. Save a copy without the password.")


def row_text(cells: list[str]) -> str:
    """Join a table row's cells into one line, separated by " | "."""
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
