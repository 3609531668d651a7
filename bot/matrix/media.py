"""Upload files to the homeserver, and download them from it."""

import asyncio
import hashlib
import json
import mimetypes
from io import BytesIO
from typing import Any
from urllib.parse import quote

import aiohttp
from nio.crypto.attachments import decrypt_attachment
from nio.exceptions import EncryptionError

from bot.matrix.account import ask, check_status
from config.errors import CoterieError
from config.text import storable
from engine.chat.gateway import Attachment, Refused, TemporaryDownloadError, Unreachable, load_state, save_state
from engine.chat.matrix_events import field
from engine.storage.database import Database


async def _upload(client: Any, name: str, data: bytes, *, encrypt: bool) -> tuple[str, dict[str, Any] | None]:
    keys = None

    async def uploading() -> Any:
        nonlocal keys
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        response, keys = await client.upload(
            BytesIO(data), kind, None if encrypt else name, encrypt, filesize=len(data)
        )
        return response

    return (await ask(uploading())).content_uri, keys


async def file_content(client: Any, room_id: str, name: str, data: bytes) -> dict[str, Any]:
    """Upload a file, encrypted if the room is, and return the content of a message that carries it."""
    url, keys = await _upload(client, name, data, encrypt=client.rooms[room_id].encrypted)
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    # A card is never m.image: clients would offer a thumbnail to save, which has lost what is inside.
    is_media = kind.startswith(("image/png", "image/jpeg", "image/webp", "audio/")) and b"tEXtchara\0" not in data
    info, msgtype = {"size": len(data), "mimetype": kind}, f"m.{kind.partition('/')[0] if is_media else 'file'}"
    content = {"msgtype": msgtype, "body": name, "filename": name, "info": info, "m.mentions": {}}
    return content | ({"file": keys | {"url": url}} if keys else {"url": url})


async def avatar_url(client: Any, db: Database, picture: bytes) -> str | None:
    """Return an avatar's URL, uploading it only once. Return None on failure, so that the message is still sent."""
    key = f"matrix {client.user_id} avatar {hashlib.sha256(picture).hexdigest()}"
    if not (url := await load_state(db, key)):
        try:
            url, _ = await _upload(client, "avatar.png", picture, encrypt=False)
        except (Refused, Unreachable):
            return None
        await save_state(db, key, url)
    return url


def attachment(content: Any) -> Attachment | None:
    """Return the file in a message's content, or None if it has none."""
    if not (url := _url(content)):
        return None
    name, size = storable(str(content.get("filename") or content.get("body")))[:100], field(content, "info", "size")
    is_voice = content.get("msgtype") == "m.audio" and not {"org.matrix.msc3245.voice", "m.voice"}.isdisjoint(content)
    return Attachment(name, json.dumps([url, content.get("file")]), size if isinstance(size, int) else 0, is_voice)


async def download(client: Any, address: str, most_bytes: int) -> bytes:
    """Download and decrypt an attachment. Raise `CoterieError` if it is too large or cannot be fetched."""
    url, keys = json.loads(address)
    try:
        data = await _download(client, url, most_bytes)
        if keys:
            data = await asyncio.to_thread(
                decrypt_attachment, data, keys["key"]["k"], keys["hashes"]["sha256"], keys["iv"]
            )
    except (Unreachable, aiohttp.ClientError, TimeoutError):
        raise TemporaryDownloadError("The homeserver could not be reached to fetch it. Upload it again.") from None
    except (Refused, EncryptionError, LookupError, TypeError):
        raise CoterieError("It could not be fetched from the homeserver. Upload it again.") from None
    return data


def _url(content: object) -> str | None:
    url = field(content, "file", "url") or field(content, "url")
    return url if isinstance(url, str) and url.startswith("mxc://") else None


async def _download(client: Any, url: str, limit: int) -> bytes:
    """Download at most `limit` bytes. nio's own download has no limit, and a message's stated size may be false."""
    server, _, media = url.removeprefix("mxc://").partition("/")
    if not server.strip(".") or not media.strip("."):
        raise Refused("not a media address")
    path = f"/_matrix/client/v1/media/download/{quote(server, safe='')}/{quote(media, safe='')}"
    async with await client.send("GET", path, headers={"Authorization": f"Bearer {client.access_token}"}) as response:
        check_status(response)
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            if max(len(data), response.content_length or 0) > limit:
                raise CoterieError(f"It is over the limit of {limit // 10**6} MB.")
    return bytes(data)
