"""Importing an export, reading a channel's history, and listing, stopping and undoing imports."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat import terminal
from engine.chat.gateway import Attachment
from engine.chat.people import Person, get_person, identify
from engine.chat.profiles import find_person, has_opted_out
from engine.chat.rights import NotAllowed, Rank
from engine.chat.threads import Place, Thread, dms_of, get_thread, note_partner, open_thread
from engine.documents import limits
from engine.documents.files import write_file
from engine.documents.uploads import plain_file_name
from engine.forum.attachments import incoming_file
from engine.importers import export_files, imports
from engine.importers.batches import batches
from engine.importers.file_imports import Staged
from engine.importers.imports import Import
from engine.importers.planning import Outline, Plan, make_plan
from engine.importers.routes import Destination
from engine.importers.store import Counts, sift
from engine.importers.undoing import UNDO
from engine.language.timestamps import DateOrder
from engine.memory.shared_knowledge import find_address
from engine.memory.visibility import Viewer
from engine.reflection.costs import Cost, by_model, reading_cost
from engine.services.base import Engine, placement, viewer_zone
from engine.storage.database import Transaction
from engine.work.progress import Progress, Report, ignore_progress

MOST_UPLOADED_MESSAGES = 200_000
_MESSAGES_A_CONVERSATION = 12
_LOOK_SECONDS = 0.1


@dataclass(frozen=True)
class Wishes:
    """What the owner of an export asks for. Only the operator may choose the place."""

    into: str | Thread | None = None
    to: str | None = None
    names: Sequence[str] = ()
    """Pairs such as "Seraphina=Ada"."""
    only: Sequence[str] = ()
    owner: str = ""
    """At the command line, the name of the person at the terminal. Empty for an upload, which goes to its DM."""
    channels: Sequence[Place] = ()
    """The channels that connected platforms list, which may have no thread yet."""


class Preview(NamedTuple):
    """What an import would do."""

    outline: Outline
    counts: Counts
    costs: list[Cost]


class _Rehearsed(Exception):
    """Rolls back a transaction that was only to show what it would do."""


async def stage_file(
    engine: Engine, viewer: Viewer, path: Path, dates: DateOrder | None, report: Report, name: str = ""
) -> Staged:
    """Read an export on the host, without storing anything."""
    viewer.rights.require(Rank.OPERATOR, "import history")
    zone = await viewer_zone(engine, viewer)
    return await engine.importers.files.stage(path, name or path.name, zone, dates, export_files.MOST_BYTES, report)


async def stage_upload(engine: Engine, viewer: Viewer, file: Attachment, dates: DateOrder | None) -> Staged:
    """Download and read an export that the viewer has sent, without storing anything."""
    _require_own_dm(viewer)
    async with engine.db.transaction() as tx:
        [vetted] = await engine.attachments.vetted(tx, viewer.person, [incoming_file(file)])
    if vetted.fault:
        raise CoterieError(f"That file was not read. {vetted.fault}")
    files, name = engine.importers.files, plain_file_name(file.name)
    data = await engine.upload_jobs.files.fetch(viewer.thread.place.gateway, file.address, limits.FILE_BYTES)
    path = files.new_path()
    try:
        await asyncio.to_thread(write_file, path, data)
        zone = await viewer_zone(engine, viewer)
        return await files.stage(path, name, zone, dates, limits.UNPACKED_BYTES, ignore_progress)
    finally:
        path.unlink(missing_ok=True)


def _require_own_dm(viewer: Viewer) -> None:
    if not viewer.thread.place.private:
        raise NotAllowed("An export is private, so send it in a DM. The operator can import one into a channel.")


async def _terminal_dm(tx: Transaction, name: str) -> tuple[Person, Thread]:
    owner = await identify(tx, terminal.TERMINAL, terminal.person(name))
    return owner, await note_partner(tx, await open_thread(tx, terminal.dm(name)), owner.id)


async def _find_into(tx: Transaction, engine: Engine, viewer: Viewer, text: str, channels: Sequence[Place]) -> Thread:
    if text.startswith("@"):
        return (await _terminal_dm(tx, text[1:]))[1]
    if text.startswith("#"):
        return await open_thread(tx, terminal.channel(text))
    address, _, user = text.partition("/")
    if user.startswith("@"):
        gateway = address.partition(":")[0].lower()
        known = await find_person(tx, gateway, user if gateway == "matrix" else user[1:])
        if dms := [one for one in await dms_of(tx, [known[0]] if known else []) if not one.place.parent]:
            return dms[-1]
        raise CoterieError(
            f"{user[:60]} has no DM with Coterie on {gateway[:20]}. Use their id, once they have written."
        )
    place = (await find_address(tx, engine.settings, text, viewer.thread.place, channels))[2] if user else None
    if not place:
        raise CoterieError(
            f'"{text[:60]}" is no channel and no DM. Use #CHANNEL, @NAME, GATEWAY[:SERVER]/CHANNEL or GATEWAY/@USER.'
        )
    return await open_thread(tx, place)


async def _destination(tx: Transaction, engine: Engine, viewer: Viewer, wishes: Wishes) -> Destination:
    if not wishes.owner:
        _require_own_dm(viewer)
        if await has_opted_out(tx, viewer.person.id):
            raise CoterieError("You have opted out of being remembered, so nothing was imported.")
        return Destination(viewer.person, await get_thread(tx, viewer.thread.id), is_upload=True)
    viewer.rights.require(Rank.OPERATOR, "import history")
    into = wishes.into or None
    into = await _find_into(tx, engine, viewer, into.strip(), wishes.channels) if isinstance(into, str) else into
    if into and into.partner_id:
        return Destination(await get_person(tx, into.partner_id), into, into, rooms=wishes.channels)
    target = await placement(tx, engine, viewer, wishes.to)
    return Destination(*await _terminal_dm(tx, wishes.owner), into, target, rooms=wishes.channels)


async def _plan(
    tx: Transaction, engine: Engine, viewer: Viewer, staged: Staged, wishes: Wishes
) -> tuple[Plan, Outline]:
    destination = await _destination(tx, engine, viewer, wishes)
    plan, outline = await make_plan(
        tx, engine.settings, engine.roster, staged.manifest, destination, wishes.names, wishes.only, engine.clock()
    )
    if outline.messages.total() > MOST_UPLOADED_MESSAGES and not viewer.person.operator:
        raise CoterieError(f"It has over {MOST_UPLOADED_MESSAGES:,} messages. The operator can import it for you.")
    return plan, outline


async def preview(engine: Engine, viewer: Viewer, staged: Staged, wishes: Wishes) -> Preview:
    """Return what importing would do, and what reflection would then cost. Nothing is changed."""
    with suppress(_Rehearsed):
        async with engine.db.transaction() as tx:
            plan, outline = await _plan(tx, engine, viewer, staged, wishes)
            raise _Rehearsed
    counts, messages, sizes = Counts(), Counts(), Counts()
    async for batch in batches(staged.path, plan):
        new, others = await sift(engine.db, batch.lines, engine.clock())
        counts += others + Counts(added=len(new))
        for line in (line for line in new if not line.act and (line.sender.is_human or line.route.is_roleplay)):
            messages[key := str(line.route.thread_id)] += 1
            sizes[key] += len(line.text.encode())
    costs = [
        reading_cost(
            engine.reflection.context,
            outline.threads[int(key)],
            count // _MESSAGES_A_CONVERSATION + 1,
            count,
            sizes[key],
        )
        for key, count in messages.items()
    ]
    return Preview(outline, counts, by_model(costs))


async def start(engine: Engine, viewer: Viewer, staged: Staged, wishes: Wishes) -> tuple[Import, Outline]:
    """Begin to store a staged export. An upload's outcome is posted in its DM."""
    async with engine.db.transaction() as tx:
        plan, outline = await _plan(tx, engine, viewer, staged, wishes)
        asked = None if wishes.owner else (viewer.person.id, viewer.thread.id)
        format = ", ".join(outline.formats)
        return await engine.importers.files.start(tx, staged, plan, format, outline.messages.total(), asked), outline


async def catch_up(engine: Engine, viewer: Viewer, since: float, until: float, period: str) -> Import:
    """Begin to read the history of the viewer's thread from its platform, from `until` back to `since`."""
    require_history(engine, viewer)
    async with engine.db.transaction() as tx:
        return await engine.importers.catch_ups.start(tx, viewer.thread, viewer.person, since, until, period)


def require_history(engine: Engine, viewer: Viewer) -> None:
    """Raise `CoterieError` unless the viewer may have this thread's history read, and its platform has one."""
    viewer.rights.require(Rank.MODERATOR, "have earlier messages read")
    if viewer.thread.place.gateway not in engine.importers.catch_ups.histories:
        raise CoterieError("Only Discord and Matrix have earlier messages to read. `coterie import` reads an export.")


async def list_imports(engine: Engine, viewer: Viewer) -> list[Import]:
    """Return the imports of the viewer's thread, oldest first. In private, the operator gets all but other DMs'."""
    viewer.rights.require(Rank.MODERATOR, "see imports")
    sees_all = viewer.rights.allows(Rank.OPERATOR) and viewer.is_private
    return [
        one
        for one in await imports.all_imports(engine.db)
        if one.state != "done" or one.counts["added"] or one.counts["learned"]
        if viewer.thread.id in (one.thread_id, one.dm_id)
        or (sees_all and not (one.thread_id and (await get_thread(engine.db, one.thread_id)).place.private))
    ]


async def find_import(engine: Engine, viewer: Viewer, number: str) -> Import:
    """Return the import with that number, among those that the viewer is shown."""
    listed = {str(one.id): one for one in await list_imports(engine, viewer) if one.state != "undone"}
    if not (found := listed.get(number.lstrip("#"))):
        raise CoterieError(f"Give the number of an import: {', '.join(listed)}." if listed else "There is no import.")
    return found


async def stop(engine: Engine, viewer: Viewer, number: str) -> None:
    """Stop a running import. What it has stored stays."""
    entry = await find_import(engine, viewer, number)
    async with engine.db.transaction() as tx:
        if not await imports.is_running(tx, entry.id):
            raise CoterieError(f"Import {entry.id} is not running.")
        await imports.set_state(tx, entry.id, "stopped")


async def undo(engine: Engine, viewer: Viewer, number: str) -> Import:
    """Begin to forget what an import has brought, and all that was derived from it."""
    entry = await find_import(engine, viewer, number)
    async with engine.db.transaction() as tx:
        await engine.importers.undoing.start(tx, entry)
    return entry


async def finished(engine: Engine, entry: Import, report: Report) -> Import:
    """Wait until an import that a service has returned is stored or undone, and return it as it is then."""
    while (now := await imports.get_import(engine.db, entry.id) or entry).state in ("running", "undoing"):
        counts = now.counts
        if now.state == "running":
            done = sum(counts[name] for name in ("added", "known", "unwanted", "empty"))
            report(Progress("Storing", done, counts["total"], "messages"))
        elif await engine.jobs.queued(UNDO):
            report(Progress("Forgetting", counts["undone"], counts["added"], "messages"))
        elif await imports.get_import(engine.db, entry.id) == now:
            raise CoterieError("It could not all be undone. The log has the details, and you can try again.")
        with suppress(TimeoutError):
            await asyncio.wait_for(engine.jobs.next_change().wait(), _LOOK_SECONDS)
    return now
