"""Detecting the page numbers that a PDF prints but does not declare. Most books' page 1 is not the file's first."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from engine.language.en.document_parts import label_of

_ALONE = re.compile(r"(?i)[-–—\s]*(?:page )?(\d{1,4})(?: ?(?:of|/) ?\d{1,4})?[-–—\s]*")
_IN_A_HEAD = re.compile(r"(\d{1,4}) +[^\d.].{0,60}|.{0,60}[^\d.,] +(\d{1,4})")
_LEAST_LINES = 5
"""A page with fewer lines is not searched for a running head, since "Step 2" may be all that it says."""
_LEAST_AGREEING = 3


def _offsets(lines: Sequence[str], number: int) -> set[int]:
    """Return how far each number at the top or bottom of a page differs from the page's position in the file."""
    found = set()
    for line in (*lines[:1], *lines[-2:]):
        is_head = len(lines) >= _LEAST_LINES and not ((label := label_of(line)) and label[0] and len(line.split()) == 2)
        if printed := _ALONE.fullmatch(line) or (is_head and _IN_A_HEAD.fullmatch(line)):
            found.add(int(printed[printed.lastindex or 1]) - number)
    return found


class PageNumbers:
    """Tracks the offset between a PDF's printed page numbers and the pages' positions in the file."""

    def __init__(self, sample: Iterable[tuple[Sequence[str], int]]) -> None:
        """Estimate the offset from a sample of pages, each given as its lines and its position in the file."""
        pages = [_offsets(lines, number) for lines, number in sample]
        [(offset, count)] = Counter(one for page in pages for one in page).most_common(1) or [(0, 0)]
        self._offset = offset if count >= max(_LEAST_AGREEING, len(pages) / 2) else None
        self._before: set[int] = set()

    def read(self, lines: list[str], number: int) -> str:
        """Return a page's printed number, or "" if no numbering was found. Blank a line that holds only that."""
        if self._offset is None:
            return ""
        offsets = _offsets(lines, number)
        if self._offset not in offsets and (agreed := offsets & self._before):  # after plates that have no numbers
            self._offset = min(agreed)
        self._before, printed = offsets, number + self._offset
        for at in (0, -2, -1) if lines[1:] else ():
            if (alone := _ALONE.fullmatch(lines[at])) and int(alone[1]) == printed:
                lines[at] = ""
        return str(printed) if printed > 0 else f"{number} of the file"
