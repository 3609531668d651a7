"""Which tools an agent has. Only the operator's grants decide that."""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from config.errors import suggestion
from config.schema import Settings
from engine.tools.builtin.python import Python
from engine.tools.builtin.skills.tools import SkillTools
from engine.tools.endpoints import endpoint_tool
from engine.tools.mcp_servers import McpServer
from engine.tools.tool import Tool, ToolContext


@dataclass(frozen=True)
class Toolbox:
    """All the tools that there are. A grant names one tool, or a group of them."""

    settings: Settings
    groups: Mapping[str, Sequence[Tool]]
    python: Python
    skills: SkillTools
    servers: Mapping[str, McpServer]

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The names of the built-in tools, by group."""
        listed = {group: [tool.name for tool in tools] for group, tools in self.groups.items()}
        return listed | {"python": ["run_python"], "pictures": ["draw_picture"]}  # these may not have been made

    @cached_property
    def fixed(self) -> list[Tool]:
        """The tools that are the same in every turn."""
        endpoints = [endpoint_tool(name, endpoint) for name, endpoint in self.settings.endpoints.items()]
        return [*(tool for tools in self.groups.values() for tool in tools), *endpoints]

    def is_among(self, tool: Tool, grants: Collection[str]) -> bool:
        """Return True if one of the grants names the tool or its group."""
        groups = [group for group, names in self.names.items() if tool.name in names]
        return any(name in grants for name in tool.grants or (tool.name, *groups))

    @property
    def built_in(self) -> list[str]:
        """The names of the built-in groups and of their tools."""
        return [*self.names, *(name for names in self.names.values() for name in names)]

    def grant_fault(self, grant: str) -> str:
        """Return why no agent can be given this grant, or an empty string if one can."""
        known = [*self.built_in, *self.servers, *self.settings.endpoints]
        if grant not in known and grant.partition(".")[0] not in self.servers:
            return f'"{grant}" is not a tool. {suggestion(grant, known)}'
        needs_server = grant in ("pictures", *self.names["pictures"]) and not self.settings.pictures
        return "Pictures need a server. Add a [pictures] table to coterie.toml." * needs_server

    def config_faults(self) -> Iterator[str]:
        """Yield each grant in the config that is wrong, and each server or endpoint that has a built-in tool's name."""
        for table, names in (("mcp", self.servers), ("endpoints", self.settings.endpoints)):
            yield from (f"{table}.{name}: another tool has that name." for name in names if name in self.built_in)
        lists = {f"agents.{key}.tools": agent.tools for key, agent in self.settings.agents.items()}
        for key, grants in (lists | {"tools.confirm": self.settings.tools.confirm}).items():
            yield from (f"{key}: {fault}" for grant in grants if (fault := self.grant_fault(grant)))

    async def served(self, grants: Collection[str]) -> list[Tool]:
        """Return the granted tools of the MCP servers, connecting to those servers if necessary."""
        servers = [server for name, server in self.servers.items() if name in {one.partition(".")[0] for one in grants}]
        listed = await asyncio.gather(*(server.tools() for server in servers))
        return [tool for tools in listed for tool in tools if self.is_among(tool, grants)]

    async def of(self, context: ToolContext) -> dict[str, Tool]:
        """Return all the tools that the agent has in this turn, by name, with their confirmation and time limit set."""
        grants = context.agent.tools
        # MCP tools come first, so that a built-in tool of the same name replaces them.
        tools = [*await self.served(grants), *(tool for tool in self.fixed if self.is_among(tool, grants))]
        if "python" in grants or "run_python" in grants:
            tools.append(await self.python.tool(context))
        if "skills" in grants:
            tools += await self.skills.saved(context, [tool.name for tool in tools])
        return {
            tool.name: replace(
                tool,
                confirm=self.is_among(tool, self.settings.tools.confirm),
                seconds=self.settings.tools.seconds * tool.patience,
            )
            for tool in tools
        }
