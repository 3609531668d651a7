"""Showing memories in a command's answer, to those who may see them."""

from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo

from commands.framework.declare import Context
from engine.chat.agents import Agent
from engine.chat.messages import posted_as
from engine.chat.profiles import linked_ids, zone_of
from engine.chat.rights import Rank
from engine.chat.threads import get_thread
from engine.context.dates import short_day
from engine.context.recalled import describe_kind, excerpt
from engine.documents.store import passages_among
from engine.memory.layers.briefings import briefers
from engine.memory.layers.claims import successors
from engine.memory.memories import Memory, origins
from engine.memory.scope import Scope, make_scope

_ORIGINS_LINKED = 3
_OPEN_TO_ALL = "self", "goal", "step", "action", "reminder", "lora"


async def scope_here(context: Context, agent: Agent | None) -> Scope:
    return await make_scope(context.engine.db, context.engine.roster, context.gateway, context.thread, agent)


async def own_zone(context: Context) -> tzinfo:
    return await zone_of(context.engine.db, context.person.id, context.engine.settings.zone)


async def showable(context: Context, memories: Sequence[Memory]) -> list[Memory]:
    """A briefing, and what derives from one, is shown only privately, to its author or a moderator."""
    given_by = await briefers(context.engine.db, [memory.id for memory in memories])
    own = await linked_ids(context.engine.db, context.person.id)
    is_moderator = context.rights.allows(Rank.MODERATOR)  # a briefing is in scope in its own thread only
    return [
        memory
        for memory in memories
        if memory.id not in given_by or (context.is_alone and (is_moderator or given_by[memory.id] <= own))
        if memory.layer != "self" or memory.kind in _OPEN_TO_ALL or await _may_look_inside(context, memory, own)
    ]


async def moderates(context: Context, memory: Memory) -> bool:
    """Whether the person moderates the thread that it is from."""
    if memory.thread_id == context.thread.id:
        return context.rights.allows(Rank.MODERATOR)
    return context.rights.moderates((await get_thread(context.engine.db, memory.thread_id)).place)


async def _may_look_inside(context: Context, memory: Memory, own: Collection[int]) -> bool:
    """A thought or a view is shown only privately: to a moderator of its thread, or to the person that it is of."""
    return context.is_alone and (memory.person_id in own or await moderates(context, memory))


async def _link(context: Context, thread_id: int, message_id: int) -> str:
    place = (await get_thread(context.engine.db, thread_id)).place
    platform_id = await posted_as(context.engine.db, message_id)
    link = platform_id and place.gateway == context.thread.place.gateway and context.gateway.link(place, platform_id)
    return f" {link}" if link else ""


async def quote(context: Context, memories: Sequence[Memory], query: str = "", *, links: bool = True) -> list[str]:
    """One line each, so that no memory can pass for two."""
    db, zone, lines = context.engine.db, await own_zone(context), []
    scope, made = await scope_here(context, None), [memory.id for memory in memories if memory.kind]
    ended = await successors(db, scope, made)
    cited = {one.memory.id: one.citation for one in await passages_among(db, scope, made) if one.citation}
    for memory in memories:
        place = (await get_thread(db, memory.thread_id)).place
        kind = "" if memory.message_id else f", {describe_kind(memory)}"
        if memory.id in cited:
            kind += f": {cited[memory.id]}"
        if memory.id in ended:
            kind += f", until {short_day(datetime.fromtimestamp(ended[memory.id][1], zone))}"
        posts = (
            [(memory.thread_id, memory.message_id)]
            if memory.message_id
            else await origins(db, memory.id, _ORIGINS_LINKED)
        )
        linked = "".join([await _link(context, *post) for post in posts if links])
        day, text = short_day(datetime.fromtimestamp(memory.time, zone)), " ".join(excerpt(memory.text, query).split())
        by = f"{memory.speaker}: " * bool(memory.speaker and memory.id not in cited)
        lines.append(f"- m{memory.id} ({day}, {place.name}{kind}) {by}{text}{linked}")
    return lines
