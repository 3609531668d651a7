"""Logins to the dashboard. A one-time link is exchanged for a session, and only digests of their tokens are stored."""

import hashlib
import json
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from engine.storage.database import Database, Transaction
from engine.work.clock import Clock

LINK_SECONDS = 600
_COLUMNS = "id, person_id, thread_id, made, expires"


class Session(NamedTuple):
    """One browser that a person has logged in with. `thread_id` is their DM."""

    id: int
    person_id: int
    thread_id: int
    made: float
    expires: float


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@dataclass
class Logins:
    """Makes, checks and revokes links and sessions."""

    db: Database
    clock: Clock
    address: str = ""
    """The dashboard's address, while it is being served."""

    async def _add(self, tx: Transaction, person_id: int, thread_id: int, seconds: float, *, is_link: bool) -> str:
        token, now = secrets.token_urlsafe(32), self.clock()
        await tx.run("DELETE FROM logins WHERE expires <= ?", (now,))
        row = _digest(token), person_id, thread_id, is_link, now, now + seconds
        await tx.run("INSERT INTO logins VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        return token

    async def new_link(self, person_id: int, dm_id: int) -> str:
        """Return an address that logs this person in once."""
        async with self.db.transaction() as tx:
            return f"{self.address}/login?token={await self._add(tx, person_id, dm_id, LINK_SECONDS, is_link=True)}"

    async def spend_link(self, token: str, seconds: float) -> str | None:
        """Use up a link's token. Return that of a new session, or None if the link is unknown, used or expired."""
        async with self.db.transaction() as tx:
            sql = "DELETE FROM logins WHERE digest = ? AND is_link AND expires > ? RETURNING person_id, thread_id"
            row = await tx.one(sql, (_digest(token), self.clock()))
            return await self._add(tx, row[0], row[1], seconds, is_link=False) if row else None

    async def find(self, token: str) -> Session | None:
        """Return the session with this token, unless it has expired or been revoked."""
        sql = f"SELECT {_COLUMNS} FROM logins WHERE digest = ? AND NOT is_link AND expires > ?"
        row = await self.db.one(sql, (_digest(token), self.clock()))
        return Session._make(row) if row else None

    async def sessions(self) -> list[Session]:
        """Return everyone's open sessions, newest first."""
        sql = f"SELECT {_COLUMNS} FROM logins WHERE NOT is_link AND expires > ? ORDER BY id DESC"
        return [Session._make(row) for row in await self.db.all(sql, (self.clock(),))]

    async def revoke(self, *, session_id: int | None = None, person_id: int | None = None) -> None:
        """End one session, or all of one person's sessions and links, or with neither, everyone's."""
        async with self.db.transaction() as tx:
            sql = "DELETE FROM logins WHERE id = coalesce(?, id) AND person_id = coalesce(?, person_id)"
            await tx.run(sql, (session_id, person_id))


async def erase_logins(tx: Transaction, people: Collection[int]) -> None:
    """End these people's sessions and links."""
    await tx.run("DELETE FROM logins WHERE person_id IN (SELECT value FROM json_each(?))", (json.dumps([*people]),))
