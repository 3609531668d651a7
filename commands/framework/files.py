"""Files for commands: a path at the terminal, and an attachment anywhere else."""

import asyncio
from pathlib import Path

from commands.framework.declare import Context, Reply
from config.errors import CoterieError
from engine.chat.card_files import MAX_FILE_BYTES
from engine.chat.gateway import Attachment, File


async def attachments(context: Context) -> tuple[Attachment, ...]:
    """Return the command's attachments, or else that of the message that it replies to."""
    incoming = context.incoming
    if incoming.attachments or not incoming.replied_attachment:
        return incoming.attachments
    return (file,) if (file := await incoming.replied_attachment()) else ()


async def take_file(context: Context, path: str) -> File:
    """Return the file at that path at the terminal, or else the command's attachment."""
    if context.gateway.on_host and path:
        return await asyncio.to_thread(_read, context.path(path))
    for file in await attachments(context):
        return File(file.name, await context.gateway.download(file.address, MAX_FILE_BYTES))
    raise CoterieError(
        "Give the file's path, in quotes if it has spaces."
        if context.gateway.on_host
        else "Upload the file with this command, or send the command as a reply to it."
    )


def _read(name: str) -> File:
    try:
        path = Path(name).expanduser()
        if not path.is_file():
            raise CoterieError(f"There is no file {name}. Put a path with spaces in quotes.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CoterieError(f"{path.name} is over {MAX_FILE_BYTES // 10**6} MB.")
        return File(path.name, path.read_bytes())
    except (OSError, RuntimeError) as error:
        raise CoterieError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.") from None


async def give_file(context: Context, name: str, data: bytes) -> Reply:
    """Write the file at the terminal, or else return a reply that has it attached."""
    if context.gateway.on_host:
        return Reply(f"Wrote {await asyncio.to_thread(_write, context.path(name), data)}.")
    return Reply(file=File(Path(name).name, data))


def _write(name: str, data: bytes) -> Path:
    try:
        path = Path(name).expanduser().resolve()
        with path.open("xb") as file:
            file.write(data)
    except FileExistsError:
        raise CoterieError(f"{name} already exists. Give another file name.") from None
    except (OSError, RuntimeError) as error:
        raise CoterieError(f"{name} cannot be written: {getattr(error, 'strerror', error)}.") from None
    return path
