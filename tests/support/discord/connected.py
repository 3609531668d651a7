"""The Discord gateway inside a test's own process, between the stand-in and a `World`."""

import time
from contextlib import asynccontextmanager

import discord as library
import yarl

from bot.discord.service import serve_discord
from config.schema import DiscordSettings
from engine.work.tasks import running
from tests.support.discord.state import TOKEN
from tests.support.stages import DiscordStage
from tests.support.world import eventually


class Connected(DiscordStage):
    def __init__(self, world, discord, monkeypatch):
        super().__init__(world.home, discord)
        self.world = world
        world.pass_time(time.time() - world.clock())  # Discord's ids hold the real time
        monkeypatch.setattr(library.http.Route, "BASE", f"{discord.url}/api/v10")
        address = yarl.URL(f"{discord.url.replace('http', 'ws')}/gateway")
        monkeypatch.setattr(library.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", address)
        self.hall, self._marks = self.channel("hall"), self.channel("marks")

    @asynccontextmanager
    async def online(self):
        async def prepare():
            pass

        services = self.world.app
        settings = DiscordSettings(token=TOKEN, allowed_servers=[int(self.discord.guild)])
        async with running(serve_discord(services, settings, prepare)):
            await eventually(lambda: "discord" in services.gateways and services.gateways["discord"].online)
            yield self

    async def settle(self):
        """Wait until every event so far has been handled, and all that it set off is done."""
        db, mark = self.world.app.db, self.say("Lee", self._marks, "")
        await eventually(lambda: db.one("SELECT 1 FROM seen WHERE platform_id = ?", (mark,)))
        for [thread_id] in await db.all("SELECT id FROM threads"):
            await self.world.app.inbox.settled(thread_id)

    async def tell(self, who, channel, text, reply_to=None, **fields):
        id = self.discord.post(self.people[who], channel, text, reply_to, **fields)
        await self.settle()
        return id

    async def command(self, who, channel, name, **options):
        interaction = self.discord.slash(self.people[who], channel, name, **options)
        return (await eventually(lambda: interaction["answers"]))[-1]["content"]
