"""Turning a file that a person saved into text."""

import logging
import re
from typing import IO, NamedTuple

from config.errors import CoterieError

log = logging.getLogger(__name__)

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = (
    *_UNICODE,
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874", "cp866"),
    *(
        "iso8859-2",
        "iso8859-5",
        "koi8-r",
        "koi8-u",
        "mac-roman",
        "cp932",
        "euc-jp",
        "iso2022-jp",
        "gb18030",
        "big5",
        "cp949",
    ),
)
"""The encodings that current programs save in. Adding more would make wrong guesses about short files likelier."""
_SAMPLE_BYTES = 2**20
_PLAIN = re.compile(rb"[\t\n\r -~]*")
HOME_CHARSET = "iso-8859-1"
"""The encoding of home files that are not Unicode. One accent in a password is too little to guess from."""


class Decoded(NamedTuple):
    """A file's text, with a notice if its encoding was guessed."""

    text: str
    notice: str
    """A sentence for the file's owner if the encoding is a guess, and otherwise empty."""


def _guess_encoding(data: bytes, declared: str = "") -> tuple[str, str, str]:
    """Return the codec for these bytes, its usual name, and a notice if it is a guess."""
    import chardet
    from chardet.output_names import PREFERRED_SUPERSET
    from chardet.registry import lookup_encoding

    stated: str = lookup_encoding(declared) or "utf-8"
    stated = PREFERRED_SUPERSET.get(stated, stated)  # as browsers read it: ISO-8859-1 is Windows-1252
    candidates = _ENCODINGS if stated in _UNICODE else (*_UNICODE, stated)
    guess = chardet.detect(
        data, include_encodings=candidates, max_bytes=len(data) or 1, compat_names=False, no_match_encoding=None
    )
    encoding = "utf-8" if _is_damaged_utf8(data) else guess["encoding"] or "utf-8"
    shown = encoding.removesuffix("-sig").upper().replace("CP125", "Windows-125")
    notice = f"It is not UTF-8, and was read as {shown}. If letters are wrong, save it as UTF-8."
    return encoding, shown, notice * (not (encoding.startswith("utf") or encoding == lookup_encoding(declared)))


def decode_with_notice(data: bytes, declared: str = "", errors: str = "strict") -> Decoded:
    """Decode a file, making every kind of line end a line feed. A bad byte raises `CoterieError` with its line.

    `declared` is the charset that came with it, as in a mail's header. It may still be Unicode.
    """
    if _PLAIN.fullmatch(data):  # as most configs are, and loading the guesser would slow every start
        return Decoded(_with_line_feeds(data.decode("ascii")), "")
    encoding, shown, notice = _guess_encoding(data, declared)
    try:
        text = _with_line_feeds(data.decode(encoding, errors))
    except UnicodeDecodeError as error:
        line = _with_line_feeds(error.object[: error.start].decode(encoding, "ignore")).count("\n") + 1
        raise CoterieError(f"Line {line}: this is not valid {shown} text. Mend it, and save as UTF-8.") from None
    return Decoded(text, notice * (not text.isascii()))


def stream_encoding(file: IO[bytes]) -> tuple[str, str]:
    """Return the codec for a file that is too large to decode at once, and a notice if it is a guess."""
    sample = head = file.read(_SAMPLE_BYTES)
    while sample.isascii() and sample and b"\0" not in head:  # plain ASCII tells nothing
        sample = file.read(_SAMPLE_BYTES)
    encoding, _, notice = _guess_encoding(sample or head)
    return "utf-8-sig" if encoding == "utf-8" else encoding, notice * bool(sample)


def _is_damaged_utf8(data: bytes) -> bool:
    """Return True for UTF-8 with a few bad bytes, which is refused: any guess at it would garble every letter."""
    valid = data.decode("utf-8", "ignore")
    bad_bytes = len(data) - len(valid.encode())
    return b"\0" not in data and 0 < bad_bytes <= len(valid) - len(valid.encode("ascii", "ignore"))


def decode(data: bytes, name: str, declared: str = "") -> str:
    """Decode the file called `name`, as `decode_with_notice` does, and log the notice."""
    try:
        text, notice = decode_with_notice(data, declared)
    except CoterieError as error:
        raise CoterieError(f"{name}, {str(error)[0].lower()}{str(error)[1:]}") from None
    if notice:
        log.warning("%s: %s", name, notice)
    return text


def _with_line_feeds(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def storable(text: str) -> str:
    """Return the text without NULs and lone surrogates, which JSON and terminals allow but SQLite does not."""
    if text.isascii():
        return text.replace("\0", "")
    return re.sub("[\ud800-\udfff]", "\ufffd", text).replace("\0", "")
