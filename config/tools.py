"""The settings of tools."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import Field, SecretStr

from config.fields import Table, Text, Url, Variable

SECRET = "{secret}"


class ToolSettings(Table):
    """These settings apply to all agents' tools. See [Tools](tools.md)."""

    confirm: list[Text] = []
    """The tools that run only after the person who asked says yes. Name them as in an agent's `tools`."""
    steps: int = Field(default=4, ge=1, le=20)
    """The maximum number of tool calls for one answer."""
    seconds: float = Field(default=60, gt=0)
    """The maximum time that one call may take. Speech, pictures and skills get five times as long."""
    offer: Literal["fitting", "all"] = "fitting"
    """Whether a small model is offered only the tools that fit a message, or `all`. A capable model gets all."""
    code_seconds: float = Field(default=20, gt=0)
    """The maximum time that Python code may run."""
    code_memory_mb: int = Field(default=1000, ge=64)
    """The maximum memory that Python code may use."""
    python: Text | None = None
    """The interpreter that bubblewrap runs, with its libraries. Unset: Coterie's own, or else `/usr/bin/python3`."""
    fahrenheit: bool = False
    """Whether to give the weather in °F and mph."""
    forecast_url: Url = "https://api.open-meteo.com/v1/forecast"
    """The forecast URL of Open-Meteo, or of your own copy of it."""
    geocoding_url: Url = "https://geocoding-api.open-meteo.com/v1/search"
    """The URL at which Open-Meteo, or your own copy of it, looks up places."""


class _WithSecret(Table):
    """The settings that MCP servers and endpoints share."""

    headers: dict[str, str] = {}
    """The headers to send with each request, as in `{ Authorization = "Bearer {secret}" }`."""
    key: SecretStr | None = None
    """The value that replaces `{secret}`. It is never shown to a model."""
    key_env: Variable | None = None
    """An environment variable that holds the key."""


class McpSettings(_WithSecret):
    """An MCP server. Grant all of its tools as NAME, or one as NAME.TOOL."""

    command: list[Text] = []
    """The program and its arguments, for a server that Coterie starts."""
    env: dict[str, str] = {}
    """The program's environment variables, in addition to PATH, HOME and the like. Values may use `{secret}`."""
    url: Url | None = None
    """The server's streamable HTTP address, if you do not give a `command`."""


class EndpointSettings(_WithSecret):
    """An HTTP endpoint that agents can call as a tool named NAME."""

    url: Url
    """The URL to call. After the host, it may contain `{secret}` and parameter names in braces."""
    description: Text
    """Tells the model what the tool does. Coterie also matches messages against it to decide when to offer the tool."""
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    """The HTTP method. Parameters not in the URL go in the query for GET and DELETE, or else in a JSON body."""
    parameters: dict[str, Text] = {}
    """Names and descriptions, which may begin `number:`, `integer:` or `boolean:`. A name ending in `?` is optional."""


class _Service(Table):
    """The settings that speech and picture servers share."""

    api_key: SecretStr | None = None
    """The server's API key, if it requires one."""
    api_key_env: Variable | None = None
    """An environment variable that holds the key."""


class SpeechSettings(_Service):
    """Text-to-speech for the `speech` tool. It uses Piper, or an OpenAI-compatible server if you set `base_url`."""

    piper: Text = "piper"
    """The name or path of the Piper program."""
    base_url: Url | None = None
    """The server's address, usually ending in `/v1`."""
    model: Text = "tts-1"
    """The server's name for its model."""
    voice: Text | None = None
    """The voice for agents that have none of their own. Unset: `en_US-ljspeech-medium`, or `alloy` on a server."""
    per_day: int = Field(default=200, ge=0)
    """The maximum number of recordings that a speech server makes in a day. 0 means no limit."""


class PictureSettings(_Service):
    """An OpenAI-compatible server that generates images for the `pictures` tool."""

    base_url: Url
    """The server's address, usually ending in `/v1`."""
    model: Text | None = None
    """The server's name for its model."""
    size: Text = "1024x1024"
    """The width and height of a picture, in pixels."""
    per_day: int = Field(default=50, ge=0)
    """The maximum number of pictures in a day. 0 means no limit."""


def external_tool_faults(servers: dict[str, McpSettings], endpoints: dict[str, EndpointSettings]) -> Iterator[str]:
    """Yield a message for each problem in the settings of the MCP servers and the endpoints."""
    for table, entries in (("mcp", servers), ("endpoints", endpoints)):
        for name, entry in entries.items():
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
                yield f"{table}.{name}: a tool's name has up to 40 small letters, digits and underscores."
            if name == "none" or (table == "mcp" and name in endpoints):
                yield f"{table}.{name}: another tool has that name."
            if SECRET in entry.model_dump_json() and not (entry.key or entry.key_env):
                yield f"{table}.{name}.key: missing, though {SECRET} is used. Add key or key_env."
    for name, server in servers.items():
        if bool(server.command) == bool(server.url):
            yield f"mcp.{name}: give either command or url."
    for name, endpoint in endpoints.items():
        if "{" in endpoint.url.split("/")[2]:
            yield f"endpoints.{name}.url: the host must be written out."
        for unknown in set(re.findall(r"\{(\w+)\}", endpoint.url)) - {"secret", *endpoint.parameters}:
            yield f'endpoints.{name}.parameters: the url needs it. Add {unknown} = "what it is".'
