"""MCP servers. Each is connected when an agent that has it is first spoken to, and again after it has failed."""

import asyncio
import json
import logging
import os
import re
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from config.errors import CoterieError
from config.tools import SECRET, McpSettings
from engine.tools.endpoints import redacted
from engine.tools.http import BadStatus
from engine.tools.mcp_results import REASON_CHARACTERS, mcp_result
from engine.tools.tool import Result, Tool, ToolContext, Uncertain, brief, shortened, shown_call
from engine.work.clock import Clock

log = logging.getLogger(__name__)

_WAIT_SECONDS = 10
"""The longest that an answer waits for a server to start. It goes on starting after that."""
_START_SECONDS = 120
_RETRY_SECONDS = 60
_MOST_TOOLS = 500


class McpServer:
    """The connection to one MCP server, and the tools that it offers."""

    def __init__(self, name: str, settings: McpSettings, home: Path, clock: Clock) -> None:
        self._name, self._settings, self._home, self._clock = name, settings, home, clock
        self.fault = ""
        self._tools: list[Tool] = []
        self._client: Any = None
        self._http_error: Any = None
        """The latest HTTP response with an error status. The MCP library does not pass the status on."""
        self._started = -float(_RETRY_SECONDS)
        self._settled, self._leave = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def tools(self) -> list[Tool]:
        """Return the server's tools, connecting first if necessary. The list is empty while the server is down."""
        if self._leave.is_set() and self._task:
            await asyncio.wait([self._task])
        if (not self._task or self._task.done()) and self._clock() >= self._started + _RETRY_SECONDS * bool(self.fault):
            self._started, self._settled, self._leave = self._clock(), asyncio.Event(), asyncio.Event()
            self._task = asyncio.create_task(self._stay_connected())
        with suppress(TimeoutError):
            async with asyncio.timeout(self._started + _WAIT_SECONDS - self._clock()):
                await self._settled.wait()
        return self._tools

    async def _connect(self, stack: AsyncExitStack) -> Any:
        import httpx2
        import mcp
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        settings, secret = self._settings, self._settings.secret("key") or ""
        env, headers = (
            {k: v.replace(SECRET, secret) for k, v in own.items()} for own in (settings.env, settings.headers)
        )
        if settings.url:
            timeout = httpx2.Timeout(None, connect=_WAIT_SECONDS)
            hooks = {"response": [self._note_status]}
            http = httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks=hooks)
            await stack.enter_async_context(http)
            transport = streamable_http_client(settings.url.replace(SECRET, secret), http_client=http)
        else:
            program, *arguments = (part.replace(SECRET, secret) for part in settings.command)
            started = mcp.StdioServerParameters(command=program, args=arguments, env=env, cwd=self._home)
            # What it prints may hold its key, or what people asked.
            transport = stdio_client(started, errlog=stack.enter_context(_devnull()))
        # A result that differs from its tool's own schema is still of use to a model.
        return await stack.enter_async_context(mcp.Client(transport, validate_tool_results=False))

    async def _note_status(self, response: Any) -> None:
        if response.is_error and response.request.method == "POST":
            self._http_error = response

    async def _stay_connected(self) -> None:
        """Connect, list the tools, and keep the connection open until told to leave.

        This runs in its own task, since a connection has to be closed by the task that opened it.
        """
        try:
            async with asyncio.timeout(_START_SECONDS) as starting, AsyncExitStack() as stack:
                self._client = await self._connect(stack)
                page = await self._client.list_tools()
                listed = list(page.tools)
                while page.next_cursor and len(listed) < _MOST_TOOLS:
                    listed += (page := await self._client.list_tools(cursor=page.next_cursor)).tools
                if page.next_cursor or len(listed) > _MOST_TOOLS:
                    log.warning("Only the first %d tools of the MCP server %s are used.", _MOST_TOOLS, self._name)
                starting.reschedule(None)
                self._tools, self.fault = [*map(self._tool, listed[:_MOST_TOOLS])], ""
                self._settled.set()
                await self._leave.wait()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            key = "url" if self._settings.url else "command"
            advice = str(cause) if isinstance(cause, CoterieError) else f"Check mcp.{self._name}.{key}."
            self.fault = f"The MCP server {self._name} cannot be used ({type(cause).__name__}). {advice}"
            log.warning("%s", self.fault)
        finally:
            self._tools, self._client = [], None
            self._settled.set()

    def _tool(self, listed: Any) -> Tool:
        name = re.sub(r"[^A-Za-z0-9_]", "_", f"{self._name}_{listed.name}")[:64]
        grants = self._name, f"{self._name}.{listed.name}"
        return Tool(
            name, listed.description or listed.name, listed.input_schema, partial(self._call, listed.name), grants
        )

    async def _call(self, name: str, context: ToolContext, /, **arguments: Any) -> Result:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError

        if not self._client:
            raise CoterieError(f"The MCP server {self._name} is not connected.")
        called, self._http_error = brief(shown_call(f"{self._name}.{name}", arguments)), None
        try:
            answer = await self._client.call_tool(name, arguments)
        except ValidationError:
            raise Uncertain(f"The MCP server {self._name} gave an answer that cannot be read.") from None
        except Exception as error:
            if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
                return self._refusal(error, called)
            self._leave.set()  # the next message connects anew
            # The error's text is left out, since it may hold the key.
            raise Uncertain(f"The MCP server {self._name} gave no answer.") from None
        return mcp_result(answer, called, self._settings.secret("key"))

    def _refusal(self, error: Any, called: str) -> Result:
        """Give the model the reason in a JSON-RPC error. The server has answered, so the connection stays."""
        from mcp.types import INTERNAL_ERROR, PARSE_ERROR

        details = "" if error.data in (None, "") else json.dumps(error.data, ensure_ascii=False)
        reason, response = f"{error.message} {details}".strip(), self._http_error
        if response is not None:
            reason += f" ({BadStatus('The server', response.status_code, b'')})"
            if "mcp-session-id" in response.request.headers:
                self._leave.set()  # a server that has restarted refuses every request of the old session
        # Other errors turn a request down before the tool runs. These two can come after it has.
        is_uncertain = error.code in (INTERNAL_ERROR, PARSE_ERROR) and not (response and response.is_client_error)
        text = f"It failed: {shortened(redacted(reason, self._settings.secret('key')), REASON_CHARACTERS)}"
        text += "\nWhether it took effect is not known." * is_uncertain
        return Result(text, f"could not use {called}", failed=True, is_uncertain=is_uncertain)

    async def aclose(self) -> None:
        """Close the connection and wait for its task to end."""
        if self._task:
            self._leave.set()
            if not self._settled.is_set():
                self._task.cancel()
            await asyncio.wait([self._task])


def _devnull() -> Any:
    return open(os.devnull, "w")
