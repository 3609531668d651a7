"""Putting a config together, each part checked as soon as it is given. Nothing is written unless all are good."""

import json
import re
import secrets
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.setup.asking import Asking
from bot.setup.model import choose_model
from config.errors import CoterieError
from config.loader import parse_settings
from config.paths import CONFIG_NAME
from config.secrets import SECRETS_NAME, add_secrets, write_privately
from config.shipped import examples, starter_config
from config.text import decode

_API_KEY = "COTERIE_API_KEY"


@dataclass(frozen=True)
class Flags:
    example: str | None
    base_url: str | None
    model: str | None
    api_key_env: str | None
    local: bool
    discord_token_env: str | None
    discord_server: tuple[int, ...]
    matrix_homeserver: str | None
    matrix_user: str | None
    matrix_password_env: str | None
    matrix_operator: str | None
    api: bool
    force: bool


def _table(name: str, values: Mapping[str, Any]) -> str:
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items() if value is not None]
    return "".join([f"[{name}]\n", *lines])


async def _cast(asking: Asking, flags: Flags) -> str:
    casts = {"starter": starter_config(), **examples()}
    told = ["Ada, Basil and Cleo", *(text[2:].partition(".")[0] for text in examples().values())]
    text = casts[flags.example] if flags.example else [*casts.values()][asking.choose("Which cast?", told)]
    model = await choose_model(asking, flags.base_url, flags.model, flags.api_key_env, local=flags.local)
    return re.sub(r"\[models\.main\]\n(?:\w.*\n)+", lambda _: _table("models.main", model), text, count=1)


async def _discord(asking: Asking, flags: Flags, text: str, path: Path) -> str:
    from bot.discord.probe import probe

    variable = asking.secret("The bot's token", "COTERIE_DISCORD_TOKEN", flags.discord_token_env)
    table: dict[str, Any] = {"token_env": variable, "allowed_servers": list(flags.discord_server)}
    settings = parse_settings(text + _table("discord", table), path).discord
    assert settings
    found = await probe(settings)
    # Anyone can invite a public bot, so of several servers none is taken unasked.
    own = [id for id, name in found.servers.items() if len(found.servers) == 1 or asking.agree(f"Serve {name}?")]
    table |= {"allowed_servers": list(flags.discord_server) or own, "operators": [found.owner_id]}
    served = ", ".join(found.servers.get(id, str(id)) for id in table["allowed_servers"])
    later = "no server yet: add its id to discord.allowed_servers"
    asking.tell("\n".join([f"Discord takes the token, as {found.name}. It serves {served or later}.", *found.faults]))
    return _table("discord", table)


async def _matrix(asking: Asking, flags: Flags, text: str, path: Path) -> str:
    from bot.matrix.account import check_login

    user = flags.matrix_user or asking.text("Coterie's account, as @name:server", "--matrix-user")
    guess = f"https://{user.partition(':')[2]}"
    operator = flags.matrix_operator or asking.text("Your own account", "--matrix-operator")
    table = {
        "homeserver": flags.matrix_homeserver or asking.text("Its homeserver", "--matrix-homeserver", guess),
        "user_id": user,
        "password_env": asking.secret("Coterie's password", "COTERIE_MATRIX_PASSWORD", flags.matrix_password_env),
        "allowed_users": [operator],
        "operators": [operator],
    }
    settings = parse_settings(text + _table("matrix", table), path).matrix
    assert settings
    await check_login(settings.homeserver, settings, path.parent, "matrix")
    asking.tell(f"{user} is signed in to Matrix. Once Coterie runs, invite it to a room.")
    return _table("matrix", table)


async def initialise(home: Path, flags: Flags, asking: Asking, name: str) -> str:
    """A config that is there already gets only the gateways that it lacks."""
    path = home / CONFIG_NAME
    old = decode(path.read_bytes(), str(path)) if path.exists() else ""
    is_new = old in ("", starter_config()) or flags.force
    if not is_new and (flags.example or flags.base_url or flags.model or flags.api_key_env or flags.local):
        raise CoterieError(f"{path} has a model and agents already. Edit it, or add --force to begin anew.")
    text = (await _cast(asking, flags) if is_new else old).rstrip() + "\n\n"
    parse_settings(text, path)
    wanted = {
        "discord": flags.discord_token_env or flags.discord_server,
        "matrix": flags.matrix_user or flags.matrix_homeserver or flags.matrix_operator or flags.matrix_password_env,
        "api": flags.api,
    }
    for key in tomllib.loads(text).keys() & wanted.keys():
        if wanted.pop(key):
            raise CoterieError(f"{path} has a [{key}] table already. Edit it there.")
    for key, given in wanted.items():
        if not given and not asking.agree(f"Serve {'the API' if key == 'api' else key.title()}?"):
            continue
        if key == "api":
            asking.keep(_API_KEY, f"ck-{secrets.token_urlsafe(24)}")
            asking.tell(f"Your API key is {_API_KEY} in {home / SECRETS_NAME}.")
            text += _table("api.keys.me", {"name": name, "key_env": _API_KEY, "operator": True}) + "\n"
        else:
            text += await (_discord if key == "discord" else _matrix)(asking, flags, text, path) + "\n"
    settings = parse_settings(text, path)
    if asking.secrets:
        add_secrets(home, asking.secrets)
    if flags.force and old:
        write_privately(path.with_name(f"{CONFIG_NAME}.before"), old)
    write_privately(path, text.rstrip() + "\n")
    return f"Wrote {path}. Next: coterie {'run' if settings.discord or settings.matrix or settings.api else 'chat'}"
