"""Every setting of coterie.toml. docs/configuration.md is generated from these classes."""

from datetime import UTC, tzinfo
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import tzlocal
from pydantic import AfterValidator, Field, SecretStr

from config.fields import DiscordId, MatrixId, Network, Table, Text, TimeZone, Url, Variable, check_agent_name
from config.models import EmbedderSettings, LoraSettings, ModelSettings, PoolSettings, Sampling
from config.tools import EndpointSettings, McpSettings, PictureSettings, SpeechSettings, ToolSettings


class AgentSettings(Sampling):
    """An agent. Its memory follows its key, so change `name` to rename it. Its sampling outranks its model's."""

    model: Text
    """A key under `[models]`."""
    persona: Text
    """The character, written to the agent: "You are Ada, ..."."""
    name: Annotated[str, AfterValidator(check_agent_name)] | None = None
    """What people call it. Unset: the key, with a capital first letter."""
    talkativeness: float = Field(default=0.5, ge=0, le=1)
    """How readily it joins in unasked in a `natural` channel: 0 never, 1 always."""
    think: Literal["off", "auto", "always"] = "auto"
    """Whether it thinks in private before it speaks. `auto`: only for a dilemma, a puzzle or something painful."""
    greeting: str = ""
    """What it says when it is invited to a channel."""
    lora: Text | None = None
    """A key under `[loras]`, made for its model."""
    fallback: Text | None = None
    """A key under `[models]`: it answers, without the LoRA, when the agent's own model cannot."""
    tools: list[Text] = []
    """What it may use, as in `["dice", "web"]`. See [Tools](tools.md)."""
    voice: Text | None = None
    """For the `speech` tool: a Piper voice's name or `.onnx` file, or a server's name for a voice."""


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
    training_permission: bool = False
    """You declare that Discord has expressly permitted you to train on messages. Its policy forbids that otherwise."""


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


class ApiKey(Table):
    """A key to the API, for the person NAME or for [a shared client](api.md#one-key-for-several-people)."""

    key: SecretStr | None = None
    """At least 16 characters."""
    key_env: Variable | None = None
    """An environment variable that holds it."""
    name: Text | None = None
    """What the agents call them. Unset: NAME, with a capital first letter."""
    operator: bool = False
    """Whether they have the operator's rights."""
    users_from: Literal["header", "jwt", "body"] | None = None
    """Trust the client to name each request's user, in a `header`, a signed `jwt` or the `body`. Unset: one person."""
    user_header: Text | None = None
    """The header that holds the id or the JWT. Unset: `X-OpenWebUI-User-Id`, or `X-OpenWebUI-User-Jwt`."""
    jwt_secret: SecretStr | None = None
    """The secret that the JWT is signed with (HS256)."""
    jwt_secret_env: Variable | None = None
    """An environment variable that holds the secret."""
    operators: list[Text] = []
    """With `users_from`: the ids of those users who have the operator's rights."""


class ApiSettings(Table):
    """With this table, `run` serves [the API](api.md), `/health` and `/metrics`."""

    host: Text = "127.0.0.1"
    """The address to listen on. There is no TLS, so put a proxy in front of any other."""
    port: int = Field(default=8741, ge=1, le=65535)
    """Its port."""
    keys: dict[str, ApiKey] = {}


class MemorySettings(Table):
    """What a turn recalls, and where it is searched. See [Memory](memory.md) and [Weaviate](weaviate.md)."""

    recall_limit: int = Field(default=6, ge=0, le=100)
    """The most memories in one prompt."""
    recall_tokens: int = Field(default=300, ge=0)
    """The most tokens that they may take. On a CPU, each one delays the first word."""
    document_tokens: int | None = Field(default=None, ge=0)
    """The most tokens that passages of documents may take. Unset: 1,000, or 2,500 on a paid model."""
    rerank: bool = True
    """With the torch extra, have `pool.reranker` reorder the best results."""
    weaviate: Url | None = None
    """A Weaviate server's address. Unset: the embedded index."""
    weaviate_grpc: Url | None = None
    """Its gRPC address, as in `"https://grpc.example.org:443"`. Unset: port 50051 of the same host."""
    weaviate_api_key: SecretStr | None = None
    """Its API key, if it wants one."""
    weaviate_api_key_env: Variable | None = None
    """An environment variable that holds the key."""
    weaviate_replicas: int = Field(default=1, ge=1, le=9)
    """How many nodes of a cluster hold each vector. With 3, one may fail."""


class ReflectionSettings(Table):
    """Turning talk into summaries, facts, a graph and themes. See [Reflection](reflection.md)."""

    background: bool = True
    """Reflect unasked, during `run` and a chat on screen. `/reflect` and `coterie reflect` work either way."""
    model: Text | None = None
    """A key under `[models]`. Unset: the model of the thread's first agent, and an unpaid one if any agent has one."""
    quiet_minutes: float = Field(default=10, ge=0)
    """A thread is read when nothing has been said in it for this long."""
    pile_messages: int = Field(default=60, ge=40)
    """It is also read when this many messages have piled up."""
    night_hour: int = Field(default=3, ge=0, le=23)
    """The local hour at which weeks are summarised and themes are sought."""
    daily_tokens: int = Field(default=1_000_000, ge=0)
    """Tokens that it may read and write in a day, on any model. 0: no limit."""
    sub_models: bool = True
    """With the torch extra, use `pool.ner`, `pool.sentiment` and `pool.entailment`."""
    spacy: Text = "en_core_web_sm"
    """The spaCy pipeline that finds names and keywords: an installed package or a folder."""


class InitiativeSettings(Table):
    """Speaking first, where a channel or a person has turned it on. See [Inner life](inner-life.md#speaking-first)."""

    quiet_from: int = Field(default=21, ge=0, le=23)
    """The hour, in the person's time zone, from which nobody is approached."""
    quiet_until: int = Field(default=9, ge=0, le=23)
    """The hour at which that ends. If both are the same, there are no quiet hours."""
    daily_openings: int = Field(default=2, ge=0)
    """The most times that agents speak first in one thread in 24 hours."""


class WebSettings(Table):
    """The web, for [`/read`](documents.md#from-the-web) and the [web tools](tools.md#the-web)."""

    allowed_networks: list[Network] = []
    """Private addresses whose pages may be read all the same, as in `["192.168.1.20", "10.1.0.0/16"]`."""
    searxng: Url | None = None
    """A SearXNG server's address. Unset: public search engines are asked directly."""
    follow_up: bool = True
    """Let an agent that has `web` look up, a day later, questions that nobody in an open channel could answer."""


class TrainingSettings(Table):
    """Training LoRAs. See [Training](training.md)."""

    model: Text | None = None
    """A key under `[models]`: it writes the questions about a source. Unset: the agent's own."""
    rank: int = Field(default=16, ge=1, le=256)
    """The LoRA's rank, on all linear layers."""
    epochs: int = Field(default=4, ge=1, le=50)
    """Passes over the examples. The one with the lowest held-out loss is kept."""
    learning_rate: float | None = Field(default=None, gt=0, le=0.1)
    """Unset: 0.001 for a model of width 1,000 or less, and lower for a wider one."""
    most_statements: int = Field(default=1000, ge=10)
    """Of a longer source, so many sentences, evenly spread, get questions."""
    nightly: list[Text] = []
    """Keys under `[agents]`: they train at `reflection.night_hour` on facts that they have newly learned."""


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
    """0 turns a limit off. The operator is exempt from the first five."""

    requests_per_minute: int = Field(default=10, ge=0)
    """Messages and commands that one person may have agents answer in a minute. A burst counts once."""
    requests_per_hour: int = Field(default=120, ge=0)
    """The same, in an hour."""
    requests_per_day: int = Field(default=600, ge=0)
    """The same, in any 24 hours."""
    commands_per_minute: int = Field(default=20, ge=0)
    """Commands from one person in a minute."""
    files_per_day: int = Field(default=100, ge=0)
    """Files and voice messages that one person may have read in any 24 hours."""
    server_daily_tokens: int = Field(default=1_000_000, ge=0)
    """Tokens of paid models, read and written, that one server may use in a day."""
    daily_tokens: int = Field(default=2_000_000, ge=0)
    """The same, for the whole installation."""


class Settings(Table):
    """Settings at the top of the file, before any table."""

    timezone: TimeZone | None = None
    """The agents' local time, as in `"Europe/Paris"`. Unset: this machine's."""
    models: dict[str, ModelSettings] = Field(min_length=1)
    agents: dict[str, AgentSettings] = Field(min_length=1)
    loras: dict[str, LoraSettings] = {}
    pool: PoolSettings = PoolSettings()
    discord: DiscordSettings | None = None
    matrix: MatrixSettings | None = None
    api: ApiSettings | None = None
    memory: MemorySettings = MemorySettings()
    embedder: EmbedderSettings = EmbedderSettings()
    reflection: ReflectionSettings = ReflectionSettings()
    initiative: InitiativeSettings = InitiativeSettings()
    web: WebSettings = WebSettings()
    tools: ToolSettings = ToolSettings()
    mcp: dict[str, McpSettings] = {}
    endpoints: dict[str, EndpointSettings] = {}
    speech: SpeechSettings = SpeechSettings()
    pictures: PictureSettings | None = None
    training: TrainingSettings = TrainingSettings()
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
