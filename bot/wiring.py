"""The one place that puts Coterie's parts together, and opens and closes them in order."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bot.reloading import Reloader
from bot.terminal.gateway import TerminalGateway
from commands.framework.inbox import Inbox
from config.models import EmbedderSettings
from config.schema import Settings
from engine.chat import personas
from engine.chat.agents import Roster
from engine.chat.gateway import Gateway
from engine.chat.logins import Logins, erase_logins
from engine.chat.lorebooks import erase_books, erase_books_in_dms
from engine.chat.outbox import Outbox
from engine.chat.terminal import TERMINAL
from engine.context.captioning import describe
from engine.context.sections import turn_sections
from engine.documents.files import Files
from engine.documents.ingestion import Ingestion
from engine.documents.parsers import Parsers
from engine.documents.upload_jobs import UploadJobs
from engine.documents.uploads import forget_uploads_with
from engine.forum.affinity import Affinity
from engine.forum.agent_messages import AgentMessages
from engine.forum.attachments import LISTEN, Attachments
from engine.forum.audience import AudienceGuard
from engine.forum.forum import Forum
from engine.forum.initiative import Initiative
from engine.forum.prefill import Prefiller
from engine.forum.proxies import Proxies
from engine.forum.revisions import Revisions
from engine.forum.rounds import Rounds, forget_topics_with
from engine.forum.tool_phase import ToolPhase
from engine.forum.turn import Turns
from engine.forum.turn_contexts import TurnContexts
from engine.importers.assembly import open_importers
from engine.models.daily_use import DailyUse
from engine.models.embedder import ConfiguredEmbedder, Embedder
from engine.models.pool import MakeModel, Pool, make_model
from engine.models.usage import Meter
from engine.reflection.classifiers import Classifiers
from engine.reflection.context import ReflectionContext
from engine.reflection.scheduler import Reflection
from engine.retrieval.assembly import open_memory
from engine.services.base import Engine
from engine.storage.database import open_database
from engine.storage.home import RECORD_NAME, hold
from engine.storage.migrate import drop_old_copies
from engine.study import flashcards
from engine.study.due import DUE, post_notice
from engine.tools.assembly import open_tools
from engine.tools.results import results
from engine.training.assembly import open_training
from engine.work.clock import Clock
from engine.work.download import Web
from engine.work.jobs import Handler, Jobs
from engine.work.tasks import running


@dataclass
class Services:
    """The state of the gateways and the dashboard, which `bot/serving.py` keeps running."""

    failures: dict[str, str] = field(default_factory=dict)
    """Why each one that has stopped did so, by name."""
    is_dashboard_wanted: bool = False
    dashboard_attempts: int = 0
    """Raising this starts the dashboard again, as after its port was taken."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True, kw_only=True)
class App(Engine):
    """A running Coterie: the engine, with the ways in and out that only `bot/` uses."""

    home: Path
    gateways: dict[str, Gateway]
    terminal: TerminalGateway
    inbox: Inbox
    revisions: Revisions
    prefiller: Prefiller
    initiative: Initiative
    tool_phase: ToolPhase
    reloader: Reloader
    services: Services = field(default_factory=Services)
    _working: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def work_in_background(self) -> None:
        """Reflect, act on it, train and apply edits to the config, until cancelled.

        Of several callers, one does it at a time.
        """
        async with self._working, running(self.reloader.watch()):
            self.training.runner.is_serving = True
            self.jobs.wake()
            tidy = partial(asyncio.to_thread, drop_old_copies, self.db.path)
            await self.reflection.serve(self.initiative.wake, self.training.nightly.wake, self.prefiller.refresh, tidy)


@asynccontextmanager
async def open_app(
    home: Path,
    settings: Settings,
    *,
    clock: Clock = time.time,
    models: MakeModel = make_model,
    embedder: Embedder | None = None,
    web: Web | None = None,
) -> AsyncIterator[App]:
    """Lock the home, start every part of Coterie on it, and close them all in order afterwards."""
    async with AsyncExitStack() as stack:
        stack.enter_context(hold(home))
        settings = settings.model_copy(deep=True)  # a reload changes it in place
        db = await stack.enter_async_context(open_database(home / RECORD_NAME))
        pool = Pool(settings, home, clock, models)
        stack.push_async_callback(pool.aclose)

        jobs = Jobs(db, clock)
        roster = Roster(db, settings)
        await roster.load()
        terminal = TerminalGateway(db, jobs.wake, home / "posted")
        gateways: dict[str, Gateway] = {TERMINAL: terminal}
        outbox = Outbox(db, jobs, gateways)
        meter = Meter(db, pool, outbox, settings.limits, clock, settings.zone, DailyUse(db))
        stack.push_async_callback(meter.daily_use.save)
        # Who speaks is judged by the default embedder, which its thresholds are set for and which costs nothing.
        default = embedder or ConfiguredEmbedder(EmbedderSettings(), home, clock, meter.charge)
        stack.push_async_callback(default.aclose)
        if not embedder and settings.embedder != EmbedderSettings():
            embedder = ConfiguredEmbedder(settings.embedder, home, clock, meter.charge)
            stack.push_async_callback(embedder.aclose)
        memory = await stack.enter_async_context(
            open_memory(home, settings, db, clock, jobs, roster, outbox, pool, embedder or default)
        )
        forget_topics_with(memory.forgetting)
        forget_uploads_with(memory.forgetting)
        memory.forgetting.on_people += [
            erase_logins,
            personas.erase_people,
            erase_books_in_dms,
            flashcards.erase_people,
        ]
        memory.forgetting.on_threads += [personas.erase_threads, erase_books]
        jobs.register(DUE, Handler(partial(post_notice, db, jobs, outbox, clock), ready=outbox.reaches))
        classifiers = Classifiers(settings.reflection, home, pool.sub_models, default)
        stack.push_async_callback(classifiers.rest)
        reflection = Reflection(
            ReflectionContext(
                db, jobs, roster, meter, memory.forgetting, classifiers, settings.reflection, clock, settings.zone
            )
        )
        sections = turn_sections(db, memory.recall, partial(results, db))
        rounds = Rounds(jobs, roster, pool, outbox, settings, clock)
        lines = AgentMessages(jobs, outbox, memory.forgetting, clock, settings.zone)
        outbox.guard = AudienceGuard(db, roster, gateways, lines)
        files = Files(home, db, jobs, gateways, web or Web(settings.web.allowed_networks))
        seeing = partial(describe, db, meter, roster)
        ingestion = Ingestion(db, jobs, files, Parsers(), memory.forgetting, pool.sub_models.transcribe, seeing)
        upload_jobs = UploadJobs(ingestion, outbox, gateways, clock)
        attachments = Attachments(ingestion, settings.limits, clock)
        stack.push_async_callback(upload_jobs.aclose)
        training = open_training(settings, roster, outbox, clock, meter, upload_jobs, memory.forgetting, gateways)
        contexts = TurnContexts(
            db, roster, gateways, sections, training.adapters, clock, settings.zone, settings.memory
        )
        prefiller = Prefiller(contexts, pool, jobs, on=settings.pool.read_ahead)
        tools = await stack.enter_async_context(
            open_tools(settings, roster, outbox, clock, meter, memory, ingestion, default)
        )
        tool_phase = ToolPhase(contexts, rounds, tools)
        turns = Turns(db, jobs, outbox, rounds, lines, meter, contexts, prefiller, upload_jobs, tool_phase)
        jobs.register("turn", turns.handler())
        proxies = Proxies(lines, rounds)
        forum = Forum(
            db, jobs, roster, outbox, rounds, proxies, Affinity(default), prefiller, attachments, upload_jobs, clock
        )
        jobs.register(LISTEN, Handler(partial(attachments.listen, forum.hear), ready=outbox.reaches))
        importers = await open_importers(home, db, jobs, roster, outbox, memory.forgetting, clock, settings.zone)
        engine = Engine(
            settings=settings, clock=clock, db=db, jobs=jobs, roster=roster, outbox=outbox, pool=pool, meter=meter,
            rounds=rounds, lines=lines, memory=memory, reflection=reflection, attachments=attachments,
            upload_jobs=upload_jobs, tools=tools, training=training, importers=importers, logins=Logins(db, clock),
        )  # fmt: skip
        inbox = Inbox(engine, forum, tool_phase, gateways)
        stack.push_async_callback(inbox.aclose)

        for service in (pool.budget, meter.daily_use, prefiller, jobs):
            await stack.enter_async_context(running(service.serve()))
        yield App(
            **vars(engine),
            home=home,
            gateways=gateways,
            terminal=terminal,
            inbox=inbox,
            revisions=Revisions(db, lines, rounds, proxies),
            prefiller=prefiller,
            initiative=Initiative(contexts, rounds, memory.recall, tools.follow_up, settings.initiative),
            tool_phase=tool_phase,
            reloader=Reloader(engine, home),
        )
