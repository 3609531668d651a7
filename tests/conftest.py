import gc
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.synapse import run_synapse
from engine.storage.home import RECORD_NAME
from engine.storage.migrate import steps
from tests.support.command_line import Server, query
from tests.support.discord.connected import Connected
from tests.support.discord.server import run_stand_in
from tests.support.model_server import ModelServer
from tests.support.notes import NoteTaker
from tests.support.stages import DiscordStage, MatrixStage
from tests.support.tools import Caller
from tests.support.world import CONFIG, World

# Tests run side by side, and a model's threads that spin while they wait would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # on a virtual machine, new huge pages can be very slow
os.environ["COTERIE_MODEL_SERVERS"] = ""  # so that no test finds a model server on the developer's machine
gc.set_threshold(50_000)  # as the command line sets it

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("long"))  # or the run ends with one core idle


def pytest_collection_finish():
    gc.freeze()  # so that no collection walks through the loaded modules again


@pytest.fixture(autouse=True)
def embedding_at_once(monkeypatch):
    monkeypatch.setattr("engine.memory.index.embedding.GATHER_SECONDS", 0)


@pytest.fixture(scope="session")
def empty_record(tmp_path_factory):
    """The migrations take longer than most tests do, so they run once."""
    path = tmp_path_factory.mktemp("empty") / RECORD_NAME
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path)) as db:
        db.executescript("\n".join(["BEGIN;", *steps(), f"PRAGMA user_version = {len(steps())}; COMMIT;"]))
        db.execute("PRAGMA journal_mode = WAL")
    return path


@pytest.fixture
async def world(tmp_path, caplog, monkeypatch, empty_record):
    monkeypatch.setattr("engine.storage.database.SYNCHRONOUS", "OFF")  # no test cuts the power
    shutil.copy(empty_record, tmp_path)
    query(tmp_path, "UPDATE indexing SET home = lower(hex(randomblob(8)))")  # it names a collection on Weaviate
    world = World(tmp_path)
    await world.start(CONFIG)
    yield world
    await world.stop()
    crashes = [record for record in caplog.get_records("call") if record.exc_info]
    assert not crashes or getattr(world, "expects_crashes", False), crashes[0].exc_info


@pytest.fixture
def taker(world):
    return NoteTaker(world)


@pytest.fixture
def caller(world):
    return Caller(world)


@pytest.fixture
def model_server(tmp_path):
    with ModelServer() as server:
        server.home = tmp_path
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    with run_synapse(tmp_path_factory.mktemp("synapse")) as server:
        yield server


@pytest.fixture
def bot(synapse, tmp_path):
    server = Server(tmp_path, synapse.user("Coterie"))
    yield server
    server.kill()


@pytest.fixture
def discord():
    with run_stand_in() as stand_in:
        yield stand_in


def _staged(stage):
    yield stage
    stage.bot.kill()
    assert "Traceback" not in (log := (stage.bot.home / "coterie.log").read_text()), log


@pytest.fixture
def discord_stage(tmp_path, discord):
    yield from _staged(DiscordStage(tmp_path, discord))


@pytest.fixture
def matrix_stage(bot):
    with closing(MatrixStage(bot, encrypted=False)) as stage:
        yield from _staged(stage)


@pytest.fixture
def encrypted_stage(bot):
    with closing(MatrixStage(bot, encrypted=True)) as stage:
        yield from _staged(stage)


@pytest.fixture
async def connected(world, discord, monkeypatch):
    async with Connected(world, discord, monkeypatch).online() as stage:
        yield stage
