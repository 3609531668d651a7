"""Numbered schema steps. A released step is never edited: add the next one."""

import asyncio
import sqlite3
import time
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import aiosqlite

from config.errors import CoterieError

COPY_SECONDS = 7 * 86400


def steps() -> list[str]:
    folder = files("engine.storage").joinpath("migrations")
    return [file.read_text("utf-8") for file in sorted(folder.iterdir(), key=lambda file: file.name)]


def require_known(version: int, name: object) -> None:
    if version > len(steps()):
        raise CoterieError(
            f"{name} has format {version}, and this Coterie knows only up to {len(steps())}. "
            "Upgrade Coterie; nothing was changed."
        )


def copy_database(source: Path, target: Path) -> None:
    """As it is at one instant, whoever is writing. `target` appears only when it is whole."""
    part = target.with_name(f"{target.name}.part")
    part.unlink(missing_ok=True)
    part.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(part)) as copy:
            original.backup(copy)
        part.replace(target)
    except sqlite3.Error as error:
        raise CoterieError(f"{source.name} cannot be copied ({error}). That needs room for it once more.") from None
    finally:
        part.unlink(missing_ok=True)


def drop_old_copies(path: Path) -> None:
    """They hold whatever has been forgotten since."""
    for copy in path.parent.glob(f"{path.name}.format-*"):
        if copy.stat().st_mtime < time.time() - COPY_SECONDS:
            copy.unlink()


async def migrate(connection: aiosqlite.Connection, path: Path) -> None:
    [(version,)] = await connection.execute_fetchall("PRAGMA user_version")
    require_known(version, path)
    await asyncio.to_thread(drop_old_copies, path)
    if 0 < version < len(steps()):
        await asyncio.to_thread(copy_database, path, path.with_name(f"{path.name}.format-{version}"))
    for number, step in enumerate(steps()[version:], start=version + 1):
        await connection.executescript(f"BEGIN;\n{step}\nPRAGMA user_version = {number};\nCOMMIT;")
