"""What a staging file says about the export in it, and opening such a file for reading."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from config.text import storable
from engine.importers.records import Chat, Speaker

OWN_FORMAT = "jsonl"
MOST_NAMED = 10


@dataclass
class Gap:
    """How many things of one kind were not read, and the names of the first few."""

    count: int = 0
    names: list[str] = field(default_factory=list)

    def add(self, name: str = "") -> None:
        """Count one more."""
        self.count += 1
        if name and len(self.names) < MOST_NAMED and name not in self.names:
            self.names.append(storable(name)[:300])


@dataclass
class Manifest:
    """What a staged export holds. Its rows refer to chats and speakers by their places in these lists."""

    chats: list[Chat] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)
    """The key of each chat's format."""
    speakers: list[Speaker] = field(default_factory=list)
    tallies: list[tuple[int, int, int, float, float]] = field(default_factory=list)
    """For each chat and speaker, the number of messages and the times of the first and the last."""
    learned: int = 0
    empty: int = 0
    encrypted: int = 0
    damaged: Gap = field(default_factory=Gap)
    attachments: Gap = field(default_factory=Gap)
    other_files: Gap = field(default_factory=Gap)
    notices: list[str] = field(default_factory=list)


MANIFEST = TypeAdapter(Manifest)


def read_manifest(path: Path) -> Manifest:
    """Return the manifest of a staging file."""
    with closing(open_staged(path)) as db:
        return MANIFEST.validate_json(db.execute("SELECT json FROM manifest").fetchone()[0])


def open_staged(path: Path) -> sqlite3.Connection:
    """Open a staging file for reading, from any thread."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
