"""Read what happened on Discord during downtime from channel history, since a new session replays no events."""

import json
import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

import discord

from bot.discord.drafts import CURSOR
from bot.discord.history import PAGE, fetch_page
from bot.discord.places import DISCORD, ask, channel_id, code_of
from bot.discord.reader import Reader
from engine.chat.gateway import Refused, Unreachable, load_state, save_state
from engine.chat.messages import latest_messages, latest_platform_ids
from engine.chat.threads import BEGINNING, Thread, threads_of

log = logging.getLogger(__name__)

_OVERLAP = 60_000 << 22  # a minute, as an id: events of different channels do not come strictly in order
_UNKNOWN_CHANNEL = 10003
_ARCHIVED_SECONDS = 30 * 86400  # each archived thread costs a request at every start


@dataclass
class _Progress:
    """How far Discord has been read. It is stored as JSON."""

    read_up_to: int
    """The id up to which messages have been handled. It is never earlier than Coterie's first start."""
    owed: dict[str, int] = field(default_factory=dict)
    """Servers and channels that could not be read, each with the id from which it still has to be."""
    servers: list[str] = field(default_factory=list)


class CatchUp:
    """Finds the messages, edits and deletions that were missed while offline, and passes them to the engine."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._client, self._gateway, self._app = reader.client, reader.gateway, reader.app
        self._db = reader.app.db

    @property
    def _key(self) -> str:
        return f"discord {self._client.user.id} progress"

    def _now(self) -> int:
        return int(discord.utils.time_snowflake(datetime.fromtimestamp(self._app.clock(), UTC)))

    async def _load(self) -> _Progress:
        saved = await load_state(self._db, self._key)
        return _Progress(**json.loads(saved)) if saved else _Progress(self._now())

    async def _save(self, progress: _Progress) -> None:
        await save_state(self._db, self._key, json.dumps(asdict(progress)))

    async def mark(self, message_id: int) -> None:
        """Note that everything up to about this id has been handled."""
        if message_id - _OVERLAP > (progress := await self._load()).read_up_to + _OVERLAP:
            progress.read_up_to = message_id - _OVERLAP
            await self._save(progress)

    async def run(self, *, only_owed: bool = False) -> bool:
        """Read what was missed, and return True if some of it has to be retried later.

        A channel that fails does not hold up the others. With `only_owed`, only those that failed before are read.
        """
        now, progress = self._now(), await self._load()
        present = [str(guild.id) for guild in self._client.guilds]
        for server in set(progress.servers) - set(present):  # by this bot's own list, so a new token erases nothing
            await self._app.revisions.purge(DISCORD, server)
        progress.servers = present
        await self._save(progress)

        def since(*ids: object) -> int | None:
            marks = [progress.owed[str(id)] for id in ids if str(id) in progress.owed]
            return min(marks if only_owed else [*marks, progress.read_up_to], default=None)

        absent = [str(guild.id) for guild in self._client.guilds if guild.unavailable]
        owed = {server: mark for server in absent if (mark := since(server))}
        known = {channel_id(thread.place): thread for thread in await threads_of(self._db, DISCORD, None)}
        servers = {number: thread.place.server for number, thread in known.items()}
        for guild in self._gateway.guilds():
            servers |= {
                place.id: str(guild.id) for place in (*guild.text_channels, *guild.voice_channels, *guild.threads)
            }
        for number, server in servers.items():
            if not (after := since(number, server)):
                continue
            if server in absent:
                owed[server] = min(after, owed.get(server, after))
                continue
            try:
                with suppress(Refused):
                    await self._read(number, known.get(number), after, now)
            except Unreachable as error:
                log.warning("What was missed in Discord channel %d will be read later: %s", number, error)
                owed[str(number)] = after
        progress.owed = owed
        await self._save(progress)
        if not only_owed:
            await self.mark(now)
        return bool(owed)

    async def _read(self, number: int, thread: Thread | None, after: int, now: int) -> None:
        channel = self._client.get_channel(number) or (thread and await self._uncached(thread))
        if not channel:
            return
        if guild := getattr(channel, "guild", None):
            home = getattr(channel, "parent", channel)
            if not (
                home and self._gateway.serves_channel(channel) and home.permissions_for(guild.me).read_message_history
            ):
                return
        if thread:
            await self._recheck(thread, channel, after)
        latest = getattr(channel, "last_message_id", now) or 0  # discord.py keeps none for a DM
        while latest > after and (page := await ask(fetch_page(channel, after=after))):
            for message in page:
                await self._reader.message(message)
            after = page[-1].id

    async def _uncached(self, thread: Thread) -> Any:
        """Fetch a channel that is not cached: a DM (bots cannot list those) or an archived thread.

        Return None for one that is too stale to be worth a request. If it has been deleted, purge its memory.
        """
        place, last = thread.place, await latest_messages(self._db, thread.id, 1, BEGINNING)
        stale = not last or (place.parent and self._app.clock() - last[0].time > _ARCHIVED_SECONDS)
        if stale and not place.private:
            return None
        try:
            return await ask(self._client.fetch_channel(channel_id(place)))
        except Refused as refusal:
            if code_of(refusal) == _UNKNOWN_CHANNEL and not place.private:
                await self._app.revisions.purge(DISCORD, place.server, place.platform_id)
            raise

    async def _recheck(self, thread: Thread, channel: Any, since: int) -> None:
        """Fetch recent messages again to find edits, deletions and drafts that were left behind by a crash."""
        stored = await latest_platform_ids(self._db, thread.id, 2 * PAGE)  # first: a reply may be posted meanwhile
        fetched: dict[int, Any] = {}
        oldest = channel_id(thread.place) + 1
        while len(page := await ask(fetch_page(channel, before=min(fetched, default=None)))) == PAGE:
            fetched |= {message.id: message for message in page}
            if sum(message_id <= since for message_id in fetched) >= PAGE:
                oldest = min(fetched)
                break
        fetched |= {message.id: message for message in page}
        for message in fetched.values():
            if not await self._gateway.poster.is_ours(thread.place, message):
                if message.edited_at:
                    await self._reader.edited(message)
            elif message.content.endswith(CURSOR) and not self._gateway.drafts.is_live(message.id):
                await self._gateway.poster.delete(thread.place, message.id)
        for message_id in map(int, stored):
            if oldest <= message_id and message_id not in fetched:
                await self._reader.deleted(message_id)
