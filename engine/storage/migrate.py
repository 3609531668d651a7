"""Numbered schema steps. A released step is never edited: add the next one."""

from importlib.resources import files
from pathlib import Path

import aiosqlite

from config.errors import CoterieError


def steps() -> list[str]:
    folder = files("engine.storage").joinpath("migrations")
    return [file.read_text("utf-8") for file in sorted(folder.iterdir(), key=lambda file: file.name)]


async def migrate(connection: aiosqlite.Connection, path: Path) -> None:
    [(version,)] = await connection.execute_fetchall("PRAGMA user_version")
    known = steps()
    if version > len(known):
        raise CoterieError(
            f"{path} has format {version}, and this Coterie knows only up to {len(known)}. "
            "Upgrade Coterie; nothing was changed."
        )
    for number, step in enumerate(known[version:], start=version + 1):
        await connection.executescript(f"BEGIN;\n{step}\nPRAGMA user_version = {number};\nCOMMIT;")
