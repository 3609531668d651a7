"""Turning a file that a person saved into text."""

import codecs
import logging
import re

from config.errors import CoterieError

log = logging.getLogger(__name__)

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# Western text has an accent here and there. Runs of high bytes, or well-formed UTF-8 beside the
# bad byte, mean another encoding or damage, and guessing would garble the file silently.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2-\xdf][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}|[\x81\x8d\x8f\x90\x9d]")


def may_be_western(data: bytes) -> bool:
    return not _NOT_WESTERN.search(data)


def decode(data: bytes, name: str) -> str:
    """Read UTF-8, UTF-16 or Windows' western "ANSI". Every kind of line end becomes a line feed."""
    encoding = marked_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8" or not may_be_western(data):
            line = data[: error.start].decode(encoding, "ignore").count("\n") + 1
            raise CoterieError(
                f"{name}, line {line}: this is not valid {encoding.removesuffix('-sig').upper()} text. "
                "Save the file as UTF-8."
            ) from None
        log.warning("%s is not UTF-8, so it is read as Windows-1252.", name)
        text = data.decode("cp1252")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def marked_encoding(data: bytes) -> str:
    """What its first bytes show it to be, and UTF-8 if they show nothing."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[:2].count(0) == 1:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"


def storable(text: str) -> str:
    """Without NULs and halves of surrogate pairs, which JSON and terminals allow and SQLite does not."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text).replace("\0", "")
