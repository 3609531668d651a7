"""Putting a config together, each part checked as soon as it is given. Nothing is written unless all are good."""

import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from bot.cli.setup.first_config import is_first_config
from bot.cli.setup.model import choose_model
from bot.cli.setup.prompter import Prompter
from config.editing import with_table
from config.errors import CoterieError
from config.loader import parse_settings
from config.paths import CONFIG_NAME
from config.secrets import SECRETS_NAME, add_secrets, write_privately
from config.shipped import examples, starter_config
from config.text import HOME_CHARSET, decode

_API_KEY = "COTERIE_API_KEY"
_ONLY_ENGLISH = re.compile(r"(?i)(?:\W|\b(?:en(?:[-_][a-z]{2})?|eng|english|only|just)\b)*")


@dataclass(frozen=True)
class Flags:
    """The options of `coterie init`."""

    example: str | None = None
    base_url: str | None = None
    model: str | None = None
    api_key_env: str | None = None
    local: bool = False
    languages: str | None = None
    discord_token_env: str | None = None
    discord_server: tuple[int, ...] = ()
    matrix_homeserver: str | None = None
    matrix_user: str | None = None
    matrix_password_env: str | None = None
    matrix_operator: str | None = None
    api: bool = False
    force: bool = False


async def _cast(prompter: Prompter, flags: Flags) -> str:
    casts = {"starter": starter_config(), **examples()}
    told = ["Ada, Basil and Cleo", *(text[2:].partition(".")[0] for text in examples().values())]
    text = casts[flags.example] if flags.example else [*casts.values()][prompter.choose("Which cast?", told)]
    model = await choose_model(prompter, flags.base_url, flags.model, flags.api_key_env, local=flags.local)
    text = with_table(text, ("models", "main"), model)
    spoken = flags.languages or prompter.text("Which languages do people speak here?", "--languages", "English")
    if _ONLY_ENGLISH.fullmatch(spoken):
        return text
    prompter.tell("Memory will use the multilingual embedder, which is a download of 125 MB.")
    return with_table(text, ("embedder",), {"backend": "multilingual"})


async def add_discord(prompter: Prompter, flags: Flags, text: str, path: Path) -> str:
    """Check a bot's token, and return the config with a table for it."""
    from bot.discord.probe import probe

    variable = prompter.secret("The bot's token", "COTERIE_DISCORD_TOKEN", flags.discord_token_env)
    table: dict[str, Any] = {"token_env": variable, "allowed_servers": list(flags.discord_server)}
    settings = parse_settings(with_table(text, ("discord",), table), path).discord
    assert settings
    found = await probe(settings)
    # Anyone can invite a public bot, so of several servers none is taken unasked.
    own = [id for id, name in found.servers.items() if len(found.servers) == 1 or prompter.agree(f"Serve {name}?")]
    table |= {"allowed_servers": list(flags.discord_server) or own, "operators": [found.owner_id]}
    served = ", ".join(found.servers.get(id, str(id)) for id in table["allowed_servers"])
    later = "no server yet: add its id to discord.allowed_servers"
    prompter.tell("\n".join([f"Discord takes the token, as {found.name}. It serves {served or later}.", *found.faults]))
    return with_table(text, ("discord",), table)


async def add_matrix(prompter: Prompter, flags: Flags, text: str, path: Path) -> str:
    """Check an account's password, and return the config with a table for it."""
    from bot.matrix.account import check_login

    user = flags.matrix_user or prompter.text("Coterie's account, as @name:server", "--matrix-user")
    guess = f"https://{user.partition(':')[2]}"
    operator = flags.matrix_operator or prompter.text("Your own account", "--matrix-operator")
    table = {
        "homeserver": flags.matrix_homeserver or prompter.text("Its homeserver", "--matrix-homeserver", guess),
        "user_id": user,
        "password_env": prompter.secret("Coterie's password", "COTERIE_MATRIX_PASSWORD", flags.matrix_password_env),
        "allowed_users": [operator],
        "operators": [operator],
    }
    settings = parse_settings(with_table(text, ("matrix",), table), path).matrix
    assert settings
    await check_login(settings.homeserver, settings, path.parent, "matrix")
    prompter.tell(f"{user} is signed in to Matrix. Once Coterie runs, invite it to a room.")
    return with_table(text, ("matrix",), table)


async def initialise(home: Path, flags: Flags, prompter: Prompter, name: str) -> str:
    """Write the config, and return what to do next. An existing one gets only the gateways that it lacks."""
    path = home / CONFIG_NAME
    old = decode(path.read_bytes(), str(path), HOME_CHARSET) if path.exists() and not flags.force else ""
    is_new = not old or is_first_config(old)
    if not is_new and (flags.example or flags.base_url or flags.model or flags.api_key_env or flags.local):
        raise CoterieError(f"{path} has a model and agents already. Edit it, or add --force to begin anew.")
    if not is_new and flags.languages:
        raise CoterieError(f'{path} exists already. For any language, set backend = "multilingual" under [embedder].')
    text = (await _cast(prompter, flags) if is_new else old).rstrip() + "\n"
    parse_settings(text, path)
    wanted = {
        "discord": flags.discord_token_env or flags.discord_server,
        "matrix": flags.matrix_user or flags.matrix_homeserver or flags.matrix_operator or flags.matrix_password_env,
        "api": flags.api,
    }
    for key in tomlkit.parse(text).keys() & wanted.keys():
        if wanted.pop(key):
            raise CoterieError(f"{path} has a [{key}] table already. Edit it there.")
    for key, given in wanted.items():
        if not given and not prompter.agree(f"Serve {'the API' if key == 'api' else key.title()}?"):
            continue
        if key == "api":
            prompter.keep(_API_KEY, f"ck-{secrets.token_urlsafe(24)}")
            prompter.tell(f"Your API key is {_API_KEY} in {home / SECRETS_NAME}.")
            text = with_table(text, ("api", "keys", "me"), {"name": name, "key_env": _API_KEY, "operator": True})
        else:
            text = await (add_discord if key == "discord" else add_matrix)(prompter, flags, text, path)
    settings = parse_settings(text, path)
    if prompter.secrets:
        add_secrets(home, prompter.secrets)
    if flags.force and path.exists():  # as bytes, since it may be unreadable
        (before := path.with_name(f"{CONFIG_NAME}.before")).touch(mode=0o600)
        before.write_bytes(path.read_bytes())
    write_privately(path, text.rstrip() + "\n")
    return f"Wrote {path}. Next: coterie {'run' if settings.discord or settings.matrix or settings.api else 'chat'}"
