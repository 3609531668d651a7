"""From blocks to passages, cut along the document's structure."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from engine.documents.blocks import Block
from engine.documents.code import symbol_terms
from engine.documents.locators import heading_marks, item_marks, mark
from engine.language.sentences import sentence_ends
from engine.language.terms import terms

# In UTF-8 bytes, which follow the number of tokens more closely than characters do.
_PASSAGE_BYTES = 760
"""Within what small embedders read. More and shorter ones put no more answers in a prompt."""
_SCRAP_BYTES = 120
_FUNCTION_BYTES = 6000
_HEADER_BYTES = 400
_HEADING_CHARACTERS = 120
_SENTENCES = "sentences"
_BREAKS = (_SENTENCES, r"\n", r"(?<=[;:,，；、])\s*", r"\s+")
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\ufeff\ufffe\uffff\ud800-\udfff]")


@dataclass(frozen=True)
class Passage:
    text: str
    heading: str
    chapter: str
    """The heading of the large division that it is in."""
    place: str
    """As a reply cites it."""
    page: int
    first: int
    last: int
    """Lines or rows."""
    symbol: str
    terms: str


def size(text: str) -> int:
    return len(text.encode())


def tidy(text: str) -> str:
    """Without ligatures and invisible characters. Not all of NFKC, which would turn x² into x2."""
    text = re.sub("[\ufb00-\ufb06\xa0]", lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", _UNSEEN.sub("", text))


def _pieces(text: str, most: int, breaks: tuple[str, ...] = _BREAKS) -> list[str]:
    """They add up to the text, and each ends at the strongest break that leaves it short enough."""
    if size(text) <= most:
        return [text]
    if not breaks:
        return [text[start : start + most // 3] for start in range(0, len(text), most // 3)]
    if breaks[0] == _SENTENCES:
        ends = sentence_ends(text, at_new_lines=False)
    else:
        ends = [found.end() for found in re.finditer(breaks[0], text)]
    parts = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for part in parts if part for piece in _pieces(part, most, breaks[1:])]


def _packed(block: Block, most: int, first_room: int) -> Iterator[Block]:
    """A long block, in parts of much the same size."""
    if size(block.text) <= most + _SCRAP_BYTES:
        yield block
        return
    part, line, left, room = "", block.line, size(block.text), first_room
    for piece in _pieces(block.text, most, _BREAKS[block.kind == "code" :]):
        if part and size(part + piece) > room and left > _SCRAP_BYTES:
            yield replace(block, text=part.rstrip(), line=line)
            part, line, room = "", line and line + part.count("\n") * (block.kind != "row"), most
        part, left = part + piece, left - size(piece)
    yield replace(block, text=part.rstrip(), line=line)


class _Cutter:
    def __init__(self, name: str) -> None:
        self._name = name
        self._headings: list[Block] = []
        self._header: Block | None = None
        self._held: list[Block] = []
        self._marks: list[str] = []
        self._carried: list[str] = []
        """Those of an exercise or the like, which may run on into the next passage."""

    @property
    def _used(self) -> int:
        return sum(size(block.text) + 1 for block in self._held)

    @property
    def _has_body(self) -> bool:
        return any(block.kind not in ("heading", "header") for block in self._held)

    def add(self, block: Block) -> Iterator[Passage]:
        if block.kind in ("heading", "header") and size(block.text) > _PASSAGE_BYTES * (1 + (block.kind == "header")):
            block = replace(block, kind="text" if block.kind == "heading" else "row")  # so only by its style
        if self._held and (block.spot != self._held[-1].spot or self._held[-1].symbol):
            yield from self.flush()
        if block.kind != "row":
            self._header = block if block.kind == "header" else None
        if block.kind == "heading":
            if self._has_body or self._used > _SCRAP_BYTES:
                yield from self.flush()
            self._headings = [*(one for one in self._headings if one.level < block.level), block]
            self._carried = []
        marks = item_marks(block.text, self._titles) if block.kind == "text" else []
        # An exercise or a theorem begins a passage, unless that would leave a scrap.
        stands_alone = block.symbol or (marks and self._used > _PASSAGE_BYTES // 3)
        if self._has_body and (stands_alone or (block.kind == "header" and self._used > _PASSAGE_BYTES // 2)):
            yield from self.flush()
        most = _FUNCTION_BYTES if block.symbol else _PASSAGE_BYTES
        most += min(size(self._header.text), _HEADER_BYTES) if self._header else 0
        room = most - self._used if self._used < most // 2 else most
        for part in _packed(block, most, room):
            if self._has_body and self._used + size(part.text) > most + _SCRAP_BYTES * (self._used < most // 2):
                yield from self.flush()
            if not self._held and self._header and block.kind == "row":
                self._held.append(replace(self._header, text=_pieces(self._header.text, _HEADER_BYTES, ())[0], line=0))
            if not self._has_body and not marks:
                self._marks, self._carried = [*self._marks, *self._carried], []
            self._held.append(part)
            self._marks, self._carried, marks = [*self._marks, *marks], marks or self._carried, []

    @property
    def _titles(self) -> list[str]:
        return [" ".join(one.text.split())[:_HEADING_CHARACTERS] for one in self._headings]

    def _chapter(self) -> str:
        titles = self._titles
        return next((title for title in titles if re.match(r"(?i)chapter\b|\d+\.?\s", title)), "".join(titles[:2][-1:]))

    def flush(self) -> Iterator[Passage]:
        held, marks, self._held, self._marks = self._held, self._marks, [], []
        if not (text := "\n".join(block.text for block in held).strip("\n")):
            return
        spot, symbol, titles = held[-1].spot, held[-1].symbol, self._titles
        lined = [block for block in held if block.line]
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
        marks += [*heading_marks(titles), *symbol_terms(symbol, text)]
        headed = text if symbol or held[0].kind == "heading" else f"{text} {heading}"
        found = " ".join([*terms(headed), *dict.fromkeys(marks)])
        yield Passage(text, heading, self._chapter(), place, spot.number, first, last, symbol, found)


def cut(blocks: Iterable[Block], name: str) -> Iterator[Passage]:
    cutter = _Cutter(name)
    for block in blocks:
        if (text := tidy(block.text).rstrip()).strip():
            yield from cutter.add(replace(block, text=text))
    yield from cutter.flush()
