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
    """An agent. Its memory is tied to its key, so rename it with `name`. Its sampling settings override its model's."""

    model: Text
    """The agent's model, as a key under `[models]`."""
    persona: Text
    """The agent's character, addressed to the agent: "You are Ada, ..."."""
    name: Annotated[str, AfterValidator(check_agent_name)] | None = None
    """The name that people call the agent by. Unset: its key, with a capital first letter."""
    talkativeness: float = Field(default=0.5, ge=0, le=1)
    """How readily the agent joins in unasked in a `natural` channel, from 0 (never) to 1 (always)."""
    think: Literal["off", "auto", "always"] = "auto"
    """When the agent thinks privately before it speaks. `auto`: only for a message that seems weighty."""
    greeting: str = ""
    """What the agent says when it is invited to a channel."""
    lora: Text | None = None
    """The agent's LoRA, as a key under `[loras]`. It must have been made for the agent's model."""
    fallback: Text | None = None
    """The model that answers, without the LoRA, when the agent's own cannot. It is a key under `[models]`."""
    tools: list[Text] = []
    """The tools that the agent may use, as in `["dice", "web"]`. See [Tools](tools.md)."""
    voice: Text | None = None
    """The voice for the `speech` tool: a Piper voice's name or `.onnx` file, or a speech server's name for a voice."""


class DiscordSettings(Table):
    """The Discord bot that all agents speak through. Ids are numbers. Turn on Developer Mode to copy them."""

    token: SecretStr | None = None
    """The bot's token."""
    token_env: Variable | None = None
    """An environment variable that holds the token."""
    allowed_servers: list[DiscordId] = []
    """The ids of the servers that Coterie serves. It ignores all others."""
    allowed_channels: list[DiscordId] = []
    """If set, Coterie serves only these channels of those servers, and their threads."""
    member_dms: bool = True
    """Whether members of the allowed servers may send DMs to the bot."""
    allowed_users: list[DiscordId] = []
    """The ids of other people who may send DMs to the bot."""
    operators: list[DiscordId] = []
    """The ids of the people who have the operator's rights in chat."""
    agent_roles: bool = False
    """Whether to keep a mentionable role for each agent, so that `@Ada` autocompletes. The bot needs Manage Roles."""
    training_permission: bool = False
    """Set this only if Discord has expressly permitted you to train on messages. Its policy forbids that otherwise."""


class MatrixLogin(Table):
    """A separate Matrix account for the agent whose key is NAME. It must be on the same homeserver."""

    user_id: MatrixId
    """The account's full id."""
    password: SecretStr | None = None
    """The account's password. Coterie uses it once, and then keeps the login in the home folder."""
    password_env: Variable | None = None
    """An environment variable that holds the password."""
    access_token: SecretStr | None = None
    """An access token to use instead of a password. It must belong to a device that no other program uses."""
    access_token_env: Variable | None = None
    """An environment variable that holds the token."""


class MatrixSettings(MatrixLogin):
    """The Matrix account that all agents speak through."""

    homeserver: Url
    """The homeserver's URL."""
    allowed_users: list[MatrixId] = Field(min_length=1)
    """The people whose invitations and messages Coterie accepts. `@*:example.org` allows a whole homeserver."""
    operators: list[MatrixId] = []
    """The people who have the operator's rights in chat. You need not list them in `allowed_users` too."""
    bots: list[MatrixId] = []
    """Other bots whose messages agents can see. Agents answer them only when named, and cannot loop with them."""
    allowed_rooms: list[str] = []
    """If set, Coterie serves only the rooms with these ids, and DMs."""
    accounts: dict[str, MatrixLogin] = {}


class ApiKey(Table):
    """A key to the API, for the person NAME or for [a shared client](api.md#one-key-for-several-people)."""

    key: SecretStr | None = None
    """The key, which must have at least 16 characters."""
    key_env: Variable | None = None
    """An environment variable that holds the key."""
    name: Text | None = None
    """The name that agents call this person by. Unset: NAME, with a capital first letter."""
    operator: bool = False
    """Whether this person has the operator's rights."""
    users_from: Literal["header", "jwt", "body"] | None = None
    """Trust the client to name each request's user, in a `header`, a signed `jwt` or the `body`. Unset: one person."""
    user_header: Text | None = None
    """The header that holds the id or the JWT. Unset: `X-OpenWebUI-User-Id`, or `X-OpenWebUI-User-Jwt`."""
    jwt_secret: SecretStr | None = None
    """The secret that the JWT is signed with (HS256)."""
    jwt_secret_env: Variable | None = None
    """An environment variable that holds the secret."""
    operators: list[Text] = []
    """With `users_from`, the ids of the users who have the operator's rights."""


class ApiSettings(Table):
    """If this table is present, `coterie run` serves [the API](api.md), `/health` and `/metrics`."""

    host: Text = "127.0.0.1"
    """The address to listen on. The API has no TLS, so put a proxy in front of any address other than loopback."""
    port: int = Field(default=8741, ge=1, le=65535)
    """The port to listen on."""
    keys: dict[str, ApiKey] = {}


class DashboardSettings(Table):
    """Where [the dashboard](dashboard.md) is served."""

    always: bool = False
    """Whether `coterie run` serves it from the start. Otherwise it does once you run `coterie web`."""
    host: Text = "127.0.0.1"
    """The address to listen on. It has no TLS, so put a proxy in front of any address other than loopback."""
    port: int = Field(default=8742, ge=1, le=65535)
    """The port to listen on."""
    url: Url | None = None
    """The address at which people reach it through a proxy, as in `"https://coterie.example.org"`. It has no path."""
    session_days: float = Field(default=14, gt=0, le=365)
    """How long a login lasts."""


class MemorySettings(Table):
    """How much agents recall, and where memory is searched. See [Memory](memory.md) and [Weaviate](weaviate.md)."""

    recall_limit: int | None = Field(default=None, ge=0, le=100)
    """The maximum number of recalled memories in one prompt. Unset: it [follows the model](models.md#budgets)."""
    recall_tokens: int | None = Field(default=None, ge=0)
    """The maximum number of tokens that recalled memories may take. Unset: 300 on a CPU, and more elsewhere."""
    document_tokens: int | None = Field(default=None, ge=0)
    """The maximum number of tokens that document chunks may take. Unset: 1,000 on a CPU, and more elsewhere."""
    read_first: bool | None = None
    """Whether a question is [answered from memory apart](memory.md#reading-first). Unset: on a small local model."""
    look_again: bool = True
    """Whether a capable model may [search its memory](memory.md#looking-again) before it answers."""
    rerank: bool = True
    """Whether `pool.reranker` reorders the best results. It needs the torch extra."""
    weaviate: Url | None = None
    """The URL of a Weaviate server. Unset: Coterie uses its embedded index."""
    weaviate_grpc: Url | None = None
    """Weaviate's gRPC address, as in `"https://grpc.example.org:443"`. Unset: port 50051 of the same host."""
    weaviate_api_key: SecretStr | None = None
    """Weaviate's API key, if it requires one."""
    weaviate_api_key_env: Variable | None = None
    """An environment variable that holds the key."""
    weaviate_replicas: int = Field(default=1, ge=1, le=9)
    """How many nodes of a cluster hold each vector. With 3, the index survives the loss of one node."""


class ReflectionSettings(Table):
    """How messages are turned into summaries, facts, a graph and themes. See [Reflection](reflection.md)."""

    background: bool = True
    """Whether to reflect unasked during `run` and interactive chat. `/reflect` and `coterie reflect` always work."""
    model: Text | None = None
    """The model that reflects, as a key under `[models]`. Unset: the first agent's, or any agent's unpaid one."""
    quiet_minutes: float = Field(default=10, ge=0)
    """Coterie reflects on a thread once it has been quiet for this many minutes."""
    pile_messages: int = Field(default=60, ge=40)
    """Coterie also reflects on a thread once it has this many new messages."""
    night_hour: int = Field(default=3, ge=0, le=23)
    """The local hour at which Coterie summarises finished weeks and looks for themes."""
    daily_tokens: int = Field(default=1_000_000, ge=0)
    """The input and output tokens that reflection may use in a day, on any model. 0 means no limit."""
    sub_models: bool = True
    """Whether reflection uses `pool.ner`, `pool.sentiment` and `pool.entailment`. They need the torch extra."""
    spacy: Text = "en_core_web_sm"
    """The spaCy pipeline that finds names and keywords: an installed package or a folder."""


class InitiativeSettings(Table):
    """Limits on agents starting a conversation, where that is on. See [Inner life](inner-life.md#speaking-first)."""

    quiet_from: int = Field(default=21, ge=0, le=23)
    """The hour, in a person's time zone, from which agents do not approach them."""
    quiet_until: int = Field(default=9, ge=0, le=23)
    """The hour at which the quiet hours end. If it equals `quiet_from`, there are no quiet hours."""
    daily_openings: int = Field(default=2, ge=0)
    """The maximum number of times that agents speak first in one thread in 24 hours."""


class WebSettings(Table):
    """Web access for [`/read`](documents.md#from-the-web) and the [web tools](tools.md#the-web)."""

    allowed_networks: list[Network] = []
    """Private addresses that Coterie may read pages from, as in `["192.168.1.20", "10.1.0.0/16"]`."""
    searxng: Url | None = None
    """The URL of a SearXNG server. Unset: Coterie asks public search engines directly."""
    follow_up: bool = True
    """Whether an agent with `web` searches, a day later, for questions that nobody in a public channel could answer."""


class TrainingSettings(Table):
    """How LoRAs are trained. See [Training](training.md)."""

    model: Text | None = None
    """The model that writes questions about a source, as a key under `[models]`. Unset: the agent's own model."""
    rank: int = Field(default=16, ge=1, le=256)
    """The rank of the LoRA, which is applied to all linear layers."""
    epochs: int = Field(default=4, ge=1, le=50)
    """The number of passes over the examples. Coterie keeps the epoch with the lowest held-out loss."""
    learning_rate: float | None = Field(default=None, gt=0, le=0.1)
    """The learning rate. Unset: 0.001 for a model with a hidden size of 1,000 or less, and lower for a larger one."""
    most_statements: int = Field(default=1000, ge=10)
    """The maximum number of sentences that get questions. In a longer source, they are chosen evenly throughout."""
    nightly: list[Text] = []
    """The agents that train on newly learned facts at `reflection.night_hour`, as keys under `[agents]`."""


class ForumSettings(Table):
    """How agents take turns. See [The forum](forum.md)."""

    turn_budget: int = Field(default=4, ge=1, le=50)
    """The maximum number of turns that one person's message leads to, including agents' answers to each other."""
    discuss_turns: int = Field(default=6, ge=2, le=50)
    """The number of turns in a `/discuss`, before its summary."""
    burst_seconds: float = Field(default=1, ge=0, le=10)
    """How long an agent waits for further messages from the same person. At the terminal, agents never wait."""
    follow_up_seconds: float = Field(default=180, ge=0)
    """For this long after an answer, the person's next message goes to the same agent without naming it."""
    catch_up_seconds: float = Field(default=1800, ge=0)
    """After downtime, messages older than this are stored but not answered. A DM's last message is always answered."""
    queue_length: int = Field(default=10, ge=1)
    """The maximum number of requests that may wait in one thread."""
    expire_seconds: float = Field(default=900, gt=0)
    """A request that has waited this long is dropped, with a notice."""


class LimitSettings(Table):
    """Rate limits and daily token caps. 0 turns a limit off. The operator is exempt from the first five."""

    requests_per_minute: int = Field(default=10, ge=0)
    """How many of one person's messages and commands agents answer in a minute. A burst of messages counts once."""
    requests_per_hour: int = Field(default=120, ge=0)
    """How many of one person's messages and commands agents answer in an hour."""
    requests_per_day: int = Field(default=600, ge=0)
    """How many of one person's messages and commands agents answer in any 24 hours."""
    commands_per_minute: int = Field(default=20, ge=0)
    """How many commands one person may send in a minute."""
    files_per_day: int = Field(default=100, ge=0)
    """How many of one person's files and voice messages Coterie reads in any 24 hours."""
    server_daily_tokens: int = Field(default=1_000_000, ge=0)
    """How many input and output tokens of paid models one server may use in a day."""
    daily_tokens: int = Field(default=2_000_000, ge=0)
    """How many input and output tokens of paid models the whole installation may use in a day."""

    @property
    def requests(self) -> dict[int, int]:
        """The most requests, by the seconds in which they may be made."""
        return {60: self.requests_per_minute, 3600: self.requests_per_hour, 86400: self.requests_per_day}


class Settings(Table):
    """These settings go at the top of the file, before any table."""

    timezone: TimeZone | None = None
    """The agents' time zone, as in `"Europe/Paris"`. Unset: this machine's time zone."""
    models: dict[str, ModelSettings] = Field(min_length=1)
    agents: dict[str, AgentSettings] = Field(min_length=1)
    loras: dict[str, LoraSettings] = {}
    pool: PoolSettings = PoolSettings()
    discord: DiscordSettings | None = None
    matrix: MatrixSettings | None = None
    api: ApiSettings | None = None
    dashboard: DashboardSettings = DashboardSettings()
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
    """Return an agent's configured name, or else its key with a capital first letter."""
    return agent.name or key[:1].upper() + key[1:]
