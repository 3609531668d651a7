"""The tools' services, put together, with their jobs registered."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from config.schema import Settings
from engine.chat.agents import Roster
from engine.documents.ingestion import Ingestion
from engine.models.embedder import Embedder
from engine.models.usage import Meter
from engine.retrieval.assembly import MemoryServices
from engine.tools.builtin.dice import DICE
from engine.tools.builtin.memory import MemoryTools
from engine.tools.builtin.pictures import picture_tool
from engine.tools.builtin.python import Python
from engine.tools.builtin.reminders.ringing import Ringing
from engine.tools.builtin.reminders.store import RING, Reminders
from engine.tools.builtin.reminders.tools import ReminderTools
from engine.tools.builtin.sandbox.full import FullSandbox
from engine.tools.builtin.skills.tools import SkillTools
from engine.tools.builtin.speech import VOICE, Speech
from engine.tools.builtin.weather import weather_tool
from engine.tools.builtin.web import WebTools
from engine.tools.endpoints import endpoint_tool
from engine.tools.executor import ToolExecutor
from engine.tools.follow_up import FollowUp
from engine.tools.mcp_servers import McpServer
from engine.tools.selection import ToolSelector
from engine.tools.shortlist import Shortlist
from engine.tools.steps import Steps
from engine.tools.toolbox import Toolbox
from engine.work.jobs import Handler


@dataclass(frozen=True)
class ToolServices:
    toolbox: Toolbox
    executor: ToolExecutor
    reminders: Reminders
    speech: Speech
    follow_up: FollowUp


@asynccontextmanager
async def open_tools(
    settings: Settings, roster: Roster, meter: Meter, memory: MemoryServices, ingestion: Ingestion, embedder: Embedder
) -> AsyncIterator[ToolServices]:
    """Nothing is started until an agent needs it."""
    db, jobs, outbox, home, web = meter.db, ingestion.jobs, meter.outbox, ingestion.files.home, ingestion.files.web
    steps = Steps(Shortlist(embedder), ToolSelector(meter), settings)
    python = Python(db, ingestion.files, settings.tools, FullSandbox(settings.tools, home))
    skills, speech = SkillTools(meter, jobs, python, steps), Speech(meter, jobs, roster, settings.speech, home)
    reminders = Reminders(db, jobs, memory.forgetting, meter.clock, settings.zone)
    fixed = [DICE, weather_tool(settings.tools), speech.tool(), skills.saving(), *ReminderTools(reminders).tools()]
    fixed += [*MemoryTools(db, jobs, memory.recall).tools(), *WebTools(settings.web, web, ingestion.parsers).tools()]
    fixed += [picture_tool(meter, web, settings.pictures)] if settings.pictures else []
    fixed += [endpoint_tool(name, endpoint) for name, endpoint in settings.endpoints.items()]
    servers = {name: McpServer(name, server, home, meter.clock) for name, server in settings.mcp.items()}
    jobs.register(RING, Handler(Ringing(reminders, roster, outbox).ring, ready=outbox.reaches))
    jobs.register(VOICE, Handler(speech.read_out, ready=outbox.reaches))
    async with AsyncExitStack() as stack:
        for server in servers.values():
            stack.push_async_callback(server.aclose)
        toolbox = Toolbox(settings.tools, fixed, python, skills, servers)
        executor = ToolExecutor(db, jobs, outbox, memory.recall, toolbox, steps)
        yield ToolServices(toolbox, executor, reminders, speech, FollowUp(db, jobs, settings))
