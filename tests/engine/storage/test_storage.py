import asyncio
import sqlite3
from contextlib import closing

import pytest

from config.errors import CoterieError
from engine.storage import migrate
from engine.storage.database import open_database
from tests.support.world import CONFIG, World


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


async def test_a_format_1_record_keeps_its_memory_and_its_waiting_turn(tmp_path):
    world = World(tmp_path)
    with closing(sqlite3.connect(tmp_path / "coterie.db")) as db:
        db.executescript(
            f"""{migrate.steps()[0]}
            INSERT INTO agents VALUES (1, 'ada');
            INSERT INTO people VALUES (1, 'platform', 'sam', 'Sam');
            INSERT INTO threads VALUES (1, 'platform', 'one', 'hall', 'hall', 0);
            INSERT INTO messages VALUES (1, 1, 'm', 1, NULL, 'Sam', 'Ada, it is 4417', {world.clock()}, 1, NULL);
            INSERT INTO memories VALUES (1, 'episodic', 1, NULL, 1, 'Sam', 'Ada, it is 4417', 1, 1);
            INSERT INTO jobs (kind, key, lane, ids, priority, due)
            VALUES ('turn', 'turn:1:1', 'turn:1', '{{"thread": 1, "message": 1, "agent": 1}}', 0, 0);
            PRAGMA user_version = 1;"""
        )
    await world.start(CONFIG)
    try:
        await world.settle()
        await world.indexed()
        assert "Ada, it is 4417" in await world.found("4417")
        assert "1 message" in (await world.say("/me"))[0]
    finally:
        await world.stop()
    assert world.platform.lines()[0] == "Ada: Reply 1."
    assert "4417" in world.model.prompts[0]
