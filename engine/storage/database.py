"""The database's two connections: one writer, and one reader that sees only what is committed."""

import asyncio
import errno
import shutil
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from config.errors import CoterieError
from engine.storage.migrate import migrate

Row = sqlite3.Row
Parameters = Sequence[Any] | Mapping[str, Any]
Record = TypeVar("Record")
SYNCHRONOUS = "FULL"
"""A commit waits for the disk, so that it outlasts a power cut."""
_NO_WAITING = "PRAGMA busy_timeout = 0"


class DiskFull(OSError):
    """The disk is full. This is not a `CoterieError`, which would make callers give up on a message or file."""

    def __init__(self) -> None:
        super().__init__(
            errno.ENOSPC, "The disk that holds Coterie's home is full. All that is stored is safe. Make room"
        )


def _is_full(error: BaseException, path: Path) -> bool:
    """Return True if the error means a full disk. SQLite reports an I/O error if its WAL index cannot grow."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code == sqlite3.SQLITE_FULL or (code == sqlite3.SQLITE_IOERR and shutil.disk_usage(path.parent).free < 10**6)


class Reader:
    """Runs queries on one connection to the record."""

    def __init__(self, connection: aiosqlite.Connection) -> None:
        self._connection = connection

    async def all(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        """Run a query and return all its rows."""
        return list(await self._connection.execute_fetchall(sql, parameters))

    async def one(self, sql: str, parameters: Parameters = ()) -> Row | None:
        """Run a query and return its first row, or None."""
        rows = await self.all(sql, parameters)
        return rows[0] if rows else None

    async def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """Run a query and return the first value of its first row, or None."""
        row = await self.one(sql, parameters)
        return row[0] if row else None

    async def column(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        """Return the first value of each row."""
        return [row[0] for row in await self.all(sql, parameters)]

    async def records(self, make: Callable[..., Record], sql: str, parameters: Parameters = ()) -> list[Record]:
        """Return one record for each row, made from its values in order."""
        return [make(*row) for row in await self.all(sql, parameters)]


class Transaction(Reader):
    """An open write transaction. Functions added to `after_commit` are called once it has committed."""

    def __init__(self, connection: aiosqlite.Connection, direct: sqlite3.Connection | None) -> None:
        super().__init__(connection)
        self._direct = direct
        self.after_commit: list[Callable[[], object]] = []

    async def all(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self._direct.execute(sql, parameters).fetchall() if self._direct else await super().all(sql, parameters)

    async def run(self, sql: str, parameters: Parameters = ()) -> None:
        """Execute a statement and discard its result."""
        await self.all(sql, parameters)

    async def run_many(self, sql: str, rows: Iterable[Parameters]) -> None:
        """Execute a statement once for each set of parameters."""
        await self._connection.executemany(sql, rows)


async def _begin(tx: Transaction) -> None:
    """Begin a transaction, polling while another program writes.

    SQLite's own wait would block the event loop, and then give up.
    """
    while True:
        try:
            return await tx.run("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            await asyncio.sleep(0.05)


class Database(Reader):
    """The open database. Its queries see committed data, and all writes go through `transaction`."""

    def __init__(
        self, reader: aiosqlite.Connection, writer: aiosqlite.Connection, direct: sqlite3.Connection, path: Path
    ) -> None:
        """`direct` is the writer's underlying connection, for use without its thread."""
        super().__init__(reader)
        self.path = path
        self._writer = writer
        self._direct = direct
        self._is_idle = True
        """False while the writer's thread may still have work, as after a cancel."""
        # Tasks that share a connection share its transaction, so only one may have it at a time.
        self._writing = asyncio.Lock()

    @asynccontextmanager
    async def transaction(self, *, brief: bool = False) -> AsyncIterator[Transaction]:
        """Yield a write transaction, which commits when the block ends and rolls back if it raises.

        Pass `brief` if it touches only a few rows, by their keys. Its statements then run on the event loop, since
        handing them to a thread takes longer than running them. The commit waits for the disk, so it always uses the
        thread.
        """
        async with self._writing:
            tx = Transaction(self._writer, self._direct if brief and self._is_idle else None)
            self._is_idle = False
            try:
                await _begin(tx)
                yield tx
            except BaseException as error:
                await self._roll_back(error)
                raise
            # A commit that has been sent cannot be undone, so its callbacks run even if this task is cancelled.
            commit = asyncio.ensure_future(self._commit(tx))
            try:
                await asyncio.shield(commit)
            except asyncio.CancelledError:
                await commit
                raise

    async def _roll_back(self, error: BaseException) -> None:
        await self._writer.rollback()
        self._is_idle = True
        if _is_full(error, self.path):
            raise DiskFull from None

    async def size(self) -> int:
        """Return the size of the database in bytes."""
        return int(await self.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))

    async def rewrite(self) -> None:
        """Rebuild the file so that no trace of deleted rows remains. Call `empty_log` afterwards.

        `secure_delete` is not enough: it misses the copies that rows leave behind when a page is rearranged.
        """
        await self._maintain("VACUUM")

    async def empty_log(self) -> bool:
        """Checkpoint and truncate the write-ahead log. Return False if a reader prevented that."""
        return not (await self._maintain("PRAGMA wal_checkpoint(TRUNCATE)"))[0][0]

    async def _maintain(self, sql: str) -> list[Row]:
        async with self._writing:
            self._is_idle = False
            try:
                await self._writer.execute_fetchall("PRAGMA busy_timeout = 5000")
                return list(await self._writer.execute_fetchall(sql))
            except asyncio.CancelledError:
                await self._writer.interrupt()
                raise
            finally:
                await self._writer.execute_fetchall(_NO_WAITING)

    async def _commit(self, tx: Transaction) -> None:
        try:
            await self._writer.commit()
        except sqlite3.Error as error:
            await self._roll_back(error)
            raise
        self._is_idle = True
        for callback in tx.after_commit:
            callback()


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, cached_statements=512)
    connection.row_factory = sqlite3.Row
    return connection


@asynccontextmanager
async def open_database(path: Path) -> AsyncIterator[Database]:
    """Open the database, creating or migrating it as needed, and close it when the block ends."""
    async with AsyncExitStack() as stack:  # a connection left open hangs the process at exit

        async def in_thread(opened: sqlite3.Connection) -> aiosqlite.Connection:
            return await stack.enter_async_context(aiosqlite.Connection(lambda: opened, iter_chunk_size=64))

        try:
            await asyncio.to_thread(path.touch, mode=0o600)
            writer = await in_thread(direct := _connect(path))
            await migrate(writer, path)
            for setting in (
                "journal_mode = WAL",
                f"synchronous = {SYNCHRONOUS}",
                "foreign_keys = ON",
                "secure_delete = ON",
            ):
                await writer.execute_fetchall(f"PRAGMA {setting}")
            await writer.executescript(f"PRAGMA cache_size = -16000; {_NO_WAITING}")
            reader = await in_thread(_connect(path))
            await reader.executescript("PRAGMA query_only = ON; PRAGMA cache_size = -64000")
        except sqlite3.Error as error:
            if _is_full(error, path):
                raise DiskFull from None
            raise CoterieError(f"{path} cannot be opened: {error}.") from error
        yield Database(reader, writer, direct, path)
