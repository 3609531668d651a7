"""Bytes to text, for files in whatever encoding people's programs have saved."""

import re
from contextlib import suppress

import chardet

from config.text import marked_encoding, may_be_western
from engine.memory.documents.blocks import Source

_UNSURE = 0.06
_SAMPLE_BYTES = 200_000
_MIXED_WORD = re.compile(r"[a-z][^\W\x00-\u036f\u1e00-\u1eff]{1,2}[a-z]")
"""Letters of another script inside a Latin word, which is what a wrong guess makes of accents."""


def decoded(data: bytes, declared: str = "") -> str:
    """Every kind of line end becomes a line feed, and a saved log loses its colours."""
    text = re.sub(r"\x1b\[[\d;]*[mK]", "", _decoded(data, declared))
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes, declared: str) -> str:
    if (marked := marked_encoding(data)) != "utf-8":
        return data.decode(marked, "replace")
    # A declaration is often wrong, and Latin-1 is what people call Windows-1252.
    for encoding in ("utf-8", re.sub(r"(?i)^(?:iso-?8859-1|latin-?1)$", "cp1252", declared)):
        with suppress(UnicodeError, LookupError):
            return data.decode(encoding)
    # From where it stops being plain ASCII, which in a long table can be late.
    first = re.search(rb"[\x80-\xff]", data)
    start = data.rfind(b"\n", 0, max(first.start() - 2000, 0)) + 1 if first else 0
    sample = data[start : start + _SAMPLE_BYTES]
    guess = chardet.detect(sample)
    encoding = guess["encoding"] or "utf-8"
    is_doubtful = may_be_western(sample) or _MIXED_WORD.search(sample.decode(encoding, "replace"))
    if guess["confidence"] < _UNSURE and is_doubtful:  # a few accents fit a dozen code pages
        encoding = "cp1252"
    return data.decode(encoding, "replace")


def text_of(source: Source, most: int = -1) -> str:
    source.file.seek(0)
    return decoded(source.file.read(most), source.charset)
