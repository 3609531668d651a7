"""Applying the numbered schema migrations. Never edit a released migration: add a new one."""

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
    """Return the SQL of each migration, in order."""
    folder = files("engine.storage").joinpath("migrations")
    return [file.read_text("utf-8") for file in sorted(folder.iterdir(), key=lambda file: file.name)]


def require_known(version: int, name: object) -> None:
    """Raise `CoterieError` if the schema version is newer than this Coterie knows."""
    if version > len(steps()):
        raise CoterieError(
            f"{name} has format {version}, and this Coterie knows only up to {len(steps())}. "
            "Upgrade Coterie; nothing was changed."
        )


def copy_database(source: Path, target: Path) -> None:
    """Copy a consistent snapshot of a database, even while it is in use. `target` appears only when complete."""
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
    """Delete pre-migration copies that are over a week old, since they hold whatever has been forgotten since."""
    for copy in path.parent.glob(f"{path.name}.format-*"):
        if copy.stat().st_mtime < time.time() - COPY_SECONDS:
            copy.unlink()


async def migrate(connection: aiosqlite.Connection, path: Path) -> None:
    """Apply the migrations that the database lacks, after saving a copy of it if it is not new."""
    [(version,)] = await connection.execute_fetchall("PRAGMA user_version")
    require_known(version, path)
    await asyncio.to_thread(drop_old_copies, path)
    if 0 < version < len(steps()):
        await asyncio.to_thread(copy_database, path, path.with_name(f"{path.name}.format-{version}"))
    for number, step in enumerate(steps()[version:], start=version + 1):
        await connection.executescript(f"BEGIN;\n{step}\nPRAGMA user_version = {number};\nCOMMIT;")
