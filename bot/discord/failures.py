"""Tell a person that their slash command has failed, in the most private way that still works."""

import logging
from contextlib import suppress
from typing import Any

from bot.discord.gateway import DiscordGateway
from bot.discord.places import ask, place_of
from bot.discord.posting import fits
from bot.wiring import App
from commands.framework.declare import Reply
from engine.chat.gateway import Post, Refused, Unreachable
from engine.chat.people import plain_name
from engine.chat.splitting import split
from engine.chat.threads import open_thread

log = logging.getLogger(__name__)


async def report_failure(
    gateway: DiscordGateway, app: App, interaction: Any, notice: str, unsent: Reply | None = None
) -> None:
    """Send the notice as a follow-up, or else by DM with the `unsent` reply, or else post a hint in the channel."""
    with suppress(Refused, Unreachable):
        await ask(interaction.followup.send(notice, ephemeral=True))
        return
    # An interaction's token lasts 15 minutes, which a slow command can outlast.
    if not await gateway.serves(interaction.channel, interaction.user):
        return
    author = gateway.author(interaction.user)
    place = place_of(interaction.channel, author.name)
    try:
        dm = await gateway.private_place(place, author)
        await gateway.poster.send(dm, Post("", notice, None))
    except (Refused, Unreachable) as error:
        log.warning("Nor could the person be told by DM: %s", error)
        # Through the outbox, which waits out an outage. Others read this, so it does not even name the command.
        text = f"{plain_name(author.name)}, the answer to your command could not be sent to you. It may have run."
        async with app.db.transaction() as tx:
            await app.outbox.put(tx, (await open_thread(tx, place)).id, f"unposted:{interaction.id}", text)
        return
    with suppress(Refused, Unreachable):  # they have been told by now
        for part in split(unsent.text, fits) if unsent else ():
            await gateway.poster.send(dm, Post("", part, None))
        if unsent and unsent.file:
            await gateway.poster.send(dm, Post("", unsent.file.name, None, file=unsent.file.data))
