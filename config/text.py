"""Turning a file that a person saved into text."""

import logging
import re
from typing import NamedTuple

from config.errors import CoterieError

log = logging.getLogger(__name__)

_WESTERN = "cp1252"
_WESTERN_MARGIN = 0.02
"""A few accents fit a dozen code pages about equally. Another must lead Windows-1252 by this much confidence."""


class Decoded(NamedTuple):
    text: str
    notice: str
    """A sentence for the file's owner if the encoding is a guess, and otherwise empty."""


def detect_encoding(data: bytes, declared: str = "") -> str:
    """Return the codec for `data`. A `declared` charset wins if it fits, except over UTF-8, as it is often wrong."""
    if _is_mostly_utf8(data):
        return "utf-8"
    import chardet
    from chardet.output_names import PREFERRED_SUPERSET
    from chardet.registry import lookup_encoding

    stated = lookup_encoding(declared) or ""
    head_start = {_WESTERN: _WESTERN_MARGIN, PREFERRED_SUPERSET.get(stated, stated): 1}
    # chardet judges by the first 16 kB, and a long table's first accent can come later.
    sample = re.sub(rb"\A[\t\n\r -~]+\n", b"", data)
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, prefer_superset=True, compat_names=False, exclude_encodings=["mac-cyrillic"]
    )
    best = max(guesses, key=lambda guess: guess["confidence"] + head_start.get(guess["encoding"] or "", 0))
    return best["encoding"] or "utf-8"


def _is_mostly_utf8(data: bytes) -> bool:
    """Tell whether `data` is UTF-8, perhaps with a few bad bytes. chardet rules UTF-8 out for a single one."""
    if re.search(rb"\0|\x1b\$", data[:4096]):  # UTF-16 and ISO-2022 can be valid UTF-8 too
        return False
    valid = data.decode("utf-8", "ignore")
    bad_bytes = len(data) - len(valid.encode())
    return not bad_bytes or bad_bytes <= len(valid) - len(valid.encode("ascii", "ignore"))


def decode_with_notice(data: bytes, declared: str = "") -> Decoded:
    """Decode a file, making every kind of line end a line feed. A bad byte raises `CoterieError` with its line."""
    encoding = detect_encoding(data, declared)
    shown = encoding.removesuffix("-sig").upper().replace("CP125", "Windows-125")
    try:
        text = _with_line_feeds(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = _with_line_feeds(error.object[: error.start].decode(encoding, "ignore")).count("\n") + 1
        raise CoterieError(f"Line {line}: this is not valid {shown} text. Mend it, and save as UTF-8.") from None
    is_guess = not (encoding.startswith("utf") or text.isascii() or declared)
    return Decoded(
        text, f"It is not UTF-8, and was read as {shown}. If letters are wrong, save it as UTF-8." * is_guess
    )


def decode(data: bytes, name: str) -> str:
    """Decode the file called `name`, as `decode_with_notice` does, and log the notice."""
    try:
        text, notice = decode_with_notice(data)
    except CoterieError as error:
        raise CoterieError(f"{name}, {str(error)[0].lower()}{str(error)[1:]}") from None
    if notice:
        log.warning("%s: %s", name, notice)
    return text


def _with_line_feeds(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def storable(text: str) -> str:
    """Without NULs and halves of surrogate pairs, which JSON and terminals allow and SQLite does not."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text).replace("\0", "")
