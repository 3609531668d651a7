"""Opening a copy of a released home with today's code."""

import asyncio
import tarfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
from click.testing import CliRunner

from benchmarks.synapse import free_port
from bot.api.service import serve_api
from bot.cli.main import coterie
from engine.work.tasks import running
from tests.released.script import API_KEY

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))


def unpack(release, home):
    with tarfile.open(release / "home.tar.xz") as archive:
        archive.extractall(home, filter="data")


def restore(release, home):
    """Run `coterie restore` on the release's backup."""
    done = CliRunner().invoke(coterie, ["--home", str(home), "restore", str(release / "backup.zip")])
    assert done.exit_code == 0, done.exception


def replace_slow_parts(patch: pytest.MonkeyPatch):
    """Put stand-ins in the place of the trainer and of speech recognition, and embed without a delay."""

    async def transcribe(self, samples):
        return "Is the ferry running?"

    for module in ("planning", "runner"):
        patch.setattr(f"engine.training.{module}.WORKER", "tests.support.trainer:Worker")
    patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    patch.setattr("engine.models.submodels.SubModels.transcribe", transcribe)
    patch.setattr("engine.memory.index.embedding.GATHER_SECONDS", 0)


@asynccontextmanager
async def api_client(world):
    """Serve the world's API on a free port, and yield an HTTP session that has Sam's key."""
    settings, ready = world.app.settings.api.model_copy(update={"port": free_port()}), asyncio.Event()

    async def prepare():
        ready.set()

    async with (
        running(serve_api(world.app, settings, prepare)),
        aiohttp.ClientSession(
            f"http://127.0.0.1:{settings.port}", headers={"Authorization": f"Bearer {API_KEY}"}
        ) as http,
    ):
        await asyncio.wait_for(ready.wait(), 30)
        yield http
