"""Reading PDF files, one page at a time."""

import re
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from engine.documents import limits
from engine.documents.blocks import Block, Blocks, Source, Spot, damaged, locked
from engine.documents.formats.page_numbers import PageNumbers
from engine.language.en.document_parts import is_division, label_of

_REOPEN_AFTER_PAGES = 100
"""The file is reopened after this many pages, because PDFium keeps all that it has parsed until it is closed."""
_SAMPLED = 12
_TYPED_CHARACTERS = 250
"""A page with fewer characters than this may be a scan under a typed heading."""
_SCANNED_SHARE = 0.3
_DRAWN_LETTERS = 400
_SCAN_PIXELS = 1600
_LARGER = 1.14
_HEADING_CHARACTERS = 90
_GARBLED = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_IN_CONTENTS = re.compile(r"(?:\. ?){3}|[^\W\d] +\d+ .*[^\W\d] +\d+$")
_ENDS = re.compile(r"[.!?:。！？][\"”’)]?$")


def _open(source: Source) -> Any:
    try:
        return pdfium.PdfDocument(getattr(source.file, "name", None) or source.read())
    except pdfium.PdfiumError as error:
        raise locked() if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY) else damaged() from None


def _outline(document: Any) -> dict[int, list[tuple[str, int]]]:
    found: dict[int, list[tuple[str, int]]] = {}
    for entry in document.get_toc():
        if (target := entry.get_dest()) and (index := target.get_index()) is not None:
            found.setdefault(index, []).append((" ".join(entry.get_title().split()), entry.level))
    return found


def _sample(document: Any) -> Iterator[tuple[list[str], int]]:
    """Yield the lines and position of a sample of pages, or nothing if the PDF declares its own page labels."""
    indexes = range(0, len(document), len(document) // _SAMPLED + 1)
    if all(document.get_page_label(index) in ("", str(index + 1)) for index in indexes):
        for index in indexes:
            with suppress(pdfium.PdfiumError):
                text = document[index].get_textpage().get_text_range(errors="replace")
                yield [line.strip() for line in text.split("\r\n")], index + 1


def read(source: Source) -> Blocks:
    """Yield the blocks of a PDF, using OCR for scanned pages if it is installed."""
    # Check for the end marker, because PDFium would silently read the first part of a truncated file.
    source.file.seek(max(source.file.seek(0, 2) - 4096, 0))
    if b"%%EOF" not in (tail := source.file.read()) and tail.strip(b"\0"):
        raise damaged()
    document = _open(source)
    source.unit, source.total = "page", len(document)
    limits.check_pages(source.total)
    source.title, outline = document.get_metadata_value("Title").strip(), _outline(document)
    page_numbers = PageNumbers(_sample(document))
    try:
        for index in range(source.total):
            if index and not index % _REOPEN_AFTER_PAGES:
                document.close()
                document = _open(source)
            spot = Spot("page", index + 1, " ".join(document.get_page_label(index).split())[:20])
            try:
                page = document[index]
                lines, sizes = _lines(source, page, spot.number, measured=not outline)
                page.close()
            except pdfium.PdfiumError:
                source.miss("damaged", spot.number)
            else:
                spot = replace(spot, label=page_numbers.read(lines, spot.number) or spot.label)
                headings = (
                    _outline_headings(lines, outline.get(index, ())) if outline else _guess_headings(lines, sizes)
                )
                yield from _blocks(lines, headings, spot)
            source.done = index + 1
    finally:
        document.close()


def _lines(source: Source, page: Any, number: int, *, measured: bool) -> tuple[list[str], list[float]]:
    """Return a page's lines, by OCR if necessary, and if `measured` is set, the height of each line's type."""
    text_page = page.get_textpage()
    text = text_page.get_text_range(errors="replace")
    is_garbled = len(_GARBLED.findall(text)) * 3 > len(text)
    if is_garbled or (len(text) < _TYPED_CHARACTERS and _looks_scanned(page)):
        from engine.documents.formats.pictures import lines_in, no_ocr

        if reason := no_ocr():
            source.miss(f"{'drawn in a font without text' if is_garbled else 'a scan'}, and {reason}", number)
        elif number > source.skip:
            scanned = lines_in(page.render(scale=_SCAN_PIXELS / max(page.get_size())).to_pil().convert("RGB"))
            if len("".join(scanned)) > len(text) * (not is_garbled):
                return scanned, []
            source.miss("a picture in which OCR found no text", number)
    lines, sizes, start, box = ([] if is_garbled else text.split("\r\n")), [], 0, raw.FS_RECTF()
    for line in lines if measured else ():
        raw.FPDFText_GetLooseCharBox(text_page, start + len(line) // 2, box)
        sizes.append(round(abs(box.top - box.bottom), 1))
        start += len(line) + 2
    return [line.strip() for line in lines], sizes


def _looks_scanned(page: Any) -> bool:
    """Return True if images cover much of a page, or if it has enough paths to be text drawn as shapes."""
    covered = drawn = 0
    for thing in page.get_objects():
        if thing.type == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = thing.get_bounds()
            covered += (right - left) * (top - bottom)
        drawn += thing.type == raw.FPDF_PAGEOBJ_PATH
    return bool(covered > _SCANNED_SHARE * page.get_width() * page.get_height() or drawn > _DRAWN_LETTERS)


def _bare(text: str) -> str:
    return re.sub(r"[\W\d_]+", "", text).casefold()


def _outline_headings(lines: Sequence[str], entries: Sequence[tuple[str, int]]) -> dict[int, list[tuple[str, float]]]:
    """Return the titles and levels of the outline's headings, by the index of the line at which each belongs."""
    found: dict[int, list[tuple[str, float]]] = {}
    at = 0
    for title, level in entries:
        same = [n for n in range(at, len(lines)) if _bare(lines[n]) == _bare(title)]
        at = next(iter(same), at)
        # An outline often leaves out the number that the page shows.
        if same and not label_of(title):
            if label_of(lines[at]):
                title = lines[at]
            elif at and is_division(lines[at - 1]) and len(lines[at - 1].split()) == 2:
                title = f"{lines[at - 1]} {title}"
        found.setdefault(at, []).append((title, level))
    return found


def _guess_headings(lines: Sequence[str], sizes: Sequence[float]) -> dict[int, list[tuple[str, float]]]:
    """Guess the headings of a page without an outline: short lines in larger type, or labelled as a chapter."""
    usual = (
        statistics.median(size for line, size in zip(lines, sizes, strict=True) for _ in range(len(line) // 20 + 1))
        if sizes
        else 0
    )
    found: dict[int, list[tuple[str, float]]] = {}
    for number, line in enumerate(lines):
        if not 2 < len(line) <= _HEADING_CHARACTERS or not _bare(line) or _IN_CONTENTS.search(line):
            continue
        is_large = bool(sizes) and sizes[number] >= usual * _LARGER > 0
        is_named = is_division(line) and line[0].isupper() and not _ENDS.search(line)
        if is_named and (is_large or number < 2 or len(line.split()) == 2):
            found[number] = [
                (line, -1000 - bool(re.match(r"(?i)part|book", line)) + bool(re.match(r"(?i)section", line)))
            ]
        elif is_large:
            found[number] = [(line, -sizes[number])]
    return found


def _blocks(lines: Sequence[str], headings: dict[int, list[tuple[str, float]]], spot: Spot) -> Iterator[Block]:
    """Yield a page's headings and paragraphs. Wrapped lines are joined, and other breaks stay, as tables need."""
    full = sorted(map(len, lines))[len(lines) * 3 // 4] * 0.8 if lines else 0
    paragraph, runs_on = "", False
    for number, line in enumerate(lines or [""]):
        titles = headings.get(number, ())
        starts_item = (
            bool(label_of(line)) and not line[0].islower() and (not runs_on or bool(_ENDS.search(paragraph.rstrip())))
        )
        if titles or starts_item:
            yield Block(paragraph, spot=spot)
            paragraph = ""
        yield from (Block(title, "heading", spot, level) for title, level in titles)
        if any(title.endswith(line) for title, _ in titles):
            continue
        joint = " " if runs_on and line[:1].islower() else "\n"
        paragraph, runs_on = (
            f"{paragraph}{joint}{line}" if paragraph else line,
            len(line) >= full and not line[-1:].isdigit(),
        )
        if not runs_on and _ENDS.search(line):
            yield Block(paragraph, spot=spot)
            paragraph = ""
    yield Block(paragraph, spot=spot)
