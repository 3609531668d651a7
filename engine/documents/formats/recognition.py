"""Detecting a file's format from its content. Its name mostly serves to choose among plain-text formats."""

import importlib
import re
import zipfile
from pathlib import PurePosixPath

from config.errors import CoterieError
from config.text import decode_with_notice
from engine.chat.signatures import ZIP, is_binary, is_picture, is_sound
from engine.documents import limits
from engine.documents.blocks import Blocks, Source, damaged, locked

_READERS = {
    "PDF": "pdf:read", "Word": "word:read", "slides": "slides:read", "OpenDocument": "open_document:read",
    "RTF": "rich_text:read", "workbook": "workbook:read", "table": "separated:read", "EPUB": "book:read",
    "HTML": "markup:read", "e-mail": "mail:read", "Markdown": "plain:markdown", "text": "plain:prose",
    "code": "plain:code", "JSON": "data:read", "picture": "pictures:read",
}  # fmt: skip
_IN_A_ZIP = {
    "word/": "Word",
    "ppt/": "slides",
    "xl/": "workbook",
    "META-INF/container.xml": "EPUB",
    "content.xml": "OpenDocument",
}
_BY_NAME = {
    "table": "csv tsv", "JSON": "json jsonl ndjson ipynb geojson", "Markdown": "md markdown mdx", "e-mail": "eml",
    "HTML": "html htm xhtml",
    "code": "py pyi js jsx mjs cjs ts tsx java kt kts scala go rs c h cc cpp cxx hpp hh cs swift m mm rb php pl pm "
    "lua r jl dart ex exs erl hs ml clj lisp el sh bash zsh ps1 bat sql vue svelte css scss zig nim gd toml yaml yml "
    "xml ini cfg tf",
}  # fmt: skip
_NEVER_TEXT = "pdf docx pptx xlsx odt ods odp epub png jpg jpeg gif webp mp3 ogg wav m4a"
_SAMPLE_BYTES = 20_000
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_MAIL_HEADERS = re.compile(r"(?im)^(from|to|subject|date|received|mime-version|message-id): ")
_UNKNOWN = (
    "It is of a kind that cannot be read. Send PDF, Word, PowerPoint, Excel, OpenDocument, RTF, EPUB, HTML, e-mail, "
    "text, code, a picture or a recording."
)


def recognise(source: Source) -> str:
    """Return the name of a file's format. Raise `CoterieError` if it is empty, encrypted, too large or unsupported."""
    head, suffix = source.file.read(4096), PurePosixPath(source.name.lower()).suffix[1:]
    if not head:
        raise CoterieError("It is empty.")
    if head.startswith(ZIP):
        return _zipped(source)
    if head.startswith(b"\xd0\xcf\x11\xe0"):  # both encrypted files and those of Office 97
        if "EncryptedPackage".encode("utf-16-le") in source.read():
            raise locked()
        raise CoterieError("It is in an old Office format. Save it as DOCX, XLSX, PPTX or PDF.")
    if kind := _by_signature(source, head, suffix):
        return kind
    source.file.seek(0)
    sample = source.file.read(_SAMPLE_BYTES)
    # Leave bad bytes for the parser to reject: this sample may end inside a character, or not be text at all.
    text = decode_with_notice(sample, source.charset, "replace").text.lstrip()
    if not text:
        raise CoterieError("It is empty.")
    if len(_CONTROLS.findall(text)) > len(text) // 50:
        raise damaged() if suffix in _NEVER_TEXT.split() else CoterieError(_UNKNOWN)
    limits.check_text(source.file.seek(0, 2) // (4 if suffix in ("html", "htm", "eml") else 1))
    return next((kind for kind, suffixes in _BY_NAME.items() if suffix in suffixes.split()), "") or _textual(text)


def _by_signature(source: Source, head: bytes, suffix: str) -> str:
    """Return the kind that the file's first bytes show, unless it is a text that only quotes them."""
    source.file.seek(max(source.file.seek(0, 2) - len(head), 0))
    tail = source.file.read()
    if re.match(rb"(?:[^\n]{0,1000}\n)?[\s\xef\xbb\xbf]*%PDF-\d", head) and (
        suffix == "pdf" or is_binary(head) or re.search(rb"\bendobj\b", head) or b"startxref" in tail
    ):
        return "PDF"
    if re.match(rb"[\s\xef\xbb\xbf]*\{\\rtf", head) and (
        suffix in ("rtf", "doc") or tail.rstrip(b"\0 \r\n").endswith(b"}") or b"\\fonttbl" in head
    ):
        return "RTF"
    return "picture" if is_picture(head) else "sound" if is_sound(head) else ""


def _textual(text: str) -> str:
    """Guess the format of a text file from its content."""
    if re.match(r"(?is)(?:<\?xml[^>]*>\s*|<!--.{0,2000}?-->\s*){0,3}<(?:!doctype html|html|head|body)\b", text) and (
        re.search(r"(?i)</\w+>|<(?:p|br)\b|>\s*<", text)
    ):
        return "HTML"
    headers = text.partition("\n\n")[0]
    # A memo has From, To and Date too, but no address.
    if re.match(r"[\w-]+: ", text) and "@" in headers and len({*_MAIL_HEADERS.findall(headers.lower())}) > 2:
        return "e-mail"
    if re.match(r'\[?\s*\{\s*"', text):
        return "JSON"
    if (
        text.startswith("#!")
        or len(re.findall(r"(?m)^(?:def|func|fn|function|class) \w+.*[:{]$", text)) > ("```" in text) * 99
    ):
        return "code"
    if re.search(r"(?m)^#{1,3} \S.*\n\n|^```", text):
        return "Markdown"
    lines = text.split("\n")[:20]
    for separator in "\t;,":
        counts = {line.count(separator) for line in lines if line}
        if len(lines) > 3 and len(counts) == 1 and counts != {0} and ", " not in lines[0]:
            return "table"
    return "text"


def _zipped(source: Source) -> str:
    """Return the format of a ZIP-based document, after checking its unpacked size and that it is not encrypted."""
    try:
        entries = zipfile.ZipFile(source.file).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise damaged() from None
    # zipfile never gives more of an entry than the size that it states.
    if sum(entry.file_size for entry in entries) > limits.UNPACKED_BYTES:
        raise CoterieError(f"Unpacked, it is over the limit of {limits.UNPACKED_BYTES // 10**6} MB.")
    if any(entry.flag_bits & 1 for entry in entries):
        raise locked()
    for start, kind in _IN_A_ZIP.items():
        if any(entry.filename.startswith(start) for entry in entries):
            return kind
    raise CoterieError("It is an archive. Unpack it, and send the files in it.")


def read(source: Source, kind: str) -> Blocks:
    """Yield a file's blocks with the parser for its format. Parsers are imported on demand, as that takes seconds."""
    module, function = _READERS[kind].split(":")
    reader = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    source.file.seek(0)
    try:
        yield from reader(source)
        if kind in ("workbook", "OpenDocument"):
            yield from importlib.import_module(f"{__package__}.pictures").in_archive(source)
    except (CoterieError, MemoryError):
        raise
    except Exception as error:  # each library has its own exceptions, and a broken file raises built-in ones too
        raise damaged() from error
