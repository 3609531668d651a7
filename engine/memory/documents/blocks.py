"""What every format is read into."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, Literal

from config.errors import CoterieError

Unit = Literal["", "page", "slide", "sheet", "part", "time"]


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

    def read(self) -> bytes:
        self.file.seek(0)
        return self.file.read()

    def miss(self, reason: str, *pages: int) -> None:
        self.unread.setdefault(reason, []).extend(pages)


Blocks = Iterator[Block]


def damaged() -> CoterieError:
    return CoterieError("It is cut off or damaged. Save or download it again.")


def locked() -> CoterieError:
    return CoterieError("It is password-protected. Save a copy without the password.")


def row_text(cells: list[str]) -> str:
    return " | ".join(" ".join(cell.split()) for cell in cells).rstrip(" |")
