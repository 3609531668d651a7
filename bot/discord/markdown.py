"""Rewriting the Markdown that Discord does not render into Markdown that it does."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.token import Token
from wcwidth import wcswidth

from engine.chat.tables import PIPE, block_parser, find_tables

_WIDEST_TABLE = 60  # a code block wraps in a narrow window, which scrambles its columns
_RULE = "─" * 16
_INLINE = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
_NESTING = re.compile(r"(?:[ \t>]|[-*+] |\d+[.)] )*")
_NOT_IN_CODE = re.compile(r"https?://|\]\(|<(?:[@#]|t:|a?:\w+:)|```|~~|\|\|")
"""Links, mentions, times, emoji, struck text and spoilers would not work in a code block, and a fence would end it."""
_KEEPS_ITS_PIPES = re.compile(r"`[^`]+`|(?<=\s)\|\|[^|\s][^|]*\|\|")
"""Matches inline code and spoilers, whose pipes do not separate cells."""
_IMAGE = re.compile(r"(?P<code>(`+).+?\2)|!\[(?P<title>[^\[\]\n]*)\]\((?P<address>https?://[^\s()]+)\)")
_TASK = re.compile(rf"\A({_NESTING.pattern}(?<=[-*+.)] ))\[([ xX])\] ")


def for_discord(text: str) -> str:
    """Return the text with its tables, rules, small headings, task lists and images in forms that Discord shows.

    What is inside a code fence stays as it is.
    """
    lines = text.split("\n")
    changed: dict[int, str | None] = {}
    """The replacements, by line number. None removes the line."""
    for token in block_parser().parse(text.replace("\r", " ")):
        if token.map:
            changed |= _block(token, lines, range(*token.map))
    for table in find_tables(text):
        rows = [lines[number] for number in table]
        changed |= dict.fromkeys(table) | {table.start: _table(rows)}
    shown = (changed[number] if number in changed else _line(line) for number, line in enumerate(lines))
    return "\n".join(line for line in shown if line is not None)


def draft_for_discord(text: str) -> str:
    """Rewrite an unfinished text like `for_discord`, leaving out last lines that may become a table's header."""
    start = re.search(r"(?m)^\|[^\n]*(?:\n[-|: ]*)?\Z", text)
    if start and not any(text.count("\n", 0, start.start()) in table for table in find_tables(text)):
        text = text[: start.start()].rstrip()
    return for_discord(text)


def _block(token: Token, lines: Sequence[str], span: range) -> dict[int, str | None]:
    """Return the replacements for the lines of one fence, rule or heading, by line number."""
    first, last = lines[span.start], lines[span[-1]] if span else ""
    if token.type == "fence":
        kept: dict[int, str | None] = {number: lines[number] for number in span}
        if token.markup[0] == "~" and "```" not in token.content:
            ends = [span.start, *[span[-1]] * (token.markup in last)]
            kept |= {number: re.sub("~{3,}", "```", lines[number], count=1) for number in ends}
        return kept
    if token.type == "hr":
        return {span.start: first[: first.index(token.markup[0])] + _RULE}
    if token.type == "heading_open" and token.markup == "-":  # in chat, dashes under a line are meant as a rule
        return {span[-1]: last[: last.index("-")] + _RULE}
    if token.type == "heading_open" and token.markup == "=" and len(span) == 2 and not token.level:
        return {span.start: f"# {_line(first)}", span[-1]: None}
    if token.type == "heading_open" and len(token.markup) > 3:
        before, _, title = first.partition(token.markup)
        title = re.sub(r" #+\Z", "", _line(title).strip()).replace("**", "")
        return {span.start: f"{before}**{title}**"} if title else {}
    return {}


def _line(line: str) -> str:
    line = _TASK.sub(lambda task: f"{task[1]}{'☐' if task[2] == ' ' else '☑'} ", line)
    return _IMAGE.sub(_as_link, line)


def _as_link(image: re.Match[str]) -> str:
    return image["code"] or (f"[{image['title']}]({image['address']})" if image["title"] else image["address"])


def _table(lines: Sequence[str]) -> str:
    """Return a table as an aligned code block, or as a list if it is too wide or would lose something in one."""
    margin = re.sub(r"[^ \t>].*", "", lines[1])
    # Not the parser's cells: it drops those of a row that has more than the header.
    header, rule, *rows = [_cells(line[len(margin) :] if line.startswith(margin) else line) for line in lines]
    cells = "".join(cell for row in (header, *rows) for cell in row)
    right_to_left = any(unicodedata.bidirectional(char) in ("R", "AL") for char in cells)
    block = _aligned([[_plain(cell) for cell in row] for row in (header, *rows)], rule)
    if right_to_left or _NOT_IN_CODE.search(cells) or not all(0 <= wcswidth(line) <= _WIDEST_TABLE for line in block):
        shown = [_item(header, row) for row in rows if any(row)] or [_item([], header)]
    else:
        shown = ["```", *block, "```"]
    return "\n".join(margin + line for line in shown)


def _cells(row: str) -> list[str]:
    row = _KEEPS_ITS_PIPES.sub(lambda found: PIPE.sub(r"\\|", found[0]), row)
    cells = [re.sub(r"(?i)\s*<br ?/?>\s*", " / ", cell).replace("\\|", "|").strip() for cell in PIPE.split(row)]
    return cells[not cells[0] : None if cells[-1] else -1]


def _plain(cell: str) -> str:
    """Return a cell's text without emphasis, which a code block would show as literal marks."""
    if re.search(r"\w\*+\w|__\w+__|\w:\\", cell):  # multiplication, a name in code, or a Windows path
        return cell.replace("`", "")
    return "".join(token.content for token in _INLINE.parseInline(cell)[0].children or ())


def _aligned(rows: Sequence[Sequence[str]], rule: Sequence[str]) -> list[str]:
    widths = [max(1, *map(wcswidth, column)) for column in zip_longest(*rows, fillvalue="")]
    to_the_right = {number for number, dashes in enumerate(rule) if dashes.endswith(":") and dashes[0] != ":"}

    def padded(number: int, cell: str) -> str:
        gap = " " * (widths[number] - wcswidth(cell))
        return gap + cell if number in to_the_right else cell + gap

    header, *body = ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
    return [header, "  ".join("-" * width for width in widths), *body]


def _item(header: Sequence[str], row: Sequence[str]) -> str:
    pairs = [(name.replace("**", ""), _line(cell)) for name, cell in zip_longest(header, row, fillvalue="") if cell]
    return "- " + "; ".join(f"**{name}:** {cell}" if name else cell for name, cell in pairs)
