"""The requests of the subcommands that bring history in, and write it out."""

from dataclasses import dataclass
from pathlib import Path

from bot.requests import NO_THREAD, Emit, Result, named_channel, operator
from bot.wiring import App
from commands.framework import import_reports
from config.errors import CoterieError, counted
from engine.chat.threads import Place
from engine.importers.file_imports import Staged
from engine.importers.manifest import OWN_FORMAT
from engine.importers.reports import outcome_text
from engine.language.timestamps import AmbiguousDates, DateOrder
from engine.memory.visibility import Viewer
from engine.services import imports
from engine.services.exports import export_history
from engine.services.maintenance import catch_up_index, embedder_advice
from engine.work.progress import Progress


async def _connected_channels(app: App) -> list[Place]:
    servers = [("discord", str(id)) for id in (app.settings.discord.allowed_servers if app.settings.discord else ())]
    servers += [("matrix", app.settings.matrix.user_id)] if app.settings.matrix else []
    return [
        one for name, server in servers if name in app.gateways for one in await app.gateways[name].channels(server)
    ]


@dataclass(frozen=True)
class Import:
    """The request to store the history in an export, or only to say what that would do."""

    path: Path
    to: str | None = None
    into: str | None = None
    names: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    dates: DateOrder | None = None
    owner: str = "Friend"
    dry_run: bool = False
    wait: bool = True
    """Whether to end only once the history can be searched by meaning too."""

    async def run(self, app: App, emit: Emit) -> None:
        """Read the export, and emit the preview or the counts."""
        viewer = operator(app, NO_THREAD, channels=named_channel(self.to))
        wishes = imports.Wishes(self.into, self.to, self.names, self.only, self.owner, await _connected_channels(app))
        try:
            staged = await imports.stage_file(app, viewer, self.path, self.dates, emit)
        except AmbiguousDates as error:
            raise error.advising("Add --dates {} or --dates {}.") from None
        try:
            await (self._preview if self.dry_run else self._store)(app, viewer, staged, wishes, emit)
        finally:
            staged.path.unlink(missing_ok=True)

    async def _preview(self, app: App, viewer: Viewer, staged: Staged, wishes: imports.Wishes, emit: Emit) -> None:
        preview = await imports.preview(app, viewer, staged, wishes)
        lines = import_reports.preview_lines(preview, app.settings.zone, app.settings.reflection.daily_tokens)
        lines += [*import_reports.gaps(preview.outline), *import_reports.advice(preview.outline, "--as ")]
        emit(Result("\n".join([*lines, "Nothing was imported."]), dict(preview.counts)))

    async def _store(self, app: App, viewer: Viewer, staged: Staged, wishes: imports.Wishes, emit: Emit) -> None:
        entry, outline = await imports.start(app, viewer, staged, wishes)
        entry = await imports.finished(app, entry, emit)
        added, place, gaps = entry.counts["added"], import_reports.destination(outline), import_reports.gaps(outline)
        # Scripts read the one line about a JSON Lines file, which says itself where it goes.
        is_own = set(staged.manifest.formats) <= {OWN_FORMAT} and not self.into
        where = f", {place}" if self.to else "" if is_own or not place else f" from {entry.format} into {place}"
        text = "\n".join([outcome_text(entry, where), *([] if is_own else gaps)])
        if entry.state == "failed" or (staged.manifest.damaged.count and not outline.messages):
            raise CoterieError("\n".join([outcome_text(entry, where), *gaps]))
        emit(Result(text, dict(entry.counts)))
        notes = [*(gaps if is_own else []), *(import_reports.advice(outline, "--as ") if added else [])]
        if is_own and entry.counts["changed"]:
            notes.append(
                f"{entry.counts['changed']} of the ids were already stored with another text, which was kept. "
                "If these are new messages, give them ids of their own."
            )
        if added and (notes or not is_own):
            notes.append(f"To take it back, as you must before you change who is who: coterie imports undo {entry.id}")
        if added and not is_own and outline.destination.dm.id in outline.threads and not self.into:
            notes.append("It is private. To ask about it: coterie chat --private")
        for note in notes:
            emit(Progress(note))
        if self.wait:
            await self._index(app, emit, added)

    async def _index(self, app: App, emit: Emit, added: int) -> None:
        if added > 2000:
            emit(Progress("Keywords find it now. You can stop here with Ctrl-C: indexing goes on at the next start."))
        await catch_up_index(app, emit)
        if advice := await embedder_advice(app):
            emit(Progress(advice))


@dataclass(frozen=True)
class Imports:
    """The request to list the imports, or to undo one."""

    undo: str | None = None

    async def run(self, app: App, emit: Emit) -> None:
        """Emit the list, or what was forgotten."""
        viewer = operator(app, NO_THREAD)
        if self.undo is None:
            lines = [
                import_reports.import_line(one, app.settings.zone) for one in await imports.list_imports(app, viewer)
            ]
            emit(Result("\n".join(lines) or "Nothing has been imported.", {}))
        else:
            entry = await imports.finished(app, await imports.undo(app, viewer, self.undo), emit)
            emit(Result(import_reports.undone_text(entry), dict(entry.counts)))


@dataclass(frozen=True)
class Export:
    """The request to write messages, notes, facts and summaries to a file."""

    path: Path
    channel: str | None = None
    with_dms: bool = False
    markdown: bool = False

    async def run(self, app: App, emit: Emit) -> None:
        """Write the file, and emit what it holds."""
        counts, dms = await export_history(
            app,
            operator(app, NO_THREAD),
            self.path,
            channel=self.channel,
            with_dms=self.with_dms,
            markdown=self.markdown,
        )
        held = ", ".join(counted(count, kind) for kind, count in counts.items()) or "nothing"
        left_out = f" {counted(dms, 'DM')} left out; --dms adds them." * bool(dms)
        emit(Result(f"Wrote {held} to {self.path}.{left_out}", dict(counts)))
