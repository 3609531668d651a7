"""Every setting of coterie.toml. docs/configuration.md is generated from these classes."""

import ipaddress
import json
import os
import re
from datetime import UTC, tzinfo
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import tzlocal
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from config.errors import CoterieError, nearest

RESERVED_NAMES = ("all", "any", "others", "everyone", "here", "room")


def _url(value: str) -> str:
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", value):
        raise ValueError('must be a web address that starts with http:// or https://, as in "http://host:8080"')
    return value.rstrip("/")


def _zone(value: str) -> str:
    zones = available_timezones()
    if value in zones:
        return value
    cities = {zone.rpartition("/")[2]: zone for zone in sorted(zones)}
    example = nearest(value, zones) or cities.get(nearest(value, cities) or "", "Europe/Paris")
    raise ValueError(f'"{value}" is not a time zone. Use a name such as "{example}"')


def _matrix_id(value: str) -> str:
    if not re.fullmatch(r"@[^\s:]+:\S+", value):
        raise ValueError(f'"{value}" is not a Matrix id. Write it in full, as in "@sam:example.org"')
    return value


def _json(value: object) -> object:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("JSON has no dates, nan or inf. Put the value in quotes") from None
    return value


def check_agent_name(value: str) -> str:
    name = " ".join(value.split())
    if not 0 < len(name) <= 40 or not name.isprintable() or not re.search(r"\w", name):
        raise ValueError("a name needs 1 to 40 printable characters, with a letter or digit among them")
    if re.search(r"[@:<>`\[\]]", name):
        raise ValueError("a name cannot hold any of @ : < > ` [ ]")
    if name.casefold() in RESERVED_NAMES:
        raise ValueError(f'"{name}" cannot be a name, because @{name.casefold()} has a meaning of its own')
    return name


Url = Annotated[str, AfterValidator(_url)]
MatrixId = Annotated[str, AfterValidator(_matrix_id)]
DiscordId = Annotated[int, BeforeValidator(lambda id: int(id) if isinstance(id, str) and id.isdecimal() else id)]
Text = Annotated[str, Field(min_length=1)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, use_attribute_docstrings=True, str_strip_whitespace=True
    )

    def secret(self, key: str) -> str | None:
        """The secret set as KEY, or in the environment variable that KEY_env names."""
        if variable := getattr(self, f"{key}_env"):
            if value := os.environ.get(variable, "").strip():
                return value
            # The name is left out: people paste the secret itself here by mistake.
            raise CoterieError(f"The environment variable that {key}_env names in coterie.toml is not set.")
        written: SecretStr | None = getattr(self, key)
        return written.get_secret_value() if written else None


class ModelSettings(Table):
    """A language model. Agents that name the same one share it."""

    backend: Literal["llama.cpp", "openai"]
    """`llama.cpp` runs the model here. `openai` calls any OpenAI-compatible server."""
    model: Text
    """llama.cpp: a GGUF file, a safetensors folder or a hub repository. openai: the server's name for it."""
    context_tokens: int = Field(default=4096, ge=512)
    """The window for prompt and reply together. For a server, no more than it really serves."""
    reply_tokens: int = Field(default=400, ge=8)
    """The longest reply, reasoning included."""
    transcript_tokens: int | None = Field(default=None, ge=64)
    """Most recent talk in a prompt. Unset: 900 with llama.cpp, else half the window."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """Unset: 0.6 with llama.cpp, else the server's choice."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """Unset: 0.95 with llama.cpp, else the server's choice."""
    reasoning: bool = False
    """llama.cpp: let a model that can reason do so before it answers. Reasoning is never posted."""
    quantization: Literal["Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "F16"] | None = None
    """llama.cpp: what to download or convert to. Unset: Q4_K_M, or Q8_0 below a billion parameters."""
    file: Text | None = None
    """llama.cpp: the GGUF file to take from a hub repository that has several."""
    threads: int | None = Field(default=None, ge=1)
    """llama.cpp: processor threads. Unset: the cores that Coterie may use, halved where there are over 4."""
    base_url: Url | None = None
    """openai: the server's address, usually ending in `/v1`."""
    api_key: SecretStr | None = None
    """openai: the key, if the server wants one."""
    api_key_env: Variable | None = None
    """openai: an environment variable that holds the key."""
    tokenizer: Text | None = None
    """openai: a hub repository or `tokenizer.json` to count tokens with. See [Models](models.md)."""
    length_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    """openai: the name of the length cap. Unset: `max_completion_tokens` at OpenAI, else `max_tokens`."""
    extra_body: dict[str, Annotated[Any, AfterValidator(_json)]] = {}
    """openai: further fields for each request, as in `{ reasoning_effort = "none" }`."""
    timeout_seconds: float = Field(default=300, gt=0)
    """openai: the longest that one reply may take."""
    paid: bool | None = None
    """Whether the daily token caps apply. Unset: yes for a server outside this machine and its network."""

    @property
    def is_paid(self) -> bool:
        if self.paid is not None:
            return self.paid
        host = urlsplit(self.base_url or "").hostname or ""
        try:
            return ipaddress.ip_address(host).is_global
        except ValueError:
            return "." in host and not host.endswith((".local", ".localhost", ".lan", ".internal", ".home.arpa"))


class AgentSettings(Table):
    """An agent. Its memory follows its key, so change `name` to rename it."""

    model: Text
    """A key under `[models]`."""
    persona: Text
    """The character, written to the agent: "You are Ada, ..."."""
    name: Annotated[str, AfterValidator(check_agent_name)] | None = None
    """What people call it. Unset: the key, with a capital first letter."""
    talkativeness: float = Field(default=0.5, ge=0, le=1)
    """How readily it joins in unasked in a `natural` channel: 0 never, 1 always."""
    greeting: str = ""
    """What it says when it is invited to a channel."""


class DiscordSettings(Table):
    """The Discord bot that all agents speak through. Ids are numbers: turn on Developer Mode to copy them."""

    token: SecretStr | None = None
    """The bot's token."""
    token_env: Variable | None = None
    """An environment variable that holds the token."""
    allowed_servers: list[DiscordId] = []
    """The servers that are served. Any other is ignored."""
    allowed_channels: list[DiscordId] = []
    """If set, only these channels of those servers, with their threads."""
    member_dms: bool = True
    """Whether members of those servers may send DMs."""
    allowed_users: list[DiscordId] = []
    """Who else may."""
    operators: list[DiscordId] = []
    """Who has the operator's rights in chat."""
    agent_roles: bool = False
    """Keep a mentionable role for each agent, so that `@Ada` autocompletes. Needs Manage Roles."""


class MatrixLogin(Table):
    """An account of its own, on the same homeserver, for the agent whose key is NAME."""

    user_id: MatrixId
    """The account's full id."""
    password: SecretStr | None = None
    """Used once; the login is then kept in the home."""
    password_env: Variable | None = None
    """An environment variable that holds the password."""
    access_token: SecretStr | None = None
    """In place of a password: the token of a device that no other program uses."""
    access_token_env: Variable | None = None
    """An environment variable that holds the token."""


class MatrixSettings(MatrixLogin):
    """The Matrix account that all agents speak through."""

    homeserver: Url
    """The server's address."""
    allowed_users: list[MatrixId] = Field(min_length=1)
    """Whose invitations and messages count. `@*:example.org` allows a whole server."""
    operators: list[MatrixId] = []
    """Who has the operator's rights in chat. They need not be in `allowed_users` too."""
    bots: list[MatrixId] = []
    """Other bots whose messages are heard. They get an answer only by name, and never loop."""
    allowed_rooms: list[str] = []
    """If set, the ids of the only rooms that are served, besides DMs."""
    accounts: dict[str, MatrixLogin] = {}


class MemorySettings(Table):
    """What a turn recalls."""

    recall_limit: int = Field(default=6, ge=0, le=100)
    """The most memories in one prompt."""
    recall_tokens: int = Field(default=300, ge=0)
    """The most tokens that they may take. On a CPU, each one delays the first word."""


class ForumSettings(Table):
    """Turn-taking."""

    turn_budget: int = Field(default=4, ge=1, le=50)
    """The most turns that one person's message sets off, agents' answers to each other included."""
    discuss_turns: int = Field(default=6, ge=2, le=50)
    """The turns of a `/discuss`, before its summary."""
    burst_seconds: float = Field(default=1, ge=0, le=10)
    """How long an agent waits for more from the same person. The terminal never waits."""
    follow_up_seconds: float = Field(default=180, ge=0)
    """How long after an answer that person's next message goes to the same agent, unnamed."""
    catch_up_seconds: float = Field(default=1800, ge=0)
    """After downtime, older messages are stored but not answered. The last one of a DM always is."""
    queue_length: int = Field(default=10, ge=1)
    """The most requests that may wait in one thread."""
    expire_seconds: float = Field(default=900, gt=0)
    """A request that has waited this long is dropped, with a notice."""


class LimitSettings(Table):
    """0 turns a limit off. The operator is exempt from the first four."""

    requests_per_minute: int = Field(default=10, ge=0)
    """Messages and commands that one person may have agents answer in a minute. A burst counts once."""
    requests_per_hour: int = Field(default=120, ge=0)
    """The same, in an hour."""
    requests_per_day: int = Field(default=600, ge=0)
    """The same, in any 24 hours."""
    commands_per_minute: int = Field(default=20, ge=0)
    """Commands from one person in a minute."""
    server_daily_tokens: int = Field(default=1_000_000, ge=0)
    """Tokens of paid models, read and written, that one server may use in a day."""
    daily_tokens: int = Field(default=2_000_000, ge=0)
    """The same, for the whole installation."""


class Settings(Table):
    """Settings at the top of the file, before any table."""

    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    """The agents' local time, as in `"Europe/Paris"`. Unset: this machine's."""
    models: dict[str, ModelSettings] = Field(min_length=1)
    agents: dict[str, AgentSettings] = Field(min_length=1)
    discord: DiscordSettings | None = None
    matrix: MatrixSettings | None = None
    memory: MemorySettings = MemorySettings()
    forum: ForumSettings = ForumSettings()
    limits: LimitSettings = LimitSettings()

    @property
    def zone(self) -> tzinfo:
        if self.timezone:
            return ZoneInfo(self.timezone)
        try:
            return tzlocal.get_localzone()
        except (LookupError, ValueError):  # a TZ variable or system file that names no known zone
            return UTC


def agent_name(key: str, agent: AgentSettings) -> str:
    return agent.name or key[:1].upper() + key[1:]
