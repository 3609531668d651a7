"""Cutting text into sentences."""

import re
from itertools import pairwise

_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b[DM]r)(?<!\bMrs)(?<!\b[MS][st])(?<![.!?])[.!?]+\s+|[\n。！？]+")


def sentences(text: str) -> list[str]:
    ends = [0, *(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]
    return [sentence for start, end in pairwise(ends) if (sentence := text[start:end].strip())]
