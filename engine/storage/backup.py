"""Backing up the whole home as one zip file, and restoring it."""

import os
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from config.errors import CoterieError
from config.paths import CONFIG_NAME
from config.secrets import SECRETS_NAME
from engine.storage.home import CONTROL_NAME, PROMPT_CACHE, RECORD_NAME, WORK_FOLDER, hold, private_opener
from engine.storage.migrate import copy_database, require_known

_LEFT_OUT = SECRETS_NAME, "coterie.lock", CONTROL_NAME, "coterie.log", "coterie.log.1", WORK_FOLDER, PROMPT_CACHE
_TEMPORARY = "-wal", "-shm", "-journal", ".part", ".new"


def _files(folder: Path, home: Path) -> Iterator[Path]:
    """Yield the files to back up, leaving out the database, its copies, secrets, logs, caches and temporary files."""
    for path in sorted(folder.iterdir()):
        is_ours = folder == home and (path.name in _LEFT_OUT or path.name.startswith(RECORD_NAME))
        if not is_ours and not path.name.endswith(_TEMPORARY):
            yield from _files(path, home) if path.is_dir() and not path.is_symlink() else [path] * path.is_file()


def write_backup(home: Path, taken: Path, target: Path, left_out: Collection[Path]) -> None:
    """Zip the home, without the files `left_out`.

    `taken` is a folder with a snapshot of the config, the database and its index, which replace the home's own.
    """
    with closing(sqlite3.connect(taken / RECORD_NAME, isolation_level=None)) as record:
        # Scrub the copy, so that the backup does not keep text that was forgotten but not yet scrubbed.
        record.executescript(
            "PRAGMA journal_mode = DELETE; INSERT INTO keywords (keywords) VALUES ('optimize'); VACUUM"
        )
    part = target.with_name(f"{target.name}.part")
    try:
        with open(part, "wb", opener=private_opener) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
                for path in sorted(taken.iterdir()):
                    archive.write(path, path.name)
                for path in (one for one in _files(home, home) if one not in left_out):
                    name = path.relative_to(home).as_posix()
                    with suppress(FileNotFoundError):  # removed meanwhile
                        if name.startswith("matrix/") and name.endswith(".db"):  # encryption keys, and in use
                            copy_database(path, path := taken / "keys")
                        archive.write(path, name)
            file.flush()
            os.fsync(file.fileno())
        part.replace(target)
    except OSError as error:
        raise CoterieError(f"{target} cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            part.unlink()


def _check(record: Path, source: Path) -> None:
    with closing(sqlite3.connect(record, isolation_level=None)) as db:
        require_known(db.execute("PRAGMA user_version").fetchone()[0], source)
        # Not quick_check, which in SQLite 3.40 finds NULLs in sound tables.
        if db.execute("PRAGMA integrity_check").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError
        # The original home may still use its Weaviate collection, so the restored home fills a new one.
        db.execute(
            """UPDATE indexing SET home = lower(hex(randomblob(8))), target = '', outdated = 1, fed = 0
               WHERE target NOT IN ('', 'embedded')"""
        )


def restore(source: Path, home: Path) -> None:
    """Restore a backup into a home with no database. It is all checked first, and the database is moved in last."""
    with hold(home), tempfile.TemporaryDirectory(prefix=".restore", dir=home) as name:
        if (home / RECORD_NAME).exists():
            raise CoterieError(f"{home} has memories of its own. Restore into a fresh one, with --home.")
        try:
            with zipfile.ZipFile(source) as archive:
                archive.getinfo(RECORD_NAME)
                if (needed := sum(one.file_size for one in archive.infolist())) > shutil.disk_usage(home).free:
                    raise CoterieError(f"Restoring needs {needed / 1e6:,.0f} MB of disk. Make room.")
                archive.extractall(folder := Path(name))
            _check(folder / RECORD_NAME, source)
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, sqlite3.DatabaseError):
            raise CoterieError(
                f"{source} is no Coterie backup, or it is cut off or damaged. Nothing was changed."
            ) from None
        for cached in (home / PROMPT_CACHE).glob("*"):  # its memories' ids mean other things in the backup
            cached.unlink()
        if (config := home / CONFIG_NAME).exists() and (folder / CONFIG_NAME).exists():
            config.replace(config.with_name(f"{CONFIG_NAME}.before"))
        for path in sorted(
            (one for one in folder.rglob("*") if one.is_file()), key=lambda one: one.name == RECORD_NAME
        ):
            (target := home / path.relative_to(folder)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.chmod(0o600)
            path.replace(target)
