"""Build the tool services and register their jobs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from config.errors import CoterieError
from config.paths import CONFIG_NAME
from config.schema import Settings
from engine.chat.agents import Roster
from engine.chat.outbox import Outbox
from engine.documents.ingestion import Ingestion
from engine.models.embedder import Embedder
from engine.models.usage import Meter
from engine.retrieval.assembly import MemoryServices
from engine.tools.builtin.python import Python
from engine.tools.builtin.reminders.ringing import Ringing
from engine.tools.builtin.reminders.store import RING, Reminders
from engine.tools.builtin.reminders.tools import ReminderTools
from engine.tools.builtin.sandbox.full import FullSandbox
from engine.tools.builtin.skills.tools import SkillTools
from engine.tools.builtin.speech import VOICE, Speech
from engine.tools.catalog import ToolParts, discover_tools
from engine.tools.executor import ToolExecutor
from engine.tools.follow_up import FollowUp
from engine.tools.mcp_servers import McpServer
from engine.tools.selection import ToolSelector
from engine.tools.shortlist import Shortlist
from engine.tools.steps import Steps
from engine.tools.toolbox import Toolbox
from engine.work.clock import Clock
from engine.work.jobs import Handler


@dataclass(frozen=True)
class ToolServices:
    """The tool services that the rest of the engine uses."""

    toolbox: Toolbox
    executor: ToolExecutor
    reminders: Reminders
    speech: Speech
    follow_up: FollowUp


@asynccontextmanager
async def open_tools(
    settings: Settings, roster: Roster, outbox: Outbox, clock: Clock, meter: Meter, memory: MemoryServices,
    ingestion: Ingestion, embedder: Embedder,
) -> AsyncIterator[ToolServices]:  # fmt: skip
    """Put the tools together, and check the config's grants. No server or sandbox starts until an agent needs it."""
    db, jobs, home = ingestion.db, ingestion.jobs, ingestion.files.home
    steps = Steps(Shortlist(embedder), ToolSelector(meter), settings)
    python = Python(db, ingestion.files, settings.tools, FullSandbox(settings.tools, home))
    skills = SkillTools(db, meter, jobs, python, steps)
    speech = Speech(db, outbox, meter, jobs, roster, settings.speech, home)
    reminders = Reminders(db, jobs, memory.forgetting, clock, settings.zone)
    parts = ToolParts(
        settings=settings, db=db, jobs=jobs, meter=meter, recall=memory.recall, web=ingestion.files.web,
        parsers=ingestion.parsers,
    )  # fmt: skip
    # These have jobs or state that the rest of the engine uses too.
    own = {"speech": [speech.tool()], "skills": [skills.saving()], "reminders": ReminderTools(reminders).tools()}
    servers = {name: McpServer(name, server, home, clock) for name, server in settings.mcp.items()}
    toolbox = Toolbox(settings, discover_tools(parts) | own, python, skills, servers)
    skills.reserved.update(toolbox.built_in)
    if faults := list(toolbox.config_faults()):
        raise CoterieError("\n".join(f"{home / CONFIG_NAME}: {fault}" for fault in faults))
    jobs.register(RING, Handler(Ringing(reminders, roster, outbox).ring, ready=outbox.reaches))
    jobs.register(VOICE, Handler(speech.read_out, ready=outbox.reaches))
    async with AsyncExitStack() as stack:
        for server in servers.values():
            stack.push_async_callback(server.aclose)
        executor = ToolExecutor(db, jobs, outbox, memory.recall, toolbox, steps)
        yield ToolServices(toolbox, executor, reminders, speech, FollowUp(db, jobs, settings))
