"""Wording that several commands share: dates, quoted memories, and lists that are cut short."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from commands.framework.declare import Context
from engine.context.dates import short_day
from engine.context.evidence import describe_kind, excerpt
from engine.services.quotes import Quote


def day(time: float | None, zone: tzinfo) -> str:
    """Return the short date of a timestamp in that time zone."""
    return short_day(datetime.fromtimestamp(time or 0, zone))


def at_most(limit: int, lines: Sequence[str]) -> list[str]:
    """Return the first `limit` lines, and then one that counts the rest if there are more."""
    return [*lines[:limit], f"And {len(lines) - limit} more."] if len(lines) > limit else list(lines)


async def quote_lines(context: Context, quotes: Sequence[Quote], query: str = "", *, links: bool = True) -> list[str]:
    """Return exactly one line for each memory, so that none can pass for two. A long one is cut around `query`."""
    zone, lines = await context.zone(), []
    for quote in quotes:
        memory = quote.memory
        kind = "" if memory.message_id else f", {describe_kind(memory)}"
        if quote.citation:
            kind += f": {quote.citation}"
        if ended := quote.successor:
            kind += ", marked as wrong" if ended.is_retraction else f", until {day(ended.since, zone)}"
        by = f"{memory.speaker}: " if memory.speaker and not quote.citation else ""
        text = " ".join(excerpt(memory.text, query).split()) + "".join(f" {link}" for link in quote.links if links)
        lines.append(f"- m{memory.id} ({day(memory.time, zone)}, {quote.place.name}{kind}) {by}{text}")
    return lines
