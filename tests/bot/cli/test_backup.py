"""A backup and a restore need only the home."""

import sqlite3
import zipfile
from contextlib import aclosing, closing

import numpy as np
import pytest
from click.testing import CliRunner

from bot.cli import subcommands
from bot.cli.main import coterie
from engine.memory.index import Entry
from engine.memory.index.embedded import EmbeddedIndex
from engine.storage.migrate import steps

CONFIG = '[agents.ada]\npersona = "You are Ada."\n[discord]\ntoken = "hunter2"\n'


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "bot.cli.startup.start_logging", lambda home, verbose: None
    )  # it would replace pytest's handlers
    (home := tmp_path / "home").mkdir()
    with closing(sqlite3.connect(home / "coterie.db")) as record:
        record.executescript(f"BEGIN; {''.join(steps())} PRAGMA user_version = {len(steps())}; COMMIT;")
    return home


def run(home, *arguments):
    return CliRunner().invoke(coterie, ["--home", str(home), *map(str, arguments)], catch_exceptions=False).stdout


def contents(backup):
    with zipfile.ZipFile(backup) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("config", [CONFIG.replace("persona", "presona"), CONFIG.replace("[discord]", "[discord")])
def test_a_home_with_typos_is_backed_up_without_its_secrets_and_restored(home, tmp_path, config):
    for name in ("coterie.toml", "coterie.toml.before"):
        (home / name).write_text(config)
    (home / "secrets.env").write_text("hunter2")
    assert run(home, "backup", tmp_path / "b.zip").startswith("Wrote ")
    assert not any(b"hunter2" in data for data in contents(tmp_path / "b.zip").values())
    assert run(tmp_path / "copy", "restore", tmp_path / "b.zip").startswith("Restored")
    assert (tmp_path / "copy" / "coterie.toml").read_text() == config.replace("hunter2", "LEFT-OUT")


def test_an_unreadable_config_is_named_and_a_restore_keeps_the_one_that_is_there(home, tmp_path):
    (home / "coterie.toml").write_bytes(f"{CONFIG}# déjà".encode() + b"\xe9")
    assert "coterie.toml is not in it" in run(home, "backup", tmp_path / "b.zip")
    assert contents(tmp_path / "b.zip").keys() == {"coterie.db"}
    (copy := tmp_path / "copy").mkdir()
    (copy / "coterie.toml").write_text(CONFIG)
    run(copy, "restore", tmp_path / "b.zip")
    assert (copy / "coterie.toml").read_text() == CONFIG


async def test_what_is_forgotten_but_not_yet_deleted_stays_out(home, tmp_path):
    (home / "files").mkdir()
    for upload_id in "12":
        (home / "files" / upload_id).write_text("x")
    async with aclosing(EmbeddedIndex(home)) as index:
        await index.add([Entry(n, "episodic", 1, n) for n in (1, 2, 3)], np.eye(3, 64, dtype="f4"))
    with closing(sqlite3.connect(home / "coterie.db")) as record:
        record.executescript("INSERT INTO stale_files VALUES (1); INSERT INTO stale_vectors VALUES (2)")
    await subcommands.backup(home, tmp_path / "b.zip")
    saved = contents(tmp_path / "b.zip")
    assert saved.keys() == {"coterie.db", "files/2", "vectors.index"}
    # A unit vector is stored as one byte of 127.
    assert saved["vectors.index"].count(127) == (home / "vectors.index").read_bytes().count(127) - 1
