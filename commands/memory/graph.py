"""The knowledge graph, as a list and a picture."""

import asyncio
import itertools
import re
from datetime import datetime
from pathlib import Path

from commands.framework.declare import Context, Option, Reply, command
from commands.framework.files import give_file
from commands.memory.quoting import own_zone, scope_here
from config.errors import CoterieError
from engine.chat.profiles import linked_ids
from engine.context.dates import short_day
from engine.memory.forgetting.forget import GRAPH_FILE
from engine.memory.layers.claims import entity_key, own_names_unscoped
from engine.memory.layers.graph import around

_NEAR = 10
_FURTHER = 8


def _free_name(name: str) -> str:
    stem = GRAPH_FILE + (re.sub(r"\W+", "-", name.lower()).strip("-")[:40] or "of")
    names = (f"{stem}{f'-{number}' * (number > 1)}.png" for number in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


@command("graph", Option("name", "text", max_length=100))
async def graph(context: Context, name: str) -> Reply:
    """Draw who and what a person, place or group is linked with, as far as that may be known here."""
    from engine.memory.layers.graph_picture import draw

    db, scope, zone = context.engine.db, await scope_here(context, None), await own_zone(context)
    names = (
        await own_names_unscoped(db, await linked_ids(db, context.person.id))
        if name.lower() == "me"
        else [name.lstrip("@")]
    )
    near = await around(db, scope, filter(None, map(entity_key, names)))
    if not near.edges:
        raise CoterieError(
            f"No link with {name} is known here. Reflection finds them; {context.prefix}reflect runs it."
        )
    aliases = [edge for edge in near.edges if edge.is_alias]
    links = sorted((edge for edge in near.edges if not edge.is_alias), key=lambda edge: edge.until is not None)
    shown = links[:_NEAR]
    beyond = await around(db, scope, {edge.far_key(near.keys) for edge in shown if not edge.until})
    further = [edge for edge in beyond.edges if near.keys.isdisjoint(edge.keys) and not (edge.until or edge.is_alias)]
    lines = [f"- {edge.claim.memory.text}" for edge in aliases]
    for edge in (*shown, *further[:_FURTHER]):
        days = [short_day(datetime.fromtimestamp(time, zone)) for time in (edge.claim.since, edge.until) if time]
        lines.append(f"- {edge.claim.memory.text.rstrip('.')} ({' to '.join(days)}, m{edge.claim.memory.id})")
    lines += [f"- and {len(links) - _NEAR} more"] if len(links) > _NEAR else []
    title = next(one for edge in near.edges for one in edge.names if entity_key(one) in near.keys)
    picture = await asyncio.to_thread(draw, title, near.keys, [*shown, *further[:_FURTHER]])
    given = await give_file(context, await asyncio.to_thread(_free_name, title), picture)
    return Reply("\n".join([*lines, given.text]).strip(), given.file)
