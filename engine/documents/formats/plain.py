"""Reading plain text, Markdown and source code."""

import re
from collections.abc import Iterator
from dataclasses import replace

from markdown_it import MarkdownIt

from engine.documents.blocks import Block, Blocks, Source, row_text
from engine.documents.code import functions
from engine.language.en.document_parts import is_division

_HEADING_CHARACTERS = 80
_FRONT_MATTER = re.compile(r"---\n(?:[\w-]+:.*\n)(?:.*\n){0,50}?---\n")


def paragraphs(text: str) -> Iterator[tuple[str, int]]:
    """Yield each paragraph of a text, with the number of its first line."""
    line, position = 1, 0
    for found in re.finditer(r"(?m)^.*\S.*(?:\n.*\S.*)*", text):
        line += text.count("\n", position, found.start())
        position = found.start()
        yield found[0], line


def prose_blocks(text: str, *, lined: bool) -> Blocks:
    """Yield the headings and paragraphs of plain text, with their line numbers if `lined` is set."""
    for paragraph, line in paragraphs(text):
        first, _, rest = paragraph.partition("\n")
        is_short = len(paragraph) <= _HEADING_CHARACTERS and "\n" not in rest
        if is_short and is_division(first) and not is_division(rest):
            yield Block(
                paragraph.strip(),
                "heading",
                level=1 + (not re.match(r"(?i)\s*(?:part|book|act)", first)),
                line=line * lined,
            )
        elif underline := len(first) <= _HEADING_CHARACTERS and re.match(r"([=~-])\1{2,}\s*(?:\n|$)", rest):
            yield Block(first.strip(), "heading", level=1 + "=-~".index(underline[1]), line=line * lined)
            yield Block(rest[underline.end() :], line=(line + 2) * lined)
        else:
            yield from _items(paragraph, line * lined)


def _items(text: str, line: int) -> Blocks:
    """Yield a paragraph as one block for each numbered item, so that items can be asked for individually."""
    for item in re.split(r"\n(?=\d{1,3}(?:\.\d{1,3})*[.)]? |[A-Z][a-z]+ \d[\d.]*[.:])", text):
        yield Block(item, line=line)
        line += (item.count("\n") + 1) * bool(line)


def prose(source: Source) -> Blocks:
    """Return the blocks of a plain text file."""
    return prose_blocks(source.text(), lined=True)


def code(source: Source) -> Blocks:
    """Return the blocks of a source file, one for each function."""
    return functions(source.text())


def markdown(source: Source) -> Blocks:
    """Return the blocks of a Markdown file."""
    return markdown_blocks(source.text())


def markdown_blocks(text: str) -> Blocks:
    """Yield the headings, table rows, functions and paragraphs of a Markdown text, with their line numbers."""
    lines, done = text.split("\n"), 0
    if front := _FRONT_MATTER.match(text):  # it would pass for a heading
        yield Block(front[0].strip("-\n"), line=2)
        text = "\n" * (done := front[0].count("\n")) + text[front.end() :]
    tokens = MarkdownIt().enable("table").disable("inline").parse(text)
    for number, token in enumerate(tokens):
        if token.level or not token.map:
            continue
        start, end = token.map
        yield Block("\n".join(lines[done:start]).strip(), line=done + 1)  # link definitions have no token
        done = end
        if token.type == "heading_open":
            yield Block(tokens[number + 1].content, "heading", level=int(token.tag[1]), line=start + 1)
        elif token.type == "table_open":
            for row in (start, *range(start + 2, end)):
                cells = re.split(r"(?<!\\)\|", lines[row].strip().removeprefix("|"))
                yield Block(row_text(cells), "header" if row == start else "row", line=row + 1)
        elif token.type == "fence":
            yield from functions(token.content, start + 2)
        else:
            yield from _items("\n".join(lines[start:end]), start + 1)
    yield Block("\n".join(lines[done:]).strip(), line=done + 1)


def with_typed_headings(blocks: Blocks) -> Blocks:
    """Turn short paragraphs such as "Chapter 2: Tides" into headings, since many people use bold and no style."""
    for block in blocks:
        is_heading = (
            block.kind == "text" and len(block.text) < 60 and is_division(block.text) and block.text[-1].isalpha()
        )
        yield replace(block, kind="heading", level=1) if is_heading else block
