"""The settings of tools."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import Field, SecretStr

from config.fields import Table, Text, Url, Variable

BUILT_IN = {
    "memory": ("search_memory", "open_sources", "remember"),
    "web": ("web_search", "read_page"),
    "python": ("run_python",),
    "reminders": ("set_reminder", "read_calendar", "cancel_reminder"),
    "dice": ("roll_dice",),
    "weather": ("get_weather",),
    "speech": ("speak",),
    "pictures": ("draw_picture",),
    "skills": ("save_skill",),
}
"""Either a group or one of its tools can be granted."""
BUILT_IN_NAMES = (*BUILT_IN, *(name for names in BUILT_IN.values() for name in names))
SECRET = "{secret}"


class ToolSettings(Table):
    """What holds for all tools. See [Tools](tools.md)."""

    confirm: list[Text] = []
    """Tools, named as in an agent's `tools`, that run only after a yes from the person who asked."""
    steps: int = Field(default=4, ge=1, le=20)
    """The most calls for one answer."""
    seconds: float = Field(default=60, gt=0)
    """The longest that one call may take. Speech, pictures and skills get five times as long."""
    offer: Literal["fitting", "all"] = "fitting"
    """`all` asks the model about every message, with all of its tools: for a fast model, or another language."""
    code_seconds: float = Field(default=20, gt=0)
    """The longest that Python code may run."""
    code_memory_mb: int = Field(default=1000, ge=64)
    """The most memory that it may take."""
    python: Text | None = None
    """The interpreter that bubblewrap runs, with its libraries. Unset: Coterie's own, or else `/usr/bin/python3`."""
    fahrenheit: bool = False
    """Give the weather in °F and mph."""
    forecast_url: Url = "https://api.open-meteo.com/v1/forecast"
    """Open-Meteo's, or that of a copy."""
    geocoding_url: Url = "https://geocoding-api.open-meteo.com/v1/search"
    """The same, for finding a place."""


class _WithSecret(Table):
    headers: dict[str, str] = {}
    """Sent with each request, as in `{ Authorization = "Bearer {secret}" }`."""
    key: SecretStr | None = None
    """What `{secret}` stands for. It is never shown to a model."""
    key_env: Variable | None = None
    """An environment variable that holds it."""


class McpSettings(_WithSecret):
    """An MCP server. Grant all of its tools as NAME, or one as NAME.TOOL."""

    command: list[Text] = []
    """The program and its arguments, for a server that Coterie starts."""
    env: dict[str, str] = {}
    """Its environment, besides PATH, HOME and the like. It may use `{secret}`."""
    url: Url | None = None
    """In place of a command: its streamable HTTP address."""


class EndpointSettings(_WithSecret):
    """An HTTP endpoint, as a tool called NAME."""

    url: Url
    """After the host it may have `{secret}`, and a parameter's name in braces."""
    description: Text
    """What it does, for the model. Messages are matched against it too."""
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    """Other parameters go in the query with GET and DELETE, and otherwise in a JSON body."""
    parameters: dict[str, Text] = {}
    """Names, with descriptions that may begin `number:`, `integer:` or `boolean:`. A name with `?` is optional."""


class _Service(Table):
    api_key: SecretStr | None = None
    """The server's key, if it wants one."""
    api_key_env: Variable | None = None
    """An environment variable that holds the key."""


class SpeechSettings(_Service):
    """Speech out: by Piper, or with `base_url` by an OpenAI-compatible server."""

    piper: Text = "piper"
    """The program."""
    base_url: Url | None = None
    """The server's address, usually ending in `/v1`."""
    model: Text = "tts-1"
    """The server's name for its model."""
    voice: Text | None = None
    """For agents that have none. Unset: `en_US-ljspeech-medium`, or `alloy` on a server."""
    per_day: int = Field(default=200, ge=0)
    """The most recordings that a server makes in a day. 0: no limit."""


class PictureSettings(_Service):
    """An OpenAI-compatible server that makes pictures."""

    base_url: Url
    """Its address, usually ending in `/v1`."""
    model: Text | None = None
    """Its name for the model."""
    size: Text = "1024x1024"
    """In pixels."""
    per_day: int = Field(default=50, ge=0)
    """The most pictures in a day. 0: no limit."""


def outside_faults(servers: dict[str, McpSettings], endpoints: dict[str, EndpointSettings]) -> Iterator[str]:
    for table, entries in (("mcp", servers), ("endpoints", endpoints)):
        for name, entry in entries.items():
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
                yield f"{table}.{name}: a tool's name has up to 40 small letters, digits and underscores."
            if name in (*BUILT_IN_NAMES, "none") or (table == "mcp" and name in endpoints):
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
