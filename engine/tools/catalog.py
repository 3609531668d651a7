"""Finding the built-in tools. Each module of `builtin/` that has a function `tools` is a group under its own name."""

import pkgutil
from dataclasses import dataclass
from importlib import import_module

from config.schema import Settings
from engine.documents.parsers import Parsers
from engine.models.usage import Meter
from engine.retrieval.recall import Recall
from engine.storage.database import Database
from engine.tools import builtin
from engine.tools.tool import Tool
from engine.work.download import Web
from engine.work.jobs import Jobs


@dataclass(frozen=True, kw_only=True)
class ToolParts:
    """The parts of the engine that a built-in tool may be made from."""

    settings: Settings
    db: Database
    jobs: Jobs
    meter: Meter
    recall: Recall
    web: Web
    parsers: Parsers


def discover_tools(parts: ToolParts) -> dict[str, list[Tool]]:
    """Return the tools of each group, by the group's name."""
    names = [found.name for found in pkgutil.iter_modules(builtin.__path__) if not found.ispkg]
    modules = {name: import_module(f"{builtin.__name__}.{name}") for name in names}
    return {name: module.tools(parts) for name, module in modules.items() if hasattr(module, "tools")}
