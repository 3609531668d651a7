"""Reading JSON, JSON Lines and Jupyter notebooks. The result does not depend on indentation or escaping."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from engine.documents.blocks import Block, Blocks, Source, Spot, damaged
from engine.documents.code import functions
from engine.documents.formats.plain import markdown_blocks, prose_blocks

_RECORD_CHARACTERS = 600


def _values(text: str) -> Iterator[Any]:
    # Numbers stay as they are written: 1.10 may be a version.
    decoder, position = json.JSONDecoder(parse_float=str, parse_int=str, strict=False), 0
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        value, position = decoder.raw_decode(text, position)
        yield value


def read(source: Source) -> Blocks:
    """Yield the blocks of a JSON file or a notebook. Text that only resembles JSON is read as prose."""
    text = source.text().rstrip()
    try:
        values = list(_values(text))
    except json.JSONDecodeError as error:
        is_named_json = source.name.lower().endswith(("json", ".jsonl", ".ipynb"))
        is_unfinished = error.pos >= len(text) or error.msg.startswith("Unterminated")
        if error.pos >= len(text) or (text[-1] not in "]}" and (is_named_json or is_unfinished)):
            raise damaged() from None
        # Settings with comments or trailing commas, or a text that only begins with some JSON.
        yield from prose_blocks(text, lined=True)
        return
    value = values[0] if len(values) == 1 else values
    if isinstance(value, dict) and "nbformat" in value and "cells" in value:
        yield from _notebook(value["cells"])
    else:
        yield from _records(value, "", "")


def _inline(value: Any, *, top: bool = False) -> str:
    if isinstance(value, dict):
        text = "; ".join(f"{key}: {_inline(inner)}" for key, inner in value.items())
        return text if top else f"{{{text}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _records(value: Any, path: str, top: str) -> Blocks:
    """Yield a JSON value as blocks, splitting a large one. Each is labelled with its path and its parent's name."""
    text = _inline(value, top=True)
    if not isinstance(value, dict | list) or (path and len(text) <= _RECORD_CHARACTERS):
        yield Block(f"{path}: {text}" if path else text, spot=Spot(label=top))
    elif isinstance(value, list):
        for number, inner in enumerate(value):
            yield from _records(inner, f"{path}[{number}]", top)
    else:
        name = value.get("name") or value.get("title")
        path += f" ({name[:60]})" if path and isinstance(name, str) else ""
        for key, inner in value.items():
            own = key[:60] if isinstance(inner, dict | list) and len(_inline(inner)) > _RECORD_CHARACTERS else ""
            yield from _records(inner, f"{path}.{key}" if path else key, top or own)


def _notebook(cells: list[dict[str, Any]]) -> Blocks:
    for number, cell in enumerate(cells, 1):
        text = "".join(cell.get("source", ""))
        printed = [Block("".join(output.get("text", ""))[:2000]) for output in cell.get("outputs", ())]
        for block in (*(functions(text) if cell["cell_type"] == "code" else markdown_blocks(text)), *printed):
            yield replace(block, line=0, spot=Spot(label=f"cell {number}"))
