"""The home folder's permissions, and the lock that lets only one process use it at a time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from config.errors import CoterieError

RECORD_NAME = "coterie.db"
WORK_FOLDER = ".backup"
PROMPT_CACHE = "prompt-cache"
CONTROL_NAME = "control.json"
"""The file that says where a running `coterie run` can be reached."""


class HomeLocked(CoterieError):
    """Another process has locked this home."""


def make_private(home: Path) -> None:
    """Create the home folder if necessary, and restrict it to its owner where possible."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name != "nt" and home.stat().st_mode & 0o077:
        with suppress(PermissionError):  # a volume that belongs to someone else. `coterie doctor` says so.
            home.chmod(0o700)


def private_opener(path: str, flags: int) -> int:
    """Open a file so that, if it is new, only its owner can read it. Pass this to `open` as its `opener`."""
    return os.open(path, flags, 0o600)


@contextmanager
def hold(home: Path) -> Iterator[None]:
    """Lock the home for the duration of the block, or raise `HomeLocked` if another process has it."""
    # The operating system drops this lock with the process, so a kill leaves nothing to clean up.
    lock = FileLock(home / "coterie.lock", mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise HomeLocked(f"Another coterie is using {home}. Stop it first, or give this one another --home.") from None
    try:
        # Remove what a killed process may have left behind.
        (home / CONTROL_NAME).unlink(missing_ok=True)
        shutil.rmtree(home / WORK_FOLDER, ignore_errors=True)
        yield
    finally:
        lock.release()
