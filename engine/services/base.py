"""The parts of the engine that services work with, and what most services need to know about a viewer."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

from config.schema import Settings
from engine.chat.agents import Agent, Roster
from engine.chat.logins import Logins
from engine.chat.outbox import Outbox
from engine.chat.profiles import zone_of
from engine.chat.rights import Rank
from engine.chat.threads import BEGINNING
from engine.documents.upload_jobs import UploadJobs
from engine.forum.agent_messages import AgentMessages
from engine.forum.attachments import Attachments
from engine.forum.rounds import Rounds
from engine.importers.assembly import Importers
from engine.memory.scope import Scope, make_scope
from engine.memory.shared_knowledge import Target, find_target
from engine.memory.visibility import Viewer
from engine.models.pool import Pool
from engine.models.usage import Meter
from engine.reflection.scheduler import Reflection
from engine.retrieval.assembly import MemoryServices
from engine.storage.database import Database, Transaction
from engine.tools.assembly import ToolServices
from engine.training.assembly import TrainingServices
from engine.work.clock import Clock
from engine.work.jobs import Jobs


@dataclass(frozen=True, kw_only=True)
class Engine:
    """The running parts of the engine. Every service takes this first."""

    settings: Settings
    clock: Clock
    db: Database
    jobs: Jobs
    roster: Roster
    outbox: Outbox
    pool: Pool
    meter: Meter
    rounds: Rounds
    lines: AgentMessages
    memory: MemoryServices
    reflection: Reflection
    attachments: Attachments
    upload_jobs: UploadJobs
    tools: ToolServices
    training: TrainingServices
    importers: Importers
    logins: Logins


async def viewer_scope(engine: Engine, viewer: Viewer, agent: Agent | None = None) -> Scope:
    """Return what the agent may know in the viewer's thread, or with no agent, all that is visible there."""
    if viewer.threads is not None and not agent:
        agents = frozenset(one.id for one in engine.roster.everyone)
        return Scope(agents, viewer.thread.id, viewer.threads, dict.fromkeys(viewer.threads, BEGINNING))
    return await make_scope(engine.db, engine.roster, viewer.gateway, viewer.thread, agent)


async def viewer_zone(engine: Engine, viewer: Viewer) -> tzinfo:
    """Return the viewer's time zone, or the installation's if they have set none."""
    return await zone_of(engine.db, viewer.person.id, engine.settings.zone)


async def viewer_now(engine: Engine, viewer: Viewer) -> datetime:
    """Return the present time in the viewer's time zone."""
    return datetime.fromtimestamp(engine.clock(), await viewer_zone(engine, viewer))


async def placement(tx: Transaction, engine: Engine, viewer: Viewer, to: str | None) -> Target | None:
    """Return the channel or server that `to` names, if it is given. Only the operator may place knowledge there."""
    if to is None:
        return None
    viewer.rights.require(Rank.OPERATOR, "place knowledge elsewhere")
    return await find_target(tx, engine.settings, to, viewer.thread.place, viewer.rights.moderated)
