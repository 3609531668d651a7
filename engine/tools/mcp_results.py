"""Turning what an MCP tool returns into text for the model and files for the chat."""

import base64
import json
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from config.errors import CoterieError
from config.text import decode
from engine.chat.gateway import File
from engine.tools.endpoints import redacted
from engine.tools.tool import FILE_BYTES, Result, shortened

REASON_CHARACTERS = 600
_MOST_FILES = 4
_NAME_CHARACTERS = 80
_TEXT_TYPES = re.compile(r"text/|application/(?:.+\+)?(?:json|xml|yaml|toml)\b")


def _file_name(address: str, mime_type: str) -> str:
    """Make a harmless file name from the end of an address, with the type's suffix if it has none of its own."""
    last = re.split(r"[/\\]", unquote(re.split(r"[?#]", address)[0]))[-1]
    name = re.sub(r"[^\w.-]+", "_", last)[-_NAME_CHARACTERS:].strip("._") or "file"
    return name if "." in name else name + (mimetypes.guess_extension(mime_type.partition(";")[0].strip()) or "")


def _attach(files: list[File], address: str, mime_type: str, encoded: str, secret: str | None) -> str:
    """Add a file to those that are posted, and return what the model is told of it, or of why it is not."""
    name = _file_name(redacted(address, secret), mime_type)
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"{name} was not posted: its data is damaged."
    if len(data) > FILE_BYTES:
        return f"{name} was not posted: it is over {FILE_BYTES // 10**6} MB."
    text = ""
    if _TEXT_TYPES.match(mime_type or mimetypes.guess_type(name)[0] or ""):
        with suppress(CoterieError):  # then it is a file like any other
            text = f" It says:\n{decode(data, name)}"
    if not data:
        return f"{name} was not posted: it is empty."
    if len(files) >= _MOST_FILES:
        return f"{name} was not posted: one call posts at most {_MOST_FILES} files.{text}"
    struck = redacted(data.decode(errors="surrogateescape"), secret).encode(errors="surrogateescape")
    files.append(File(name, struck))
    return f"{name} has been posted.{text or ' You cannot see what is in it.'}"


def _describe(part: Any, files: list[File], secret: str | None) -> str:
    match part.type:
        case "text":
            return str(part.text)
        case "resource_link":
            about = ". ".join(filter(None, (part.title, part.description, part.mime_type)))
            return f"{part.name} is at {part.uri}" + f" ({about})" * bool(about)
        case "resource" if hasattr(part.resource, "text"):
            return f"{part.resource.uri} says:\n{part.resource.text}"
        case "resource":
            own = part.resource
            return f"From {own.uri}: {_attach(files, own.uri, own.mime_type or '', own.blob, secret)}"
        case "image" | "audio":
            return _attach(files, part.type, part.mime_type, part.data, secret)
    return f"A part of the kind {part.type} was left out: it cannot be read."


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, dict | list):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from _leaves(inner)
    else:
        yield data


def _repeats(text: str, data: Any) -> bool:
    """Return True if the text already has every value in the data, as it does on most servers."""
    return bool(text) and all(str(leaf) in text or json.dumps(leaf) in text for leaf in _leaves(data))


def mcp_result(answer: Any, called: str, secret: str | None) -> Result:
    """Convert the result of a call, which is shown in the chat as `called`. The server's key is redacted."""
    files: list[File] = []
    text, value = "\n".join(_describe(part, files, secret) for part in answer.content).strip(), None
    if answer.structured_content is not None:
        data = redacted(json.dumps(answer.structured_content, ensure_ascii=False), secret)
        text = text if _repeats(text, answer.structured_content) else f"{text}\n{data}".strip()
        with suppress(ValueError):
            value = json.loads(data)
    text = redacted(text, secret)
    if answer.is_error:
        reason = shortened(text, REASON_CHARACTERS) or "The server gave no reason."
        return Result(f"It failed: {reason}", f"could not use {called}", files=files, failed=True)
    is_wrapped = isinstance(value, dict) and [*value] == ["result"]
    value = value["result"] if value and is_wrapped else value
    return Result(text or "It was done, and returned nothing.", f"used {called}", files=files, value=value)
