"""Decides which thread each chat of an export goes to. In doubt, that is its owner's DM."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from config.errors import CoterieError, counted, listed, suggestion
from config.schema import Settings
from engine.chat.messages import FOREIGN
from engine.chat.people import Person, fold
from engine.chat.profiles import save_past_person
from engine.chat.terminal import TERMINAL
from engine.chat.threads import Place, Thread, note_partner, open_thread, set_channel, threads_of
from engine.importers.manifest import OWN_FORMAT, Manifest
from engine.importers.records import Chat
from engine.importers.store import Route
from engine.memory.shared_knowledge import Target, channel_target
from engine.storage.database import Reader, Transaction

_ALL = "*"


@dataclass(frozen=True)
class Destination:
    """Where an import's owner wants it."""

    owner: Person
    dm: Thread
    """The owner's DM."""
    into: Thread | None = None
    target: Target | None = None
    is_upload: bool = False
    """True if it comes from someone who may not speak for others. Its ids then join nothing that Coterie knows."""
    rooms: Sequence[Place] = ()
    """The Matrix rooms that Coterie is in, which may have no thread yet."""

    @property
    def key(self) -> str:
        """Tells this place from others."""
        place = (self.into or self.dm).place
        return self.target.key if self.target else f"{place.realm} {place.platform_id}"


def chosen_chats(manifest: Manifest, only: Collection[str], destination: Destination) -> tuple[set[int], list[Chat]]:
    """Return the numbers of the chats to import, and the private chats that are left out.

    Private chats come along to a shared place only if they are named, or the export is that one chat.
    """
    chats = dict(enumerate(manifest.chats))
    is_shared = destination.target or (destination.into and not destination.into.place.private)
    if _ALL in only or not (only or is_shared):
        return set(chats), []
    chosen, left_out = set[int](), list[Chat]()
    for group in [_chats_called(name, chats) for name in only] or [chats]:
        private = {n: chat for n, chat in group.items() if is_shared and (chat.is_private or chat.is_isolated)}
        if len(private) < len(group):
            chosen |= group.keys() - private.keys()
            left_out += private.values()
        elif (count := len({chat.place or chat.key for chat in private.values()})) > 1:
            keys = listed([chat.key[:100] for chat in private.values()][:10])
            has_one_name = len({chat.name for chat in private.values()}) == 1
            advice = (
                f"They have one name, so give --only an id: {keys}"
                if has_one_name
                else "Name those to share with --only"
            )
            raise CoterieError(f"It has {counted(count, 'private chat')}. {advice}, or add --only '{_ALL}'.")
        else:
            chosen |= private.keys()
    return chosen, left_out


def _chats_called(name: str, chats: dict[int, Chat]) -> dict[int, Chat]:
    found = {number: chat for number, chat in chats.items() if fold(chat.name.lstrip("#")) == fold(name.lstrip("#"))}
    if not (found := found or {number: chat for number, chat in chats.items() if chat.key == name}):
        hint = suggestion(name, dict.fromkeys(chat.name for chat in chats.values()))
        raise CoterieError(f"The export has no chat called {name[:60]}. {hint}")
    return found


async def same_room(db: Reader, place: Place) -> list[Thread]:
    """Return a Matrix room's threads, other than its platform threads: one as a group, and one as a DM."""
    room = place.platform_id.partition(" ")[0]
    return [
        one
        for one in await threads_of(db, place.gateway, place.server)
        if one.place.platform_id.partition(" ")[0] == room and not one.place.parent
    ]


async def native_route(db: Reader, thread: Thread) -> Route:
    """Return the route for messages that were said in this very thread."""
    others = await same_room(db, thread.place) if thread.place.gateway == "matrix" else []
    twins = tuple(one.id for one in others if one.place.private != thread.place.private)
    return Route(thread.id, "", thread.channel.roleplay, twins)


async def _native_place(
    db: Reader, settings: Settings, chat: Chat, format: str, rooms: Sequence[Place]
) -> Place | None:
    """Return the place where a chat took place, if Coterie serves it."""
    place = chat.place
    if not place or format == OWN_FORMAT or place.gateway == TERMINAL:
        return place
    if place.gateway == "discord":
        own = settings.discord
        channel = int(place.parent or place.platform_id)
        is_served = own and int(place.server) in own.allowed_servers and channel in (own.allowed_channels or [channel])
        return place if is_served else None
    room_id, _, root = place.platform_id.partition(" ")
    known = await same_room(db, replace(place, server=settings.matrix.user_id)) if settings.matrix else []
    found = [*(one for one in rooms if one.platform_id == room_id), *(one.place for one in known)]
    if not (room := min(found, key=lambda one: one.private, default=None)) or not root:
        return room
    return replace(room, platform_id=f"{room.platform_id} {root}", parent=room.platform_id)


async def _open_native(tx: Transaction, chat: Chat, place: Place) -> Thread:
    """Return the thread for a chat's own place. One that exists keeps its name and its settings."""
    if known := await threads_of(tx, place.gateway, place.server, [place.platform_id]):
        thread = known[0]
    else:
        thread = await open_thread(tx, place)
        if parents := await threads_of(tx, place.gateway, place.server, [place.parent or ""]):
            thread = await note_partner(tx, thread, parents[0].partner_id) if parents[0].partner_id else thread
        if chat.is_isolated or chat.is_roleplay:
            thread = await set_channel(tx, thread, isolated=chat.is_isolated, roleplay=chat.is_roleplay)
    if chat.partner:
        thread = await note_partner(tx, thread, await save_past_person(tx, *chat.partner, None, False))
    if chat.knowledge_name:
        return await open_thread(tx, channel_target(thread).knowledge_place(chat.knowledge_name))
    return thread


async def find_route(
    tx: Transaction, settings: Settings, chat: Chat, format: str, destination: Destination
) -> tuple[Route, Thread, bool]:
    """Return a chat's route and its thread, and whether that is where the chat took place."""
    into, target = destination.into, destination.target
    native = await _native_place(tx, settings, chat, format, destination.rooms)
    is_asked = native and into and into.place.realm == native.realm
    is_asked = native and into and is_asked and into.place.platform_id in (native.platform_id, native.parent)
    is_native = bool(native and not destination.is_upload and not target and (is_asked or not into))
    if native and is_native:
        thread = await _open_native(tx, chat, native)
        if chat.is_isolated and not (into or chat.knowledge_name or thread.channel.isolated):
            raise CoterieError(
                f"{chat.name} is isolated in the export, but not here, so other channels would learn what it holds. "
                "Isolate it first, or import it alone with --only and --into."
            )
    else:
        thread = await open_thread(tx, target.knowledge_place(chat.name)) if target else into or destination.dm
    has_own_ids = bool(native) and (format == OWN_FORMAT or bool(native and native.gateway != TERMINAL))
    keeps_ids = has_own_ids and (is_native or (bool(target) and format == OWN_FORMAT))
    route = await native_route(tx, thread) if is_native else Route(thread.id)
    sql = "SELECT id FROM threads WHERE platform_id = ? AND id != ?"
    namesakes = await tx.column(sql, (native.platform_id, thread.id)) if native and has_own_ids else []
    route = route._replace(
        prefix="" if keeps_ids else f"{FOREIGN}{format}:{chat.id_prefix}:",
        is_roleplay=chat.is_roleplay or thread.channel.roleplay,
        is_placed=bool(target),
        namesakes=() if destination.is_upload else tuple(namesakes),
    )
    return route, thread, is_native
