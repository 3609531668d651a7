"""Seeing what is known about a person, and correcting or pinning a fact."""

import re
from datetime import tzinfo
from itertools import groupby

from commands.framework.declare import Context, Option, Reply, command
from commands.framework.formatting import day
from config.errors import CoterieError
from engine.services import facts
from engine.services.facts import Known

HEADING = "Memory"
ORDER = 52

_ID = re.compile(r"(?i)m?([0-9]{1,15})[,:]?")
_SHOWN_CHARACTERS = 200
_GROUPS = {"": "Earlier facts", "style": "How to answer", "like": "Likes and dislikes", "possession": "Belongings"}


def _group(known: Known) -> str:
    if known.quote.successor or known.is_pinned:
        return "No longer so" if known.quote.successor else "Pinned"
    return _GROUPS.get(known.parts.topic, known.parts.topic.capitalize()) if known.parts else "Notes"


def _one_line(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"


def _line(known: Known, zone: tzinfo) -> str:
    quote, parts, memory = known.quote, known.parts, known.quote.memory
    details = [f"{day(memory.time, zone)}, {quote.place.name}"]
    if parts and parts.said_id:
        details.append(f'{memory.speaker or "someone"} said "{_one_line(parts.quote)}"')
    else:
        details.append(f"{'corrected' if parts else 'written'} by {memory.speaker}")
    if parts and parts.said_id and parts.is_hearsay:
        details.insert(0, "hearsay")
    if ended := quote.successor:
        details.insert(0, "marked as wrong" if ended.is_retraction else f"until {day(ended.since, zone)}")
    return " ".join([f"- m{memory.id} {_one_line(memory.text)} ({'; '.join(details)})", *quote.links[:1]])


@command(
    "memories",
    Option("page", "word", required=False, max_length=10, marker="page:"),
    Option("person", "text", required=False, max_length=100),
)
async def memories(context: Context, person: str = "", page: str = "1") -> Reply:
    """List what is known here about you or someone else, by topic, with who said it and where."""
    if not (page.isascii() and page.isdecimal() and int(page)):
        raise CoterieError("Give the page as a number, as in page:2.")
    name = None if person.lower() in ("", "me") else person.lstrip("@")
    if not (listings := await facts.known_about(context.engine, context.viewer, name, int(page))):
        raise CoterieError(f"Nobody called {name} has written here. {context.prefix}recall searches by any words.")
    zone, lines = await context.zone(), []
    for listing in listings:
        who = listing.name
        if not listing.known:
            lines.append(
                f"There is no page {page} on {who}." if listing.pages else f"Nothing is known here about {who}."
            )
            continue
        lines.append(f"Known here about {who}:")
        for heading, group in groupby(listing.known, _group):
            lines += [f"{heading}:", *(_line(known, zone) for known in group)]
        if int(page) < listing.pages:
            lines.append(
                f"Page {page} of {listing.pages}. For more, {context.prefix}memories page:{int(page) + 1} {person}"
            )
    return Reply("\n".join(lines).strip())


def _number(context: Context, typed: str) -> int:
    if not (found := _ID.fullmatch(typed)):
        raise CoterieError(f"Give a fact's id, such as m12. {context.prefix}memories lists them.")
    return int(found[1])


@command("correct", Option("fact", "word", max_length=20), Option("text", "text", required=False, max_length=300))
async def correct(context: Context, fact: str, text: str = "") -> Reply:
    """Mark a fact, such as m12, as wrong, and say what is true instead. Members correct their own facts, and
    moderators their channel's."""
    old, new_id = await facts.correct(context.engine, context.viewer, _number(context, fact), text)
    if not new_id:
        return Reply(f"m{old.id} is marked as wrong.")
    elsewhere = " That is known only where this place is visible." * (old.thread_id != context.thread.id)
    return Reply(f"Corrected: m{new_id} takes the place of m{old.id}.{elsewhere}")


@command("pin", Option("what", "text", max_length=facts.MOST_PINNED_CHARACTERS))
async def pin(context: Context, what: str) -> Reply:
    """Have the agents always keep something in mind: a fact, such as m12, or your own words."""
    if _ID.fullmatch(what):
        memory, _ = await facts.pin(context.engine, context.viewer, _number(context, what))
        memory_id = memory.id
    else:
        memory_id = await facts.pin_note(context.engine, context.viewer, what)
    return Reply(f"The agents will always keep that in mind. To stop that, use {context.prefix}unpin m{memory_id}.")


@command("unpin", Option("fact", "word", max_length=20))
async def unpin(context: Context, fact: str) -> Reply:
    """Stop keeping a pinned fact in every prompt. It can still be recalled."""
    memory, was_pinned = await facts.pin(context.engine, context.viewer, _number(context, fact), is_pinned=False)
    return Reply(f"m{memory.id} is no longer pinned." if was_pinned else f"m{memory.id} was not pinned.")
