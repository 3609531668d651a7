"""Chunking: grouping and splitting a document's blocks into passages, following its structure."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from engine.documents.blocks import Block
from engine.documents.code import symbol_terms
from engine.documents.locators import heading_marks, item_marks, mark
from engine.language.sentences import sentence_ends
from engine.language.stems import stem_terms
from engine.language.terms import terms

# In UTF-8 bytes, which follow the number of tokens more closely than characters do.
_PASSAGE_BYTES = 760
"""The target size, which small embedders can read whole. Shorter passages put no more answers in a prompt."""
_MIN_PASSAGE_BYTES = 120
_FUNCTION_BYTES = 6000
_HEADER_BYTES = 400
_HEADING_CHARACTERS = 120
_SENTENCES = "sentences"
_BREAKS = (_SENTENCES, r"\n", r"(?<=[;:,，；、])\s*", r"\s+")
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\ufeff\ufffe\uffff\ud800-\udfff]")


@dataclass(frozen=True)
class Passage:
    """A chunk of a document, which is indexed, retrieved and cited as a unit."""

    text: str
    heading: str
    chapter: str
    """The heading of the chapter or other large division that it is in."""
    place: str
    """Its location as a reply cites it, such as "page 12"."""
    page: int
    first: int
    last: int
    """`first` and `last` are the numbers of the lines or rows that it spans."""
    symbol: str
    terms: str


def size(text: str) -> int:
    """Return the length of a text in UTF-8 bytes."""
    return len(text.encode())


def tidy(text: str) -> str:
    """Expand ligatures and remove invisible characters. Full NFKC is avoided, since it would turn x² into x2."""
    text = re.sub("[\ufb00-\ufb06\xa0]", lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def _pieces(text: str, max_bytes: int, breaks: tuple[str, ...] = _BREAKS) -> list[str]:
    """Split a text into pieces of at most `max_bytes` bytes, at the strongest breaks that suffice, losing nothing."""
    if size(text) <= max_bytes:
        return [text]
    if not breaks:
        return [text[start : start + max_bytes // 3] for start in range(0, len(text), max_bytes // 3)]
    if breaks[0] == _SENTENCES:
        ends = sentence_ends(text, at_new_lines=False)
    else:
        ends = [found.end() for found in re.finditer(breaks[0], text)]
    parts = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for part in parts if part for piece in _pieces(part, max_bytes, breaks[1:])]


def _split_block(block: Block, max_bytes: int, first_room: int) -> Iterator[Block]:
    """Split a long block into parts of about `max_bytes`, the first of about `first_room`."""
    if size(block.text) <= max_bytes + _MIN_PASSAGE_BYTES:
        yield block
        return
    part, line, left, room = "", block.line, size(block.text), first_room
    for piece in _pieces(block.text, max_bytes, _BREAKS[block.kind == "code" :]):
        if part and size(part + piece) > room and left > _MIN_PASSAGE_BYTES:
            yield replace(block, text=part.rstrip(), line=line)
            part, line, room = "", line and line + part.count("\n") * (block.kind != "row"), max_bytes
        part, left = part + piece, left - size(piece)
    yield replace(block, text=part.rstrip(), line=line)


class _Chunker:
    """Collects blocks, and yields a passage whenever its size or the document's structure ends one."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._headings: list[Block] = []
        self._header: Block | None = None
        self._pending: list[Block] = []
        self._marks: list[str] = []
        self._carried: list[str] = []
        """The marks of an exercise or similar item, which may continue into the next passage."""

    @property
    def _used(self) -> int:
        return sum(size(block.text) + 1 for block in self._pending)

    @property
    def _has_body(self) -> bool:
        return any(block.kind not in ("heading", "header") for block in self._pending)

    def add(self, block: Block) -> Iterator[Passage]:
        """Take the next block, and yield any passages that it completes."""
        if block.kind in ("heading", "header") and size(block.text) > _PASSAGE_BYTES * (1 + (block.kind == "header")):
            block = replace(block, kind="text" if block.kind == "heading" else "row")  # too long to be one
        if self._pending and (block.spot != self._pending[-1].spot or self._pending[-1].symbol):
            yield from self.flush()
        if block.kind != "row":
            self._header = block if block.kind == "header" else None
        if block.kind == "heading":
            if self._has_body or self._used > _MIN_PASSAGE_BYTES:
                yield from self.flush()
            self._headings = [*(one for one in self._headings if one.level < block.level), block]
            self._carried = []
        marks = item_marks(block.text, self._titles) if block.kind == "text" else []
        # An exercise or a theorem begins a passage, unless that would leave the previous one very short.
        stands_alone = block.symbol or (marks and self._used > _PASSAGE_BYTES // 3)
        if self._has_body and (stands_alone or (block.kind == "header" and self._used > _PASSAGE_BYTES // 2)):
            yield from self.flush()
        max_bytes = _FUNCTION_BYTES if block.symbol else _PASSAGE_BYTES
        max_bytes += min(size(self._header.text), _HEADER_BYTES) if self._header else 0
        room = max_bytes - self._used if self._used < max_bytes // 2 else max_bytes
        for part in _split_block(block, max_bytes, room):
            if self._has_body and self._used + size(part.text) > max_bytes + _MIN_PASSAGE_BYTES * (
                self._used < max_bytes // 2
            ):
                yield from self.flush()
            if not self._pending and self._header and block.kind == "row":
                self._pending.append(
                    replace(self._header, text=_pieces(self._header.text, _HEADER_BYTES, ())[0], line=0)
                )
            if not self._has_body and not marks:
                self._marks, self._carried = [*self._marks, *self._carried], []
            self._pending.append(part)
            self._marks, self._carried, marks = [*self._marks, *marks], marks or self._carried, []

    @property
    def _titles(self) -> list[str]:
        return [" ".join(one.text.split())[:_HEADING_CHARACTERS] for one in self._headings]

    def _chapter(self) -> str:
        titles = self._titles
        return next((title for title in titles if re.match(r"(?i)chapter\b|\d+\.?\s", title)), "".join(titles[:2][-1:]))

    def flush(self) -> Iterator[Passage]:
        """Yield the collected blocks as one passage, if they have any text."""
        pending, marks, self._pending, self._marks = self._pending, self._marks, [], []
        if not (text := "\n".join(block.text for block in pending).strip("\n")):
            return
        spot, symbol, titles = pending[-1].spot, pending[-1].symbol, self._titles
        lined = [block for block in pending if block.line]
        first = lined[0].line if lined else 0
        last = lined[-1].line + lined[-1].text.count("\n") if lined else 0
        span = "row" if spot.unit == "sheet" or self._name.lower().endswith((".csv", ".tsv")) else "line"
        span = (f"{span}s {first}–{last}" if last > first else f"{span} {first}") if lined else ""
        heading = symbol or "".join(titles[-1:])
        if spot.unit in ("page", "slide", "sheet"):
            place = ", ".join(filter(None, [f"{spot.unit} {spot.label or spot.number}", span]))
            marks += [mark(spot.unit, spot.label or str(spot.number))]
            marks += [mark("leaf" if spot.unit == "page" else spot.unit, str(spot.number))]
        else:
            unnamed = f"part {spot.number}" if spot.unit == "part" else ""
            place = spot.label or span or (f"“{heading}”" if heading else unnamed)
            if numbers := [block.paragraph for block in pending if block.paragraph]:
                own = (
                    f"paragraphs {numbers[0]}–{numbers[-1]}" if numbers[-1] > numbers[0] else f"paragraph {numbers[0]}"
                )
                place = ", ".join(filter(None, [place, own]))
        marks += [*heading_marks(titles), *symbol_terms(symbol, text)]
        headed = text if symbol or pending[0].kind == "heading" else f"{text} {heading}"
        found = " ".join([*terms(headed), *dict.fromkeys(marks), *stem_terms(headed)])
        yield Passage(text, heading, self._chapter(), place, spot.number, first, last, symbol, found)


def chunk_blocks(blocks: Iterable[Block], name: str) -> Iterator[Passage]:
    """Yield the passages for the blocks of the file called `name`."""
    chunker = _Chunker(name)
    for block in blocks:
        if (text := tidy(block.text).rstrip()).strip():
            yield from chunker.add(replace(block, text=text))
    yield from chunker.flush()
