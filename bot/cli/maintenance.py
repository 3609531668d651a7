"""The request for backing up."""

import asyncio
import shutil
import tempfile
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from bot.requests import Emit, Result
from bot.wiring import App
from config.errors import CoterieError
from config.paths import CONFIG_NAME
from config.redaction import LEFT_OUT, without_secrets
from config.secrets import SECRETS_NAME, write_privately
from config.text import HOME_CHARSET, decode
from engine.memory.index.embedded import FILE_NAME
from engine.services.maintenance import leave_out_forgotten
from engine.storage.backup import write_backup
from engine.storage.home import RECORD_NAME, WORK_FOLDER
from engine.storage.migrate import copy_database
from engine.work.progress import Progress, size


@dataclass(frozen=True)
class Backup:
    """The request to write the whole home to one file."""

    target: Path

    async def run(self, app: App, emit: Emit) -> None:
        """Write the backup while the index is paused."""
        await self.write(app.home, app.memory.indexing.writes_paused(), emit)

    async def write(self, home: Path, index_still: AbstractAsyncContextManager[None], emit: Emit) -> None:
        """Back up `home`, whatever state its config is in. Inside `index_still`, nothing writes to its index."""
        if self.target.exists() or not self.target.parent.is_dir():
            fault = "exists already" if self.target.exists() else "is in no folder that exists"
            raise CoterieError(f"{self.target} {fault}. Give another file name.")
        if self.target.resolve().is_relative_to(home):
            raise CoterieError("A backup in the home would be lost with it. Put it somewhere else.")
        emit(Progress("Backing up."))
        configs = _configs(home)
        (home / WORK_FOLDER).mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home / WORK_FOLDER, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            async with index_still:
                await asyncio.to_thread(copy_database, home / RECORD_NAME, folder / RECORD_NAME)
                if (home / FILE_NAME).is_file():
                    await asyncio.to_thread(shutil.copyfile, home / FILE_NAME, folder / FILE_NAME)
            forgotten = await leave_out_forgotten(home, folder)
            notes = [_copy_config(path, folder) for path in configs]
            await asyncio.to_thread(write_backup, home, folder, self.target, {*forgotten, *configs, home / FILE_NAME})
        left_out = f" {SECRETS_NAME} is not in it." * (home / SECRETS_NAME).exists() + "".join(notes)
        emit(Result(f"Wrote {self.target} ({size(self.target.stat().st_size)}).{left_out}", {}))


def _configs(home: Path) -> list[Path]:
    """Return the config and its older copies, which `init --force`, `restore` and editors leave with their secrets."""
    return sorted(path for path in home.glob(f"{CONFIG_NAME}*") if path.is_file() and path.suffix != ".new")


def _copy_config(path: Path, folder: Path) -> str:
    """Copy a config into `folder` without its secrets, and return what to say about that."""
    try:
        config, removed = without_secrets(decode(path.read_bytes(), path.name, HOME_CHARSET))
    except CoterieError as error:
        return f" {path.name} is not in it, as it could not be searched for secrets: {error}"
    write_privately(folder / path.name, config)
    return f" Its {path.name} has {LEFT_OUT} in place of each secret." * bool(removed)
