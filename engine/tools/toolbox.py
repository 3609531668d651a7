"""Which tools an agent has. Only the operator's grants decide that."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from config.tools import BUILT_IN, ToolSettings
from engine.tools.builtin.python import Python
from engine.tools.builtin.skills.tools import SkillTools
from engine.tools.mcp_servers import McpServer
from engine.tools.tool import Tool, ToolContext

_GROUPS = {name: group for group, names in BUILT_IN.items() for name in names}


def is_among(tool: Tool, names: Collection[str]) -> bool:
    return any(name in names for name in tool.grants or (tool.name, _GROUPS[tool.name]))


@dataclass(frozen=True)
class Toolbox:
    settings: ToolSettings
    fixed: Sequence[Tool]
    python: Python
    skills: SkillTools
    servers: Mapping[str, McpServer]

    async def served(self, grants: Collection[str]) -> list[Tool]:
        servers = [server for name, server in self.servers.items() if name in {one.partition(".")[0] for one in grants}]
        listed = await asyncio.gather(*(server.tools() for server in servers))
        return [tool for tools in listed for tool in tools if is_among(tool, grants)]

    async def of(self, context: ToolContext) -> dict[str, Tool]:
        grants = context.agent.tools
        # A server's come first, so that none of them can take the place of one of ours.
        tools = [*await self.served(grants), *(tool for tool in self.fixed if is_among(tool, grants))]
        if "python" in grants or "run_python" in grants:
            tools.append(await self.python.tool(context))
        if "skills" in grants:
            tools += await self.skills.saved(context, [tool.name for tool in tools])
        return {
            tool.name: replace(
                tool, confirm=is_among(tool, self.settings.confirm), seconds=self.settings.seconds * tool.patience
            )
            for tool in tools
        }
