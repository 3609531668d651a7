"""Splitting a long text into parts that a platform accepts, without breaking a code block or a table."""

import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

from engine.chat.tables import PIPE, find_tables

_FENCE = re.compile(r" {0,8}(?P<marks>`{3,20}|~{3,20})(?P<language>[^`]{0,40})")


def fence_after(line: str, fence: str | None) -> str | None:
    """Return the opening fence of the code block that is open after `line`, or None. `fence` is the one before it."""
    found = _FENCE.fullmatch(line.rstrip())
    if not found:
        return fence
    if fence is None:
        return found[0].strip()
    return None if not found["language"] and found["marks"].startswith(_marks(fence)) else fence


def _marks(fence: str) -> str:
    return fence[: len(fence) - len(fence.lstrip(fence[0]))]


def _open_fence(text: str) -> str | None:
    fence = None
    for line in text.split("\n"):
        fence = fence_after(line, fence)
    return fence


def close_fence(text: str) -> str:
    """Return the text with its last code block closed, if that is open."""
    fence = _open_fence(text)
    return f"{text}\n{_marks(fence)}" if fence else text


def split(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Split the text into parts that each satisfy `fits`.

    A code block that is cut is closed and reopened, and a table that is cut gets its header again.
    """
    parts = []
    while not fits(close_fence(text)):
        head, rest = _cut(text, fits)
        head, rest = _cut_in_table(text, len(head), fits) or (head, rest)
        fence = _open_fence(head)
        parts.append(close_fence(head))
        text = f"{fence}\n{rest}" if fence else rest.lstrip("\n")
        if fence and rest.strip() == _marks(fence):
            text = ""
    return [part for part in [*parts, close_fence(text)] if part.strip()]


def _cut_in_table(text: str, cut: int, fits: Callable[[str], bool]) -> tuple[str, str] | None:
    """Return a better split if `cut` falls inside a table, or None. Platforms render no table without a header."""
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    table = next((one for one in find_tables(text) if starts[one.start] < cut < starts[one.stop] - 1), None)
    if not table:
        return None
    top, body = starts[table.start], starts[table.start + 2]
    header = text[top:body]
    # After the last row that fits, or else before the table.
    for start in (*reversed(starts[table.start + 3 : table.stop]), top):
        if start - 1 <= cut and text[:start].strip() and fits(text[:start].rstrip("\n")):
            return text[:start].rstrip("\n"), header * (start != top) + text[start:]
    # One row is too long for a part. The rest of it goes on in its own column, as long as that makes progress.
    row = lines[table.start + 2] if len(table) > 2 else ""
    length = bisect_left(range(1, len(row)), True, key=lambda end: not fits(text[: body + end]))
    for end in (row.rfind(" ", length // 2, length + 1), length):
        empty_cells = "| " * max(len(PIPE.findall(row[:end])) + (not row.lstrip().startswith("|")), 1)
        if end > len(empty_cells) and fits(text[: body + end]):
            return text[: body + end], header + empty_cells + text[body + end :].lstrip(" ")
    return None


def _cut(text: str, fits: Callable[[str], bool]) -> tuple[str, str]:
    limit = bisect_left(range(1, len(text)), True, key=lambda end: not fits(close_fence(text[:end])))
    # A cut must get past an opening fence, or the next part would begin where this one did.
    first_line = text.partition("\n")[0]
    floor = len(first_line) + 2 if fence_after(first_line, None) else 1
    in_code = _open_fence(text[:limit]) is not None
    for separator in ("\n",) if in_code else ("\n\n", "\n", " "):
        end = text.rfind(separator, floor if in_code else max(floor, limit // 2), limit + 1)
        while end > 0:
            if fits(close_fence(text[:end])):
                return text[:end], text[end + len(separator) :]
            end = text.rfind(separator, floor, end)
    while limit > floor and not fits(close_fence(text[:limit])):
        limit -= 1
    return text[: max(limit, floor)], text[max(limit, floor) :]
