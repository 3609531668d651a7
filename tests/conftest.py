import pytest
from hypothesis import HealthCheck, settings

from tests.support.command_line import Server
from tests.support.model_server import ModelServer
from tests.support.synapse import run_synapse
from tests.support.world import CONFIG, World

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
async def world(tmp_path, caplog):
    world = World(tmp_path)
    await world.start(CONFIG)
    yield world
    await world.stop()
    crashes = [record for record in caplog.get_records("call") if record.exc_info]
    assert not crashes or getattr(world, "expects_crashes", False), crashes[0].exc_info


@pytest.fixture
def model_server():
    with ModelServer() as server:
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
