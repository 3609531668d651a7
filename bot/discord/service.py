"""Keeping the Discord gateway connected for as long as `coterie run` lasts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

import discord

from bot.discord.checks import invite_url
from bot.discord.definitions import register
from bot.discord.events import Events
from bot.discord.gateway import DiscordGateway
from bot.discord.places import DISCORD, ask
from bot.retry import retry_until_done
from bot.wiring import App
from config.errors import CoterieError
from config.schema import DiscordSettings
from engine.chat.gateway import Refused, load_state, save_state
from engine.work.tasks import running

log = logging.getLogger(__name__)

BAD_TOKEN = "Discord rejected the bot token. Reset it in the Developer Portal under Bot, and set discord.token."
NO_INTENT = "Discord refused the Message Content intent. Switch it on in the Developer Portal, under Bot."
_CLOSED = {
    4004: BAD_TOKEN,
    4011: "This bot is in so many servers that Discord insists on shards, which Coterie does not run.",
    4014: NO_INTENT,
}
_FREE_STARTS = 30
_START_SECONDS = 120


async def serve_discord(app: App, settings: DiscordSettings, prepare: Callable[[], Awaitable[None]]) -> None:
    """Sign in to Discord and serve it until cancelled.

    `prepare` runs after signing in, so that a wrong token is reported before a long download.
    """
    token = settings.secret("token") or ""
    if not (token.isascii() and token.isprintable()):
        raise CoterieError(BAD_TOKEN)
    intents = discord.Intents(guilds=True, messages=True, message_content=True, typing=True, reactions=True)
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    # A server that arrives after this short timeout is caught up with when it does.
    client = discord.Client(
        intents=intents, allowed_mentions=discord.AllowedMentions.none(), max_messages=None, guild_ready_timeout=0.5
    )
    gateway = DiscordGateway(client, settings, app.db)
    try:
        async with client, aclosing(gateway.drafts):
            await retry_until_done("Discord", lambda: _sign_in(client, token))
            log.info("Invite the bot to a server with %s", invite_url(client.application_id, settings))
            await prepare()
            try:
                await retry_until_done("Discord", lambda: _register(client, app))
                app.gateways[DISCORD] = gateway
                async with running(Events(client, gateway, settings, app).work()):
                    await retry_until_done("Discord", lambda: _connect(client, app))
            finally:
                gateway.online = False
    except discord.LoginFailure:
        raise CoterieError(BAD_TOKEN) from None
    except discord.PrivilegedIntentsRequired:
        raise CoterieError(NO_INTENT) from None
    except discord.ConnectionClosed as closed:
        raise CoterieError(_CLOSED.get(closed.code, f"Discord closed the connection (code {closed.code}).")) from None


async def _sign_in(client: Any, token: str) -> None:
    try:
        await ask(client.login(token))
    except BaseException:
        await client.http.close()  # each attempt opens a session of its own
        client.http.connector = discord.utils.MISSING
        raise


async def _register(client: Any, app: App) -> None:
    try:
        await register(client, app.db)
    except Refused as refusal:
        log.error("The slash commands could not be registered; typed ones still work. %s", refusal)


async def _connect(client: Any, app: App) -> None:
    """Open a session, waiting first if there have been many today.

    Discord resets the token after 1,000 new sessions in a day, which a crash loop would reach.
    """
    key, today = f"discord {client.user.id} starts", str(int(app.clock() // 86400))
    day, _, count = (await load_state(app.db, key) or "").partition(" ")
    starts = int(count) + 1 if day == today else 1
    await save_state(app.db, key, f"{today} {starts}")
    if starts > _FREE_STARTS:
        log.warning("Discord: %d starts today, so this one waits %d s to protect the token.", starts, _START_SECONDS)
        await asyncio.sleep(_START_SECONDS)
    try:
        await ask(client.connect())
    except AttributeError:  # discord.py trips over its missing socket when the very first connection fails
        if client.ws is not None:
            raise
        raise Refused("its gateway cannot be reached") from None
