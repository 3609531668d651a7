"""Building the importers and registering their jobs."""

from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from engine.chat.agents import Roster
from engine.chat.outbox import Outbox
from engine.importers import imports
from engine.importers.catch_up import OFFER, CatchUps
from engine.importers.file_imports import IMPORT, FileImports
from engine.importers.undoing import UNDO, Undoing
from engine.memory.forgetting.forget import Forgetting
from engine.storage.database import Database
from engine.work.clock import Clock
from engine.work.jobs import Handler, Jobs


@dataclass(frozen=True)
class Importers:
    """The long-lived objects that bring history in, and take it back."""

    files: FileImports
    catch_ups: CatchUps
    undoing: Undoing


async def open_importers(
    home: Path,
    db: Database,
    jobs: Jobs,
    roster: Roster,
    outbox: Outbox,
    forgetting: Forgetting,
    clock: Clock,
    zone: tzinfo,
) -> Importers:
    """Return the importers, with their jobs and their part in forgetting registered."""
    files = FileImports(home / "imports", db, jobs, outbox, clock, zone)
    catch_ups, undoing = CatchUps(db, jobs, roster, outbox, clock, zone), Undoing(db, jobs, forgetting)
    jobs.register(IMPORT, Handler(files.run, on_set_aside=files.give_up))
    jobs.register(imports.CATCH_UP, Handler(catch_ups.step, outbox.reaches, catch_ups.give_up))
    jobs.register(OFFER, Handler(catch_ups.offer, outbox.reaches))
    jobs.register(UNDO, Handler(undoing.step))
    forgetting.on_people.append(imports.erase_people)
    forgetting.on_threads.append(imports.erase_threads)
    await files.sweep()
    return Importers(files, catch_ups, undoing)
