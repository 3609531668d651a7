"""The knowledge graph, as a list and a picture."""

import asyncio
import itertools
import re
from pathlib import Path

from commands.framework.declare import Context, Option, Reply, command
from commands.framework.files import give_file
from commands.framework.formatting import day
from config.errors import CoterieError
from engine.memory.forgetting.forget import GRAPH_FILE
from engine.services.graph import neighbourhood

HEADING = "Reflection"
ORDER = 81


def _free_name(name: str) -> str:
    stem = GRAPH_FILE + (re.sub(r"\W+", "-", name.lower()).strip("-")[:40] or "of")
    names = (f"{stem}{f'-{number}' * (number > 1)}.png" for number in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


@command("graph", Option("name", "text", max_length=100))
async def graph(context: Context, name: str) -> Reply:
    """Draw who and what a person, place or group is linked with, as far as that may be known here."""
    from engine.memory.layers.graph_picture import draw

    found = await neighbourhood(context.engine, context.viewer, None if name.lower() == "me" else name.lstrip("@"))
    if not found:
        raise CoterieError(
            f"No link with {name} is known here. Reflection finds them; {context.prefix}reflect runs it."
        )
    zone, lines = await context.zone(), [f"- {edge.claim.memory.text}" for edge in found.aliases]
    for edge in found.links:
        days = [day(time, zone) for time in (edge.claim.parts.since, edge.until) if time]
        memory = edge.claim.memory
        by = f", from {memory.speaker}" * bool(memory.speaker and (found.is_ambiguous or edge.claim.parts.is_hearsay))
        lines.append(f"- {memory.text.rstrip('.')} ({' to '.join(days)}{by}, m{memory.id})")
    lines += [f"- and {found.left_out} more"] if found.left_out else []
    picture = await asyncio.to_thread(draw, found.name, found.keys, found.links)
    given = await give_file(context, await asyncio.to_thread(_free_name, found.name), picture)
    return Reply("\n".join([*lines, given.text]).strip(), given.file)
