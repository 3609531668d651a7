"""Reading HTML. The parsers for Word, OpenDocument, EPUB and e-mail use this too."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import lxml.html
from lxml import etree

from engine.documents.blocks import NOWHERE, Block, Blocks, Source, Spot, row_text
from engine.documents.code import functions

_SKIPPED_TAGS = {"head", "script", "style", "noscript", "template", "nav", "select", "button", "iframe", "rp", "rt"}
_BLOCKS = {
    "p", "div", "li", "ul", "ol", "dl", "dt", "dd", "blockquote", "section", "article", "main", "header", "footer",
    "aside", "figure", "figcaption", "caption", "details", "summary", "address", "hr", "table", "tr", "td", "th",
    "body",
}  # fmt: skip
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_PAGE_BREAK = re.compile(r"page-?(?:break|num|no)\b")
_BREAK = "\u2028"


def parse(text: str) -> Any:
    """Parse HTML leniently, and return its root element."""
    # An HTML parser would leave <title/> and <a/> open. It gets bytes, as lxml refuses a str that names an encoding.
    text = re.sub(r"<(title|script|a|span|div)\b([^<>]*)/>", r"<\1\2></\1>", text)
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(text.encode("utf-8", "replace") or b" ", parser)
    return etree.Element("html") if root is None else root


def html_text(source: Source, data: bytes, charset: str = "") -> str:
    """Decode HTML with the given character set, or else with the one that it declares."""
    declared = re.search(rb"""(?:charset|encoding)=["']?([\w-]+)""", data[:2000])
    return source.decode(data, charset or (declared[1].decode() if declared else ""))


def read(source: Source) -> Blocks:
    """Yield the blocks of a web page, from its main element alone if it has one."""
    root = parse(html_text(source, source.read(), source.charset))
    source.title = " ".join((root.findtext(".//title") or "").split())
    # A site's menus and footers would be found for every question.
    mains = root.xpath("//main | //*[@role='main']")
    blocks = list(Walker().blocks(mains[0])) if len(mains) == 1 else []
    yield from blocks if any(block.text for block in blocks) else Walker().blocks(root)


def _is_hidden(element: Any) -> bool:
    by_style = re.search(r"(?i)display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)", element.get("style", ""))
    # Readers can open a part that is hidden "until-found", such as a folded section.
    return element.tag in _SKIPPED_TAGS or element.get("hidden") not in (None, "until-found") or bool(by_style)


def _page_label(element: Any) -> str | None:
    if element.tag not in ("span", "a", "div", "hr") or len(label := "".join(element.itertext()).strip()) > 20:
        return None
    if not _PAGE_BREAK.search(" ".join(element.get(name, "") for name in ("epub:type", "role", "class"))):
        return None
    found = re.findall(r"\w+", element.get("title") or element.get("aria-label") or label)
    return found[-1] if found else None


class Walker:
    """Converts HTML elements to blocks. It remembers the printed page number from one part of a book to the next."""

    def __init__(self) -> None:
        self.spot = NOWHERE
        self.titles: Mapping[str, Block] = {}
        """Headings from a table of contents, by the id of the element that they begin at."""
        self._text: list[str] = []
        self._next_page: str | None = None

    def blocks(self, root: Any) -> Blocks:
        """Yield the blocks of an element, leaving out its hidden descendants."""
        yield from self._walk(root)
        yield from self._flush()

    def _flush(self) -> Blocks:
        lines = (" ".join(line.split()) for line in "".join(self._text).split(_BREAK))
        self._text = []
        if (text := "\n".join(filter(None, lines))) not in ("", "-"):
            yield Block(text, spot=self.spot)
        if self._next_page:
            self.spot, self._next_page = Spot("page", self.spot.number, self._next_page), None

    def _write(self, text: str | None) -> Blocks:
        # A sentence that runs over the end of a page is kept whole, on the page where it begins.
        if text and self._next_page and (end := re.search(r"[.!?][\"”’)]?\s", text)):
            self._text.append(text[: end.end()])
            yield from self._flush()
            text = text[end.end() :]
        self._text.append(text or "")

    def _inner(self, element: Any) -> str:
        inner = Walker()
        text = " ".join(block.text for block in (*inner._content(element), *inner._flush()))
        self._next_page = inner.spot.label or self._next_page
        return " ".join(text.split())

    def _content(self, element: Any) -> Blocks:
        yield from self._write(element.text)
        for child in element:
            if isinstance(child.tag, str) and not _is_hidden(child):
                yield from self._walk(child)
            yield from self._write(child.tail)

    def _walk(self, element: Any) -> Blocks:
        tag = element.tag
        if title := self.titles.get(element.get("id")):
            yield from self._flush()
            yield replace(title, spot=self.spot)
        if label := _page_label(element):
            self._next_page = label
            if not re.search(r"[^.!?\"”’)\s]\s*$", "".join(self._text)[-20:]):
                yield from self._flush()
        elif tag in _HEADINGS:
            yield from self._flush()
            text = self._inner(element).rstrip("#¶ ")
            yield from self._flush()
            yield Block(text, "heading", self.spot, _HEADINGS[tag])
        elif tag == "pre":
            yield from self._flush()
            text = "".join(_verbatim(element))
            yield from (replace(block, line=0, spot=self.spot) for block in functions(text))
        elif tag == "table" and (rows := _data_rows(element)):
            yield from self._flush()
            yield from (Block(self._inner(caption), spot=self.spot) for caption in element.findall("caption"))
            for number, cells in enumerate(rows):
                yield Block(row_text([*map(self._inner, cells)]), "row" if number else "header", self.spot)
        elif tag in ("br", "img"):
            alternative = element.get("alt", "").strip()
            self._text.append(_BREAK if tag == "br" else f" [{alternative}] " * (" " in alternative))
        elif tag in _BLOCKS:
            if not re.fullmatch(r"(?:-|\d+\.)\s*", "".join(self._text)):  # a bullet waits for its paragraph
                yield from self._flush()
            if tag == "li":
                self._text = [self._bullet(element)]
            yield from self._content(element)
            yield from self._flush()
        else:
            self._text.append("^" * (tag == "sup" and (element.text or "").strip("-−").isdecimal()))
            yield from self._content(element)

    def _bullet(self, item: Any) -> str:
        parent = item.getparent()
        if parent is None or parent.tag != "ol":
            return "- "
        start = parent.get("start", "")
        return f"{parent.index(item) + (int(start) if start.isdecimal() else 1)}. "


def _verbatim(element: Any) -> Iterator[str]:
    for node in element.xpath(".//text() | .//br"):
        yield node if isinstance(node, str) else "\n"


def _data_rows(table: Any) -> list[list[Any]]:
    """Return the cells of each of a table's rows, or an empty list if the table is only used for layout."""
    rows = [row.xpath("./td | ./th") for row in table.xpath("./tr | ./*/tr")]
    is_layout = table.get("role") == "presentation" or table.xpath(".//table | .//h1 | .//h2")
    return [] if is_layout or all(len(cells) < 2 for cells in rows) else rows
