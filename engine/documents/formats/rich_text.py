"""Reading RTF files, without their hidden text."""

import re

from striprtf.striprtf import rtf_to_text

from engine.documents.blocks import Block, Blocks, Source, damaged, row_text
from engine.documents.formats.hidden import HIDDEN_TEXT
from engine.documents.formats.plain import prose_blocks

_TOKEN = re.compile(r"(?s)\\([a-zA-Z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+")


def read(source: Source) -> Blocks:
    """Yield the paragraphs and table rows of an RTF file."""
    data = source.read()
    if not data.rstrip(b"\0 \r\n").endswith(b"}"):
        raise damaged()
    page = re.search(rb"\\ansicpg(\d{3,4})\b", data[:1000])
    encoding = f"cp{int(page[1])}" if page else "cp1252"
    text = rtf_to_text(_without_hidden_text(source, data.decode(encoding, "replace")), encoding, errors="replace")
    in_table = False
    for line in text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").split("\n"):
        if line.endswith("|"):
            yield Block(row_text(line.split("|")), "row" if in_table else "header")
        else:
            yield from prose_blocks(line, lined=False)
        in_table = line.endswith("|") or (in_table and not line.strip())


def _without_hidden_text(source: Source, rtf: str) -> str:
    """Remove the characters under `\\v`, which holds until `\\v0`, `\\plain` or the end of its group."""
    if not re.search(r"\\v1?(?![a-z0-9])", rtf):
        return rtf
    kept, hidden = [], [False]
    for token in _TOKEN.finditer(rtf):
        if token[0] == "{":
            hidden.append(hidden[-1])
        elif token[0] == "}":
            hidden = hidden[:-1] or [False]
        elif token[1] in ("v", "plain"):
            hidden[-1] = token[1] == "v" and token[2] != "0"
        elif hidden[-1] and token[1] in (None, "u") and token[0] != "\\*":
            if token[0].strip():
                source.miss(HIDDEN_TEXT)
            continue
        kept.append(token[0])
    return "".join(kept)
