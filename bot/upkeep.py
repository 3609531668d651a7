"""The requests for backing up, and for asking how things are."""

import asyncio
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bot.health import faults
from bot.requests import Emit, Result
from bot.wiring import Services
from config.errors import CoterieError
from config.loader import parse_settings
from config.paths import CONFIG_NAME
from config.secrets import LEFT_OUT, SECRETS_NAME, without_secrets, write_privately
from config.text import decode
from engine.memory.index.embedded import FILE_NAME
from engine.storage.backup import write_backup
from engine.storage.home import RECORD_NAME, WORK_FOLDER
from engine.storage.migrate import copy_database
from engine.work.progress import Progress, size


@dataclass(frozen=True)
class Backup:
    target: Path

    async def run(self, services: Services, emit: Emit) -> None:
        home, indexing = services.home, services.memory.indexing
        if self.target.exists() or not self.target.parent.is_dir():
            fault = "exists already" if self.target.exists() else "is in no folder that exists"
            raise CoterieError(f"{self.target} {fault}. Give another file name.")
        if self.target.resolve().is_relative_to(home):
            raise CoterieError("A backup in the home would be lost with it. Put it somewhere else.")
        # By the file's own settings: it may have gained a secret since this process read it.
        text = decode((home / CONFIG_NAME).read_bytes(), CONFIG_NAME)
        config, removed = without_secrets(text, parse_settings(text, home / CONFIG_NAME))
        emit(Progress("Backing up."))
        (home / WORK_FOLDER).mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home / WORK_FOLDER, ignore_cleanup_errors=True) as folder:
            await services.library.files.remove_stale()
            if indexing.is_in_home and not indexing.failure:
                await indexing.purge()
            async with indexing.still():
                await asyncio.to_thread(copy_database, home / RECORD_NAME, Path(folder, RECORD_NAME))
                if (home / FILE_NAME).is_file():
                    await asyncio.to_thread(shutil.copyfile, home / FILE_NAME, Path(folder, FILE_NAME))
            write_privately(Path(folder, CONFIG_NAME), config)
            await asyncio.to_thread(write_backup, home, Path(folder), self.target)
        left_out = f" {SECRETS_NAME} is not in it." * (home / SECRETS_NAME).exists()
        left_out += f" Its {CONFIG_NAME} has {LEFT_OUT} in place of each secret." * bool(removed)
        emit(Result(f"Wrote {self.target} ({size(self.target.stat().st_size)}).{left_out}", {}))


@dataclass(frozen=True)
class Health:
    async def run(self, services: Services, emit: Emit) -> None:
        if found := await faults(services):
            raise CoterieError(f"Failing: {'; '.join(found)}.")
        emit(Result("ok", {}))
