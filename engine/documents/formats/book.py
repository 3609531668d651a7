"""Reading EPUB books."""

import posixpath
import zipfile
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from lxml import etree

from config.errors import CoterieError
from engine.documents import limits
from engine.documents.blocks import Block, Blocks, Source, Spot
from engine.documents.formats.markup import Walker, html_text, parse


def xml(data: bytes) -> Any:
    """Parse XML without resolving entities, and return its root element."""
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))


def _path(base: str, href: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(base), unquote(href)))


def _contents(source: Source, archive: zipfile.ZipFile, items: dict[str, Any]) -> dict[str, dict[str, Block]]:
    """Return the headings in the table of contents, by file and by anchor.

    Many books mark their headings by style alone, so only the table of contents shows where they are.
    """
    entries: list[tuple[str, str, int]] = []
    for path, item in items.items():
        if path.endswith(".ncx") and not entries:
            entries = [
                (_path(path, point.find("{*}content").get("src")), point.findtext("{*}navLabel/{*}text") or "",
                 len(list(point.iterancestors())))
                for point in xml(archive.read(path)).iterfind(".//{*}navPoint")
            ]  # fmt: skip
        elif "nav" in item.get("properties", "").split():
            links = parse(html_text(source, archive.read(path))).xpath("(//nav)[1]//a[@href]")
            entries = [(_path(path, a.get("href")), a.text_content(), len(list(a.iterancestors("li")))) for a in links]
    found: dict[str, dict[str, Block]] = {}
    for target, title, depth in entries:
        path, _, anchor = target.partition("#")
        found.setdefault(path, {}).setdefault(anchor, Block(" ".join(title.split()), "heading", level=depth))
    return found


def read(source: Source) -> Blocks:
    """Yield the blocks of an EPUB book in reading order. Raise `CoterieError` if it has DRM."""
    archive = zipfile.ZipFile(source.file)
    names = set(archive.namelist())
    base = xml(archive.read("META-INF/container.xml")).find(".//{*}rootfile").get("full-path")
    package = xml(archive.read(base))
    source.title = " ".join((package.findtext(".//{*}title") or "").split())
    items = {_path(base, item.get("href")): item for item in package.iterfind(".//{*}item")}
    paths = {item.get("id"): path for path, item in items.items()}
    spine = [paths[entry.get("idref")] for entry in package.iterfind(".//{*}itemref")]
    limits.check_pages(len(spine), "part")
    if "META-INF/encryption.xml" in names:  # often only its fonts are
        encrypted = xml(archive.read("META-INF/encryption.xml")).iterfind(".//{*}CipherReference")
        if any(unquote(entry.get("URI", "")) in spine for entry in encrypted):
            raise CoterieError("It is encrypted with copy protection (DRM). Use a copy without it.")
    contents = _contents(source, archive, {path: item for path, item in items.items() if path in names})
    walker, number = Walker(), 0
    source.unit, source.total = "part", len(spine)
    for source.done, path in enumerate(spine):
        if path not in names:
            source.miss("it lacks a part that its index lists")
            continue
        root = parse(html_text(source, archive.read(path)))
        if not "".join(root.xpath("//body//text()")).strip():  # a cover
            continue
        number += 1
        walker.spot = replace(walker.spot, number=number) if walker.spot.unit == "page" else Spot("part", number)
        walker.titles = {} if root.xpath("//h1 | //h2 | //h3") else contents.get(path, {})
        if title := walker.titles.get(""):
            yield replace(title, spot=walker.spot)
        yield from walker.blocks(root)
