"""What a command needs, as far as its arguments and the home's config tell before anything is installed."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.cli.install.places import usual_home

# Not parsed as TOML, so that a slip in the config starts no compile.
_NAMES_LLAMA = re.compile(rb"""(?m)^[^#\n]*["']llama\.cpp["']""")


@dataclass(frozen=True)
class Needs:
    """What has to be there before a command starts."""

    extras: tuple[str, ...] = ()
    """Apart from llama."""
    llama: bool = True
    can_lack_llama: bool = False
    """True for the commands with which another back end is chosen."""
    models_for: str | None = None
    """The command, if it begins by getting the agents' models."""
    home: Path | None = None
    """None is the default home."""
    is_first_chat: bool = False
    server: tuple[str, str] | None = None
    """The address and the model that were chosen for a first chat."""


def needs_of(arguments: Sequence[str]) -> Needs:
    """Return what the coterie command with these arguments needs."""
    words, given = list(arguments), os.environ.get("COTERIE_HOME")
    while words and words[0].partition("=")[0] == "--home":
        option = words.pop(0)
        given = option.partition("=")[2] if "=" in option else words.pop(0) if words else None
    home = Path(given).expanduser().resolve() if given else None
    command, flags = words[0] if words else "", {word.partition("=")[0] for word in words[1:]}
    try:
        config = ((home or usual_home()) / "coterie.toml").read_bytes().replace(b"\0", b"")  # it may be UTF-16
    except OSError:
        config = None
    llama = config is None or bool(_NAMES_LLAMA.search(config))
    if command == "init":
        llama = "--base-url" not in flags and (llama or bool(flags & {"--local", "--force"}))
    extras = [name for word in os.environ.get("COTERIE_EXTRAS", "").split(",") if (name := word.strip())]
    answers = not flags & {"-h", "--help"} and (command == "chat" or (command == "run" and config is not None))
    return Needs(
        extras=tuple(name for name in extras if name != "llama"),
        llama=llama or "llama" in extras,
        can_lack_llama=command in ("init", "web"),
        models_for=command if answers and llama else None,
        home=home,
        is_first_chat=answers and config is None,
    )
