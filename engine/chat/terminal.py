"""The terminal's people, channels and DMs, which are known by name alone."""

from config.errors import CoterieError
from engine.chat.people import Author, fold
from engine.chat.threads import Place

TERMINAL = "terminal"


def person(name: str) -> Author:
    """Return the author for a name. Everyone at the terminal is an operator."""
    if not name.strip():
        raise CoterieError("A person's name must not be empty.")
    return Author(fold(name.strip()), name.strip(), operator=True)


def channel(name: str) -> Place:
    """Return the place for a channel's name, which may start with #."""
    if not (bare := name.strip().removeprefix("#")):
        raise CoterieError("A channel's name must not be empty.")
    return Place(TERMINAL, TERMINAL, f"#{fold(bare)}", f"#{bare}")


def dm(name: str) -> Place:
    """Return the DM of the person with this name."""
    return Place(TERMINAL, TERMINAL, f"@{person(name).platform_id}", f"{name}'s DM", private=True)
