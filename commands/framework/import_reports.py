"""The wording of an import's preview and of the list of imports, which chat and the command line share."""

import math
from collections.abc import Sequence
from datetime import tzinfo

from commands.framework.formatting import day
from config.errors import counted
from engine.chat.people import plain_name
from engine.importers.imports import CATCH_UP, Import
from engine.importers.manifest import OWN_FORMAT, Gap
from engine.importers.planning import Outline
from engine.importers.store import Sender
from engine.reflection.costs import Cost
from engine.services.imports import Preview

_NAMED = 8


def _some(names: Sequence[str], count: int | None = None) -> str:
    """Return the first few names on one line, and how many more there are."""
    shown = [" ".join(name.split())[:100] for name in names[:_NAMED]]
    more = (count or len(names)) - len(shown)
    return ", ".join(shown) + f" and {more:,} more" * (more > 0)


def _gap(label: str, gap: Gap, separator: str = ", ") -> list[str]:
    names = [" ".join(name.split())[:150] for name in gap.names]
    examples = f" ({separator.join(names)}{'…' * (gap.count > len(names))})" * bool(names)
    return [f"{label}: {gap.count:,}{examples}."] * bool(gap.count)


def destination(outline: Outline) -> str:
    """Return the places that an import goes to."""
    if target := outline.destination.target:
        return f"known {target.name}"
    return _some([outline.threads[id].place.name for id, _ in outline.messages.most_common()])


def gaps(outline: Outline, *, is_upload: bool = False) -> list[str]:
    """Return a line for each kind of thing that is not imported."""
    manifest, left_out = outline.manifest, outline.left_out
    return [
        *_gap("Damaged, and not read", manifest.damaged, "; "),
        *[f"Encrypted, and not read: {manifest.encrypted:,}."] * bool(manifest.encrypted),
        *_gap("Attachments, which are not read", manifest.attachments),
        *_gap("Files that hold no messages", manifest.other_files),
        *[f"Private, and left out: {_some(left_out)}. To share one, name it with --only."] * bool(left_out),
        *[f"Facts and summaries, which an upload cannot add: {manifest.learned:,}."]
        * bool(is_upload and manifest.learned),
        *manifest.notices[:_NAMED],
    ]


def advice(outline: Outline, option: str, prefix: str = "/") -> list[str]:
    """Return what the owner may have meant instead. `option` is how a speaker is renamed, as in "--as "."""
    owner, senders = outline.destination.owner, [sender for _, sender in outline.people]
    lines = [
        f'{name} is not taken for the agent of that name. To make those lines its own, use {option}"{name}={name}".'
        for name in outline.namesakes
    ]
    is_private = any(thread.id == outline.destination.dm.id for thread in outline.threads.values())
    if (
        is_private
        and senders
        and OWN_FORMAT not in outline.manifest.formats
        and not any(sender.person_id == owner.id for sender in senders)
    ):
        lines.append(f'Nobody in it is taken for {owner.name}. To say who you are there, use {option}"NAME=me".')
    if outline.is_roleplay and not any(sender.agent_id for sender in senders):
        lines.append(f'No agent plays in it. To have one go on with the story, use {option}"CHARACTER=AGENT".')
    elif outline.is_roleplay and not all(thread.channel.roleplay for thread in outline.threads.values()):
        lines.append(f"It is kept as fiction. Before you play on, send {prefix}channel role-play on.")
    return lines


def _cost(cost: Cost, daily_tokens: int) -> str:
    tokens = cost.read_tokens + cost.written_tokens
    days = math.ceil(tokens / (daily_tokens / 2)) if daily_tokens else 1
    return (
        f"Reflection: models.{cost.model}{' (paid)' * cost.is_paid} would read {counted(cost.messages, 'message')}, "
        f"in about {counted(cost.calls, 'call')} and {tokens:,} tokens."
    ) + f" Its daily budget spreads that over at least {days:,} days." * (days > 1)


def _person(name: str, sender: Sender, owner_id: int) -> str:
    if sender.agent_id:
        return f"{name} as the agent {sender.name}"
    if name != sender.name:
        return f"{name} as {sender.name}"
    return f"{name} as you" if sender.person_id == owner_id else name


def preview_lines(preview: Preview, zone: tzinfo, daily_tokens: int) -> list[str]:
    """Return what an import would do, a line for each aspect."""
    outline, counts = preview.outline, preview.counts
    if not outline.messages:
        return ["It has no message that can be read."]
    people = [
        f"{_person(plain_name(name), by, outline.destination.owner.id)} ({count:,})"
        for (name, by), count in outline.people.most_common()
    ]
    others = (counts["known"], "already stored"), (counts["unwanted"], "forgotten, expired or opted out")
    amounts = [f"{counts['added']:,} new", *(f"{count:,} {label}" for count, label in others if count)]
    is_dm = not outline.destination.target and all(thread.place.private for thread in outline.threads.values())
    return [
        f"Format: {', '.join(outline.formats)}.",
        f"Chats: {_some(outline.chats)}.",
        f"People: {_some(people)}.",
        f"Dates: {day(min(outline.times), zone)} to {day(max(outline.times), zone)}.",
        f"Messages: {', '.join(amounts)}.",
        f"Destination: {destination(outline)}{', which is private' * is_dm}.",
        *[f"Notes, facts and summaries: {outline.manifest.learned:,}."] * bool(outline.manifest.learned),
        *(_cost(cost, daily_tokens) for cost in preview.costs),
    ]


def import_line(entry: Import, zone: tzinfo) -> str:
    """Return one import as a line of a list."""
    source = f"the history of {entry.source}" if entry.format == CATCH_UP else f"{entry.source} ({entry.format})"
    amount = f"{counted(entry.counts['added'], 'message')} from {source if entry.source else 'an erased source'}"
    return f"{entry.id}: {day(entry.time, zone)}, {amount}{f', {entry.state}' * (entry.state != 'done')}"


def undone_text(entry: Import) -> str:
    """Return what undoing an import has forgotten."""
    return (
        f"Import {entry.id} is undone: {counted(entry.counts['undone'], 'memory')}, and {entry.counts['derived']:,} "
        "that came of them, are forgotten."
    ) + " A later import may have held some of them too. To have those back, import it again." * bool(
        entry.counts["overlaps"]
    )
