"""Handle Discord's events in the order in which they arrive. discord.py would run each in a task of its own."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from bot.discord.catch_up import CatchUp
from bot.discord.checks import report_gaps
from bot.discord.gateway import DiscordGateway
from bot.discord.history import history_page
from bot.discord.interactions import Interactions
from bot.discord.places import DISCORD, place_of, thread_ids
from bot.discord.reader import Reader
from bot.discord.roles import AgentRoles
from bot.retry import retry_until_done
from bot.wiring import App
from config.schema import DiscordSettings
from engine.chat.gateway import Refused
from engine.chat.people import Author
from engine.memory.layers.feedback import react, unreact

log = logging.getLogger(__name__)

_RETRY_SECONDS = 30


class Events:
    """Installs its `on_` methods as the client's event handlers. They queue work, which `work` then does in order."""

    def __init__(self, client: Any, gateway: DiscordGateway, settings: DiscordSettings, app: App) -> None:
        self._client = client
        self._gateway = gateway
        self._settings = settings
        self._app = app
        self._roles = AgentRoles(app.db, app.roster, settings.agent_roles)
        self._reader = Reader(client, gateway, self._roles, app)
        self._catch_up = CatchUp(self._reader)
        app.importers.catch_ups.histories[DISCORD] = partial(history_page, self._reader)
        self._retry: asyncio.TimerHandle | None = None
        self._queue: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        self._ready = asyncio.Event()
        client.on_interaction = Interactions(gateway, self._roles, app).handle
        for name in dir(self):
            if name.startswith("on_"):
                setattr(client, name, getattr(self, name))

    async def work(self) -> None:
        """Handle queued events for ever, retrying each while Discord is unreachable."""
        while True:
            step = await self._queue.get()
            try:
                await retry_until_done("Discord", partial(_unless_refused, step))
            except Exception:
                log.exception("A Discord event could not be handled, and is skipped.")

    def _later(self, step: Callable[..., Awaitable[None]], *arguments: object) -> None:
        self._queue.put_nowait(partial(step, *arguments))

    async def on_connect(self) -> None:
        """Queue the startup checks and the catch-up for a new session."""
        self._ready.clear()
        self._later(self._start)

    async def on_ready(self) -> None:
        """Let the queued startup go ahead, now that the client's cache is filled."""
        self._ready.set()

    async def _start(self) -> None:
        await self._ready.wait()
        report_gaps(self._client, self._gateway, self._settings, self._app.roster)
        for guild in self._gateway.guilds():
            await self._roles.sync(guild)
        await self._read_missed(only_owed=False)
        await self._go_online()
        log.info("Connected to Discord as %s.", self._client.user)

    async def _read_missed(self, only_owed: bool = True) -> None:
        if self._retry:
            self._retry.cancel()
        try:
            if (only_owed and not self._gateway.online) or await self._catch_up.run(only_owed=only_owed):
                self._retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._later, self._read_missed)
        except Exception:
            log.exception("Catching up with Discord failed, so some missed messages are not stored.")
        self._app.jobs.wake()

    async def _go_online(self) -> None:
        self._gateway.online = True
        self._app.jobs.wake()

    async def on_disconnect(self) -> None:
        """Mark the gateway as offline."""
        self._gateway.online = False

    async def on_resumed(self) -> None:
        """Mark the gateway as online once the events that are already queued have been handled."""
        self._later(self._go_online)

    async def on_message(self, message: Any) -> None:
        """Queue a new message, and record how far Discord has been read."""
        self._later(self._reader.message, message)
        self._later(self._catch_up.mark, message.id)

    async def on_raw_typing(self, event: Any) -> None:
        """Queue a hint that someone is typing, so that prompts can be prefilled."""
        if event.user_id != self._client.user.id:
            self._later(self._reader.typing, event.channel_id, event.guild_id)

    async def on_raw_message_edit(self, event: Any) -> None:
        """Queue a message's edit."""
        self._later(self._reader.edited, event.message)

    async def on_raw_message_delete(self, event: Any) -> None:
        """Queue a message's deletion."""
        self._later(self._reader.deleted, event.message_id)

    async def on_raw_bulk_message_delete(self, event: Any) -> None:
        """Queue the deletion of each of the messages."""
        for message_id in event.message_ids:
            self._later(self._reader.deleted, message_id)

    async def on_raw_reaction_add(self, event: Any) -> None:
        """Queue a new reaction."""
        author = self._gateway.author(event.member) if event.member else Author(str(event.user_id), "Someone")
        self._later(react, self._app.db, DISCORD, str(event.message_id), author, event.emoji.name or "")
        self._later(self._app.inbox.receive_reaction, DISCORD, str(event.message_id), author, event.emoji.name or "")

    async def on_raw_reaction_remove(self, event: Any) -> None:
        """Queue the removal of a reaction."""
        self._later(unreact, self._app.db, DISCORD, str(event.message_id), str(event.user_id), event.emoji.name or "")

    async def on_raw_thread_delete(self, event: Any) -> None:
        """Queue a purge of the deleted thread's memory."""
        for platform_id in thread_ids(event.thread_id):
            self._later(self._app.revisions.purge, DISCORD, str(event.guild_id), platform_id)

    async def on_guild_channel_delete(self, channel: Any) -> None:
        """Queue a purge of the deleted channel's memory."""
        self._later(self._app.revisions.purge, DISCORD, str(channel.guild.id), place_of(channel).platform_id)

    async def on_guild_remove(self, guild: Any) -> None:
        """Queue a purge of the memory of a server that the bot is no longer in."""
        self._later(self._app.revisions.purge, DISCORD, str(guild.id))

    async def on_guild_join(self, guild: Any) -> None:
        """Check the bot's setup and, if the server is served, queue a sync of its roles and a catch-up."""
        report_gaps(self._client, self._gateway, self._settings, self._app.roster)
        if guild in self._gateway.guilds():
            self._later(self._roles.sync, guild)
            self._later(self._read_missed)

    async def on_guild_available(self, guild: Any) -> None:
        """Treat a server that arrives after startup, or returns from an outage, like one just joined."""
        if self._ready.is_set():
            await self.on_guild_join(guild)


async def _unless_refused(step: Callable[[], Awaitable[None]]) -> None:
    try:
        await step()
    except Refused as refusal:
        log.warning("A Discord event is skipped: %s", refusal)
