"""Check a bot token and the bot's setup without opening a session."""

from dataclasses import dataclass

import discord

from bot.discord.checks import invite_url, needed_permissions
from bot.discord.places import ask
from bot.discord.service import BAD_TOKEN, NO_INTENT
from config.errors import CoterieError, listed
from config.schema import DiscordSettings
from engine.chat.gateway import Refused, Unreachable


@dataclass(frozen=True)
class Probed:
    """What a probe found: the bot's name, its owner, its servers' names by id, and any problems."""

    name: str
    owner_id: int
    servers: dict[int, str]
    faults: list[str]


async def probe(settings: DiscordSettings) -> Probed:
    """Sign in and report on the bot. Raise `CoterieError` if the token is bad or Discord cannot be reached."""
    if not ((token := settings.secret("token") or "").isascii() and token.isprintable()):
        raise CoterieError(BAD_TOKEN)
    async with discord.Client(intents=discord.Intents.none()) as client:
        try:
            await ask(client.login(token))
            guilds = {int(one["id"]): one for one in await ask(client.http.get_guilds(200))}
        except discord.LoginFailure:
            raise CoterieError(BAD_TOKEN) from None
        except (Unreachable, Refused) as error:
            raise CoterieError(f"Discord cannot be asked ({error}). Check this machine's connection.") from None
    own, invite = client.application, f"Invite it with {invite_url(client.application_id, settings)}"
    faults = [NO_INTENT] * (not (own.flags.gateway_message_content or own.flags.gateway_message_content_limited))
    faults += [f"The bot is in no server. {invite}"] * (not guilds and not settings.allowed_servers)
    for id in settings.allowed_servers:
        rights = discord.Permissions(int(guilds.get(id, {}).get("permissions", 0)))
        lacking = [name.replace("_", " ").title() for name in needed_permissions(settings) if not getattr(rights, name)]
        if id not in guilds:
            faults.append(f"The bot is not in the server {id}. {invite}")
        elif lacking and not rights.administrator:
            faults.append(
                f"In {guilds[id]['name']} it lacks {listed(lacking, 'and')}. Grant that under Server Settings > Roles."
            )
    owner_id = own.team.owner_id if own.team else own.owner.id
    return Probed(str(client.user), owner_id, {id: one["name"] for id, one in guilds.items()}, faults)
