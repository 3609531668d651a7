"""Reading Word files, without their hidden text."""

import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any, BinaryIO

import mammoth
from lxml import etree
from mammoth.docx.files import InvalidFileReferenceError

from engine.documents.blocks import Block, Blocks, Source
from engine.documents.formats.book import xml
from engine.documents.formats.hidden import HIDDEN_TEXT, is_true
from engine.documents.formats.markup import Walker, parse
from engine.documents.formats.pictures import embedded_text
from engine.documents.formats.plain import with_typed_headings

_TEXT_PARTS = re.compile(r"word/(?:document|header|footer|footnotes|endnotes)\d*\.xml")


def read(source: Source) -> Blocks:
    """Yield the blocks of a Word file, starting with its headers and footers."""
    file = _without_hidden_text(source)
    html = mammoth.convert_to_html(
        file,
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(partial(_picture, source)),
    ).value
    if "<img" in html and not source.pictures and not parse(html).text_content().strip():
        source.miss("it holds only pictures. Send those themselves, or a PDF")
    yield from _headers_and_footers(zipfile.ZipFile(file))
    yield from _numbered(with_typed_headings(Walker().blocks(parse(html))))


def _picture(source: Source, image: Any) -> dict[str, str]:
    """Return a picture's text as its alternative text, so that it stays in its paragraph."""
    with suppress(InvalidFileReferenceError), image.open() as file:  # one that is only linked to is not fetched
        if text := embedded_text(source, file.read(), ""):
            return {"alt": f"Picture: {image.alt_text or ''} {text}"}
    return {}


def _numbered(blocks: Blocks) -> Blocks:
    """Number the paragraphs, anew under each heading."""
    number = 0
    for block in blocks:
        number = 0 if block.kind == "heading" else number + (block.kind == "text")
        yield replace(block, paragraph=number) if block.kind == "text" else block


def _headers_and_footers(archive: zipfile.ZipFile) -> Blocks:
    """Return each distinct line of the headers and footers, where a CV has its name and a contract its version."""
    parts = [
        xml(archive.read(name)) for name in archive.namelist() if re.fullmatch(r"word/(head|foot)er\d*\.xml", name)
    ]
    lines = ("".join(run.text or "" for run in line.iter("{*}t")) for part in parts for line in part.iter("{*}p"))
    return (Block(line) for line in dict.fromkeys(lines) if not re.fullmatch(r"(?i)(?:page|of|[\d\W])*", line))


def _without_hidden_text(source: Source) -> BinaryIO:
    """Return the file with its hidden runs emptied, as mammoth reads them like any other."""
    archive = zipfile.ZipFile(source.file)
    has_styles = "word/styles.xml" in archive.namelist()
    listed = xml(archive.read("word/styles.xml")).iterfind("{*}style") if has_styles else ()
    styles = {_value(style, "styleId"): style for style in listed}
    changed = {}
    for name in filter(_TEXT_PARTS.fullmatch, archive.namelist()):
        root = xml(archive.read(name))
        if runs := [run for run in root.iter("{*}r") if run.findtext(".//{*}t") and _is_hidden(run, styles)]:
            for run in runs:
                run.clear()
            changed[name] = etree.tostring(root)
    if not changed:
        return source.file
    source.miss(HIDDEN_TEXT)
    with zipfile.ZipFile(file := BytesIO(), "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, changed.get(name) or archive.read(name))
    return file


def _value(element: Any, name: str = "val") -> str | None:
    return None if element is None else element.get(f"{{{etree.QName(element).namespace}}}{name}")


def _is_hidden(run: Any, styles: dict[str | None, Any]) -> bool:
    """Tell by the run's own formatting, then by its style, then by its paragraph's, each with those it is based on."""
    holders = [run]
    paragraph = next(run.iterancestors("{*}p"), run)
    for reference in (run.find("{*}rPr/{*}rStyle"), paragraph.find("{*}pPr/{*}pStyle")):
        while reference is not None and (style := styles.get(_value(reference))) is not None and style not in holders:
            holders.append(style)
            reference = style.find("{*}basedOn")
    marks = (holder.find("{*}rPr/{*}vanish") for holder in holders)
    return next((is_true(_value(mark) or "true") for mark in marks if mark is not None), False)
