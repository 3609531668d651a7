"""Knowledge that the operator places in a channel, on a server or everywhere.

It is stored in knowledge threads, which nobody posts in, and which are visible wherever their target is.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from config.errors import CoterieError, listed, suggestion
from config.schema import Settings
from engine.chat.people import fold
from engine.chat.threads import Place, Thread, open_thread, threads_of
from engine.storage.database import Reader, Transaction

KNOWLEDGE_GATEWAY = "placed"
"""The gateway name of every knowledge thread. Its `server` field holds the key of its target."""
EVERYWHERE = "everywhere"
DOCUMENTS_THREAD_NAME = "placed documents"
TARGET_FORMS = "everywhere, server, #CHANNEL or GATEWAY[:SERVER][/CHANNEL]"


@dataclass(frozen=True)
class Target:
    """Where placed knowledge can be recalled: in one channel, on one server, or everywhere."""

    key: str
    name: str
    """The words that follow "known" in a message, such as "everywhere" or "in #rules"."""

    def knowledge_place(self, name: str) -> Place:
        """Return the place of this target's knowledge thread with the given name."""
        return Place(KNOWLEDGE_GATEWAY, self.key, fold(name), name)


def thread_key(thread: Thread) -> str:
    """Return the target key for one channel."""
    return f"thread {thread.id}"


def server_key(gateway: str, server: str) -> str:
    """Return the target key for a whole server."""
    return f"server {gateway} {server}"


async def knowledge_threads(db: Reader, keys: Collection[str]) -> list[Thread]:
    """Return the knowledge threads of the targets with these keys."""
    return [thread for thread in await threads_of(db, KNOWLEDGE_GATEWAY, None) if thread.place.server in keys]


async def _servers(db: Reader, settings: Settings) -> set[tuple[str, str]]:
    rows = await db.all(
        "SELECT DISTINCT gateway, server FROM threads WHERE NOT private AND gateway != ?", (KNOWLEDGE_GATEWAY,)
    )
    found = {(gateway, server) for gateway, server in rows}
    found |= {("discord", str(server)) for server in (settings.discord.allowed_servers if settings.discord else ())}
    return found | ({("matrix", settings.matrix.user_id)} if settings.matrix else set())


async def find_target(tx: Transaction, settings: Settings, text: str, here: Place, nearby: Sequence[Place]) -> Target:
    """Parse a target in one of the `TARGET_FORMS`, or raise `CoterieError` if it is unknown or ambiguous.

    `nearby` lists this server's channels, which may have no thread yet.
    """
    if (text := text.strip()).lower() == EVERYWHERE:
        return Target(EVERYWHERE, EVERYWHERE)
    gateway, server, place = await find_address(tx, settings, text, here, nearby)
    if not place:
        return Target(server_key(gateway, server), f"throughout {gateway}{f':{server}' * (server != gateway)}")
    return channel_target(await open_thread(tx, place))


def channel_target(thread: Thread) -> Target:
    """Return the target for one channel."""
    return Target(thread_key(thread), f"in {thread.place.name}")


async def find_address(
    db: Reader, settings: Settings, text: str, here: Place, nearby: Sequence[Place]
) -> tuple[str, str, Place | None]:
    """Return the gateway and the server that a target names, and its channel if it names one."""
    gateway, server, channel = here.gateway, here.server, text
    if text.lower() == "server":
        if here.private and not nearby:
            raise CoterieError("A DM is on no server. Name one, as in discord:SERVER_ID.")
        channel = ""
    elif not text.startswith(("#", "!")):
        address, _, channel = text.partition("/")
        gateway, server = await _find_server(db, settings, address, here)
    if not channel:
        return gateway, server, None
    known = [thread.place for thread in await threads_of(db, gateway, server) if not thread.place.private]
    places = [*known, *(place for place in nearby if (place.gateway, place.server) == (gateway, server))]
    return gateway, server, _find_channel(channel, list({place.platform_id: place for place in places}.values()))


async def _find_server(db: Reader, settings: Settings, address: str, here: Place) -> tuple[str, str]:
    gateway, _, server = address.partition(":")
    known = sorted(await _servers(db, settings) | (set() if here.private else {(here.gateway, here.server)}))
    matches = [entry for entry in known if entry[0] == gateway.lower() and server in ("", entry[1])]
    if len(matches) == 1:
        return matches[0]
    names = listed([":".join(entry) for entry in matches or known][:20], "and")
    fault = "names several servers" if matches else f"is no target that has been configured or seen. Use {TARGET_FORMS}"
    raise CoterieError(f'"{address[:60]}" {fault}.' + f" The servers are {names}." * bool(names))


def _find_channel(name: str, places: Sequence[Place]) -> Place:
    bare = fold(name.lstrip("#"))
    by_id = [place for place in places if place.platform_id in (name, bare)]
    matches = by_id or [place for place in places if fold(place.name.lstrip("#")) == bare]
    if len(matches) > 1:
        raise CoterieError(f"Several channels have that name. Use {listed([place.platform_id for place in matches])}.")
    if not matches:
        hint = suggestion(name, [place.name for place in places])
        raise CoterieError(f"No channel called {name[:60]} has been seen on that server. {hint}")
    return matches[0]
