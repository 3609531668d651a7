import asyncio
import sqlite3
from contextlib import closing

import pytest

from config.errors import CoterieError
from engine.storage import migrate
from engine.storage.database import open_database


async def test_one_tasks_failure_rolls_back_only_its_own_rows(tmp_path):
    async with open_database(tmp_path / "db") as db:

        async def write(key, fail):
            async with db.transaction() as tx:
                await tx.run("INSERT INTO gateway_state VALUES (?, '')", (key,))
                assert await db.one("SELECT 1 FROM gateway_state WHERE key = ?", (key,)) is None
                if fail:
                    raise ValueError

        await asyncio.gather(write("a", True), write("b", False), write("c", True), return_exceptions=True)
        assert [row[0] for row in await db.all("SELECT key FROM gateway_state")] == ["b"]


async def test_a_failing_migration_leaves_the_record_as_it_was(tmp_path, monkeypatch):
    async with open_database(tmp_path / "db"):
        pass
    known = migrate.steps()
    monkeypatch.setattr(migrate, "steps", lambda: [*known, "CREATE TABLE half (a); NONSENSE;"])
    with pytest.raises(CoterieError, match="cannot be opened"):
        async with open_database(tmp_path / "db"):
            pass
    monkeypatch.setattr(migrate, "steps", lambda: [*known, "CREATE TABLE half (a);"])
    async with open_database(tmp_path / "db") as db:
        assert await db.value("PRAGMA user_version") == len(known) + 1


async def test_a_newer_format_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.execute("PRAGMA user_version = 999")
    before = (tmp_path / "db").read_bytes()
    with pytest.raises(CoterieError, match="Upgrade Coterie"):
        async with open_database(tmp_path / "db"):
            pass
    assert (tmp_path / "db").read_bytes() == before
