"""Giving the agents documents to read, and listing, showing, summarising and removing them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.agents import Agent, ModelChoice
from engine.chat.rights import NotAllowed, Rank
from engine.chat.threads import Place, open_thread
from engine.context.passage_selection import spread
from engine.context.prompt import wording
from engine.context.subcontext import SubContext
from engine.documents.locators import Locator
from engine.documents.store import Document, Found, at_ordinals, chapters_unscoped, documents_in, of_kind
from engine.documents.upload_report import Outcome
from engine.documents.uploads import IncomingFile, Manner, UploadBatch, open_upload_batch
from engine.memory.keywords import keywords_in
from engine.memory.memories import Memory, fetch
from engine.memory.scope import Scope
from engine.memory.shared_knowledge import DOCUMENTS_THREAD_NAME
from engine.memory.visibility import Viewer, owns_or_moderates, showable
from engine.models.request import Part
from engine.retrieval.passages import at_place
from engine.services.base import Engine, placement, viewer_scope
from engine.services.briefings import moderated_threads
from engine.services.maintenance import catch_up_index
from engine.work.priority_lock import Priority
from engine.work.progress import Report

_SAMPLED = 6
_SAMPLE_CHARACTERS = 500


class Summary(NamedTuple):
    """What a document is about, with the summaries of its chapters once reflection has written them."""

    text: str
    chapters: list[Found]
    is_from_sample: bool


async def read(
    engine: Engine,
    viewer: Viewer,
    files: Sequence[IncomingFile],
    report_in: Place,
    agent: Agent | None = None,
    to: str | None = None,
    secret_in: Sequence[Place] = (),
) -> None:
    """Queue the files to be read, for all agents or for one. With `secret_in`, they brief it for those channels."""
    if is_secret := bool(secret_in):
        viewer.require_private()
    async with engine.db.transaction() as tx:
        target = await placement(tx, engine, viewer, to)
        batch = UploadBatch(
            0, viewer.person.id, (await open_thread(tx, report_in)).id, None, agent.id if agent else None, is_secret,
            is_secret or viewer.rights.allows(Rank.MODERATOR), "asked", engine.clock(),
        )  # fmt: skip
        threads = await moderated_threads(tx, viewer, secret_in)
        threads = [await open_thread(tx, target.knowledge_place(DOCUMENTS_THREAD_NAME))] if target else threads
        files = await engine.attachments.vetted(tx, viewer.person, files)
        await open_upload_batch(tx, engine.jobs, batch, files, [thread.id for thread in threads])


async def read_and_wait(
    engine: Engine,
    viewer: Viewer,
    files: Sequence[IncomingFile],
    agent: Agent | None,
    to: str | None,
    report: Report,
    manner: Manner = "silent",
) -> Outcome:
    """Read the operator's files without a word in the chat, and return the outcome."""
    viewer.rights.require(Rank.OPERATOR, "have files read silently")
    async with engine.db.transaction() as tx:
        target = await placement(tx, engine, viewer, to)
        thread = await open_thread(tx, target.knowledge_place(DOCUMENTS_THREAD_NAME)) if target else viewer.thread
        batch = UploadBatch(
            0, viewer.person.id, viewer.thread.id, None, agent.id if agent else None, False, True, manner,
            engine.clock(),
        )  # fmt: skip
        if manner == "study":
            files = await engine.attachments.vetted(tx, viewer.person, files)
        coming = engine.upload_jobs.expect(await open_upload_batch(tx, engine.jobs, batch, files, [thread.id]), report)
    return await coming


async def read_until_searchable(
    engine: Engine, viewer: Viewer, files: Sequence[IncomingFile], agent: Agent | None, to: str | None, report: Report
) -> str:
    """Read the operator's files and wait for the index. Return the outcome, or raise it if a file has failed."""
    viewer.rights.require(Rank.OPERATOR, "have files read silently")
    with suppress(CoterieError):  # logged, and keywords work without it
        await engine.memory.embedding.embedder.prepare(report)
    outcome = await read_and_wait(engine, viewer, files, agent, to, report)
    await catch_up_index(engine, report)
    if outcome.failed:
        raise CoterieError(outcome.text)
    return outcome.text


async def _visible(engine: Engine, viewer: Viewer, ids: Collection[int]) -> list[Memory]:
    files = await fetch(engine.db, await viewer_scope(engine, viewer), ids)
    return await showable(engine.db, viewer, list(files.values()))


async def _scope_for(engine: Engine, viewer: Viewer, document: Document) -> Scope:
    """Return the viewer's scope, provided that they may still see the document."""
    if not await _visible(engine, viewer, [document.id]):
        raise CoterieError("That document has been removed meanwhile.")
    return await viewer_scope(engine, viewer)


async def list_documents(engine: Engine, viewer: Viewer) -> list[Document]:
    """Return the documents that the viewer may see."""
    found = await documents_in(engine.db, await viewer_scope(engine, viewer))
    shown = {memory.id for memory in await _visible(engine, viewer, [one.id for one in found])}
    return [one for one in found if one.id in shown]


async def contents(engine: Engine, viewer: Viewer, document: Document) -> tuple[list[tuple[str, str]], list[Found]]:
    """Return the title and place of each chapter, or for a document without chapters, its first passages."""
    scope, parts = await _scope_for(engine, viewer, document), await chapters_unscoped(engine.db, document.id)
    return (parts, []) if len(parts) > 1 else ([], await at_ordinals(engine.db, scope, document.id, range(2)))


async def passages_at(engine: Engine, viewer: Viewer, document: Document, where: Locator) -> list[Found]:
    """Return the passages at one place of the document, such as a page."""
    db, scope = engine.db, await _scope_for(engine, viewer, document)
    found = await at_place(db, scope, await keywords_in(db, scope.documents), where, [document.id], only=True)
    return [one for one in found if one.memory.kind == "passage"]


async def summarise(engine: Engine, viewer: Viewer, document: Document) -> Summary:
    """Return reflection's summary of the document, or else have a model write one from a sample."""
    db, scope = engine.db, await _scope_for(engine, viewer, document)
    if whole := await of_kind(db, scope, document.id, "overview"):
        return Summary(whole[0].memory.text, await of_kind(db, scope, document.id, "chapter"), is_from_sample=False)
    sample = await at_ordinals(db, scope, document.id, spread(range(document.stored))[:_SAMPLED])
    cut = _SAMPLE_CHARACTERS * _SAMPLED // max(len(sample), 1)
    choice = ModelChoice(engine.reflection.context.model_for(viewer.thread))
    writer = SubContext(engine.meter, choice, viewer.thread, wording("skim"), Priority.REPLY)
    text = await writer.text((Part("\n\n".join([document.title, *(one.memory.text[:cut] for one in sample)])),))
    await _scope_for(engine, viewer, document)  # the model takes its time
    return Summary(text, [], is_from_sample=document.stored > _SAMPLED)


async def removable(engine: Engine, viewer: Viewer, ids: Collection[int]) -> list[int]:
    """Return those of the documents that the viewer may remove. Raise `NotAllowed` if there is none."""
    files = await fetch(engine.db, await viewer_scope(engine, viewer), ids)
    if allowed := [
        file.id for file in files.values() if file.kind == "file" and await owns_or_moderates(engine.db, viewer, file)
    ]:
        return allowed
    raise NotAllowed("Only whoever sent a document, or a moderator of its channel, may remove it.")


async def remove(engine: Engine, viewer: Viewer, ids: Collection[int]) -> int:
    """Forget those of the documents that the viewer may remove, and return how many they were."""
    allowed = await removable(engine, viewer, ids)
    async with engine.db.transaction() as tx:
        await engine.memory.forgetting.forget(tx, allowed, remake=False)
    return len(allowed)
