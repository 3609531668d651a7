"""One process holds a home at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from config.errors import CoterieError


@contextmanager
def hold(home: Path) -> Iterator[None]:
    # The operating system drops this lock with the process, so a kill leaves nothing to clean up.
    lock = FileLock(home / "coterie.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise CoterieError(
            f"Another coterie is using {home}. Stop it first, or give this one another --home."
        ) from None
    try:
        yield
    finally:
        lock.release()
