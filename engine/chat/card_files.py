"""Reading and writing card and avatar files. Pictures are decoded in a child process with resource limits."""

import base64
from contextlib import aclosing
from typing import Any

from config.errors import CoterieError
from config.text import decode
from engine.chat.cards import Card, card_json, parse_card
from engine.chat.signatures import ZIP, is_picture
from engine.work.child import Caps, Child

MAX_FILE_BYTES = 20_000_000


async def _pictures(method: str, picture: bytes | None, **arguments: Any) -> tuple[bytes, str | None]:
    caps = Caps(call_seconds=30, memory_bytes=2 * 2**30, nice=5)
    async with aclosing(Child("Reading the picture", "engine.chat.picture_worker:Worker", caps=caps)) as child:
        png, text = await child.call(method, picture=base64.b64encode(picture or b"").decode(), **arguments)
    return base64.b64decode(png), text


async def read_card(name: str, data: bytes) -> tuple[Card, bytes | None]:
    """Return the card in a JSON or picture file, and its avatar if any. The file's content decides its type."""
    if data.startswith(ZIP):
        raise CoterieError(f"{name} is a CHARX or ZIP archive. Unpack it and import its card.json.")
    if not is_picture(data):
        return parse_card(decode(data, name)), None
    avatar, embedded = await _pictures("read", data)
    if not embedded:
        raise CoterieError(f"{name} is a picture with no character card in it. Some sites strip it; get the original.")
    try:
        text = decode(base64.b64decode(embedded + "=="), name)
    except ValueError:
        raise CoterieError(f"The card inside {name} is damaged.") from None
    return parse_card(text), avatar


async def read_avatar(data: bytes) -> bytes:
    """Return a picture as a PNG avatar, limited in size and without metadata."""
    return (await _pictures("read", data))[0]


async def small_avatar(avatar: bytes) -> bytes:
    """Return the avatar scaled down to fit Discord's limit of 256 KB."""
    return (await _pictures("read", avatar, pixels=200))[0]


async def card_png(card: Card, avatar: bytes | None) -> bytes:
    """Return the card as a PNG. It embeds versions 2 and 3, so that older programs can read it too."""
    chunks = {
        key: base64.b64encode(card_json(card, version).encode()).decode()
        for key, version in (("chara", 2), ("ccv3", 3))
    }
    return (await _pictures("write", avatar, chunks=chunks))[0]
