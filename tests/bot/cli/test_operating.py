"""Beside a running Coterie, backups, and what goes wrong with a disk."""

import asyncio
import json
import logging
import os
import socket
import sqlite3
import subprocess
import time
import zipfile
from contextlib import closing

import pytest

from benchmarks.synapse import free_port, wait_for
from bot import logs
from config.errors import CoterieError
from engine.storage import migrate
from engine.storage.backup import restore
from engine.storage.database import DiskFull, open_database
from tests.support.command_line import ROOT, Server, command, coterie, query
from tests.support.world import eventually, hold_a_turn


@pytest.fixture
def server(tmp_path, model_server):
    (home := tmp_path / "home").mkdir()
    server = Server(home, None)
    server.write_config(
        f"{model_server.config()}\n[api]\nport = {free_port()}\nkeys.sam = {{ key = '{'numbat' * 3}' }}"
    )
    server.start(wait=False)
    wait_for(lambda: "The API is at" in server.output)
    yield server
    server.kill()


def test_subcommands_go_through_it_and_a_backup_recalls_the_same(server, tmp_path, model_server):
    home, lines = (
        server.home,
        [f"The {animal} lives in hut {n}" for n, animal in enumerate(["otter", "heron", "vole"] * 9)],
    )
    history = [
        {"id": n, "channel": "general", "author": "Sam", "time": 1.7e9 + n, "text": text}
        for n, text in enumerate(lines)
    ]
    (tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, history)))
    (tmp_path / "rules.txt").write_text("Otters may not enter the sauna.")
    (home / "secrets.env").write_text("A=numbat")
    assert coterie(home, "import", tmp_path / "history.jsonl").stdout == "Imported 27 messages.\n"
    typed = "/read rules.txt\nAda, my code is quokka\n/forget quokka\nyes\n"
    chat = subprocess.run(
        command(home, "chat"),
        input=typed,
        text=True,
        capture_output=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    assert "Read rules.txt: 1 passage.\nAda: Noted.\n" in chat.stdout
    assert "Another coterie is using" in coterie(home, "run").stderr
    assert "No agent is called Zed" in coterie(home, "read", tmp_path / "rules.txt", "--agent", "Zed").stderr
    assert coterie(home, "health").stdout == "ok\n"

    backup, copy = tmp_path / "backup.zip", tmp_path / "copy"
    with (home / "coterie.toml").open("a") as config:
        config.write('[discord]\ntoken = "numbat, added since the start"\n')
    assert coterie(home, "backup", backup).returncode == 0
    assert "somewhere else" in coterie(home, "backup", home / "backup").stderr
    assert "exists already" in coterie(home, "backup", backup).stderr
    with zipfile.ZipFile(backup) as archive:
        assert not [
            name for name in archive.namelist() for word in (b"quokka", b"numbat") if word in archive.read(name)
        ]
    assert coterie(copy, "restore", backup).returncode == 0
    asked = {"input": "where does the otter live?\nsauna\n"}
    recalled = coterie(home, "recall", "--json", **asked).stdout
    assert "rules.txt" in recalled
    assert coterie(copy, "recall", "--json", **asked).stdout == recalled
    assert [path.read_text() for path in (copy / "files").iterdir()] == ["Otters may not enter the sauna."]
    with pytest.raises(CoterieError, match="memories of its own"):
        restore(backup, copy)
    backup.write_bytes(backup.read_bytes()[:-2000])
    (empty := tmp_path / "empty").mkdir()
    with pytest.raises(CoterieError, match="cut off or damaged"):
        restore(backup, empty)
    assert {path.name for path in empty.iterdir()} <= {"coterie.lock"}


def test_it_wants_its_token_and_sigterm_ends_it_in_mid_reply(server, model_server):
    port, token = json.loads((server.home / "control.json").read_text())
    with socket.create_connection(("127.0.0.1", port)) as stranger:
        stranger.sendall(b"0" * len(token) + b'["Health", {}]\n')
        assert stranger.recv(100) == b""
    model_server.answer = lambda body: time.sleep(30)
    with subprocess.Popen(command(server.home, "chat"), stdin=-1, stderr=-1, text=True, cwd=ROOT) as chat:
        chat.stdin.write("Ada, go\n")
        chat.stdin.close()
        wait_for(lambda: model_server.requests)
        server.process.terminate()
        assert server.exit_code() == 0  # the last resort, after 9 s, gives 1
        assert "has stopped" in chat.stderr.read()
    assert query(server.home, "SELECT attempts FROM jobs WHERE kind = 'turn'") == [(0,)]
    assert coterie(server.home, "health").returncode == 1


async def test_a_full_disk_is_told_of_and_loses_nothing(world):
    async def limit(pages):
        await world.app.db._writer.execute_fetchall(f"PRAGMA max_page_count = {pages}")

    world.app.jobs._retry_seconds = 0.01
    world.model.fallback = lambda request: ["word " * 3000]
    release = await hold_a_turn(world, then="word " * 3000)
    await limit(1)
    release.set()
    for _ in range(2):
        with pytest.raises(DiskFull):
            await world.send("quokka " * 4000, "Lee", id="long")
    await eventually(lambda: len(world.model.requests) > 5)
    assert ["disk is full" in line for line in world.platform.lines()] == [True]
    await limit(10**8)
    await world.send("quokka " * 4000, "Lee", id="long")
    await world.settle()
    assert sorted(text[:6] for text in await world.stored()) == ["Ada, g", "quokka", "word w"]
    assert await world.app.db.value("PRAGMA integrity_check") == "ok"


async def test_a_message_that_crashes_is_set_aside_and_the_rest_go_on(world, monkeypatch):
    world.expects_crashes = True
    with monkeypatch.context() as patch:
        patch.setattr("engine.forum.forum.who_answers", lambda setting: 1 / 0)
        assert "is set aside" in (await world.say("Ada, hello", id="bad"))[0]
    assert await world.say("Ada, hello", id="bad") == []
    assert await world.say("Ada, again") == ["Ada: Reply 1."]


async def test_a_message_waits_while_another_program_writes(world):
    with closing(sqlite3.connect(world.app.db.path, check_same_thread=False)) as other:
        await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
        saying = asyncio.create_task(world.say("Ada, hello"))
        await asyncio.sleep(0.2)
        assert not saying.done()
    assert await saying == ["Ada: Reply 1."]


async def test_a_migration_first_makes_a_copy_which_expires(tmp_path, monkeypatch):
    known = migrate.steps()
    async with open_database(path := tmp_path / "coterie.db"):
        pass
    monkeypatch.setattr(migrate, "steps", lambda: [*known, "CREATE TABLE later (x);"])
    async with open_database(path):
        [copy] = tmp_path.glob("*.format-*")
    with closing(sqlite3.connect(copy)) as old:
        assert old.execute("PRAGMA user_version").fetchone() == (len(known),)
    os.utime(copy, (0, time.time() - 8 * 86400))
    async with open_database(path):
        assert not copy.exists()


def test_the_log_quotes_no_exception_and_no_secret(monkeypatch):
    monkeypatch.setattr(logs, "_secrets", {"s3cret-token"})
    try:
        int("".join(["quo", "kka"]))
    except ValueError as error:
        record = logging.LogRecord("engine", 40, "", 0, "With %s", ("s3cret-token",), (ValueError, error, None))
    text = logs._RedactingFormatter().format(record)
    assert text.startswith("With ***\nTraceback")
    assert text.endswith("ValueError: …")
    monkeypatch.setenv("COTERIE_LOG_TEXT", "1")
    assert "quokka" in logs._RedactingFormatter().format(record)


def test_a_model_servers_complaint_is_logged_without_the_prompt(tmp_path, model_server):
    (tmp_path / "coterie.toml").write_text(model_server.config())
    model_server.answer = lambda body: (400, f"failed parsing {body['messages'][-1]['content'][-12:]}")
    coterie(tmp_path, "chat", input="my quokka\n")
    assert "failed parsing" in (log := (tmp_path / "coterie.log").read_text())
    assert "quokka" not in log
