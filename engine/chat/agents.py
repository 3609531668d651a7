"""The agents: those defined in coterie.toml and those made in chat, with any edits made in chat applied."""

import asyncio
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from config.errors import CoterieError
from config.fields import check_agent_name
from config.models import Sampling, TrainedLora
from config.schema import Settings, agent_name
from engine.chat.cards import Card
from engine.chat.people import fold
from engine.chat.threads import Place, Thread, get_thread
from engine.storage.database import Database, Row, Transaction

MAX_AGENTS_PER_SERVER = 100


@dataclass(frozen=True)
class ModelChoice:
    """The model, LoRA and sampling to use for an agent or a sub-context. The names are keys in coterie.toml."""

    model: str
    lora: str | None = None
    fallback: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    trained: TrainedLora | None = None
    """A LoRA that Coterie has trained, which is used in place of `lora`."""


@dataclass(frozen=True)
class Agent:
    """An AI character, with its persona, model and tools."""

    id: int
    key: str
    name: str
    model: str
    persona: str
    talkativeness: float = 0.5
    think: str = "auto"
    greeting: str = ""
    lora: str | None = None
    fallback: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    tools: tuple[str, ...] = ()
    voice: str | None = None
    card: Card | None = field(default=None, compare=False)
    made_in: Place | None = None
    """The place where it was made. None for an agent from coterie.toml, which serves every server."""
    made_by: int | None = None
    """The id of the person who made it, or None for the operator."""

    @property
    def choice(self) -> ModelChoice:
        return ModelChoice(self.model, self.lora, self.fallback, self.sampling)


class Roster:
    """Holds all agents in memory, and stores changes to them."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._agents: dict[int, Agent] = {}
        self._changing = asyncio.Lock()
        self.deleted: list[Agent] = []
        """Agents of coterie.toml that were deleted in chat."""

    async def load(self) -> None:
        """Reload the agents, giving new ones a permanent id. One removed from coterie.toml keeps its memories."""
        keys = list(self._settings.agents)
        async with self._db.transaction() as tx:
            await tx.run(
                "INSERT INTO agents (key) SELECT value FROM json_each(?) WHERE value NOT IN (SELECT key FROM agents)",
                (json.dumps(keys),),
            )
            rows = await tx.all("SELECT id, key, edits, made_in, made_by, card, deleted FROM agents ORDER BY id")
            rows = [row for row in rows if row["key"] in keys or (row["made_in"] and not row["deleted"])]
            rows.sort(key=lambda row: keys.index(row["key"]) if row["key"] in keys else len(keys))
            agents = [(await self._agent(tx, row), row["deleted"]) for row in rows]
            self._agents = {agent.id: agent for agent, deleted in agents if not deleted}
            self.deleted = [agent for agent, deleted in agents if deleted]

    async def _agent(self, tx: Transaction, row: Row) -> Agent:
        written = self._settings.agents.get(row["key"])
        fields: dict[str, Any] = written.model_dump() | {"name": agent_name(row["key"], written)} if written else {}
        fields |= json.loads(row["edits"])
        if fields.get("model") not in self._settings.models:  # its model was removed from coterie.toml
            fields["model"] = written.model if written else self.default_model
        if fields.get("fallback") not in self._settings.models:
            fields["fallback"] = None
        lora = self._settings.loras.get(fields.get("lora") or "")
        if not lora or lora.model != fields["model"]:
            fields["lora"] = None
        fields["sampling"] = Sampling(**{name: fields.pop(name, None) for name in Sampling.model_fields})
        fields["tools"] = tuple(fields.get("tools", ()))
        card = Card.model_validate_json(row["card"]) if row["card"] else None
        made_in = (await get_thread(tx, row["made_in"])).place if row["made_in"] else None
        return Agent(row["id"], row["key"], **fields, card=card, made_in=made_in, made_by=row["made_by"])

    @property
    def default_model(self) -> str:
        return next(iter(self._settings.agents.values())).model

    @property
    def everyone(self) -> list[Agent]:
        return list(self._agents.values())

    async def keys_ever_used(self) -> set[str]:
        """Return the keys of all agents, including those that are gone."""
        return set(await self._db.column("SELECT key FROM agents"))

    def written_name(self, agent: Agent) -> str:
        """Return the name that coterie.toml gives an agent, whatever it has been renamed to in chat."""
        return agent_name(agent.key, self._settings.agents[agent.key])

    def get(self, agent_id: int | None) -> Agent | None:
        """Return the agent with this id, or None if there is none or it was deleted."""
        return self._agents.get(agent_id or 0)

    def available(self, place: Place) -> list[Agent]:
        """Return the agents that can be summoned on this place's server."""
        return [agent for agent in self._agents.values() if not agent.made_in or agent.made_in.realm == place.realm]

    def cast(self, thread: Thread) -> list[Agent]:
        """Return the agents in a thread. With no cast set, they are the operator's agents on that server."""
        available = {agent.id: agent for agent in self.available(thread.place)}
        if thread.channel.cast is None:  # a moderator's agent must not appear in other people's channels uninvited
            return [agent for agent in available.values() if agent.made_by is None]
        return [available[agent_id] for agent_id in thread.channel.cast if agent_id in available]

    def free_name(self, name: str, place: Place, renamed: Agent | None = None) -> str:
        """Return `name` tidied, or raise `CoterieError` if it is invalid or another agent there has it."""
        try:
            name = check_agent_name(name)
        except ValueError as error:
            raise CoterieError(f"That name will not do: {error}.") from None
        others = self._agents.values() if renamed and not renamed.made_in else self.available(place)
        if any(fold(rival.name) == fold(name) and not (renamed and rival.id == renamed.id) for rival in others):
            raise CoterieError(f"There is already an agent called {name}.")
        return name

    async def make(
        self, thread: Thread, made_by: int | None, fields: Mapping[str, Any], card: Card | None, avatar: bytes | None
    ) -> Agent:
        """Create and return an agent that belongs to the thread's server and uses the default model."""
        async with self._changing:
            if len(self.available(thread.place)) >= MAX_AGENTS_PER_SERVER:
                raise CoterieError(f"A server can have {MAX_AGENTS_PER_SERVER} agents. Delete one first.")
            edits = {**fields, "name": self.free_name(fields["name"], thread.place), "model": self.default_model}
            async with self._db.transaction() as tx:
                agent_id = await tx.value(
                    """INSERT INTO agents (key, edits, made_in, made_by, card, avatar) VALUES (?, ?, ?, ?, ?, ?)
                       RETURNING id""",
                    (secrets.token_hex(8), json.dumps(edits), thread.id, made_by, card and card.whole(), avatar),
                )
            await self.load()
        return self._agents[agent_id]

    async def edit(self, agent: Agent, changes: Mapping[str, Any]) -> None:
        """Store changes to an agent's fields. A value of None removes that edit, so coterie.toml applies again."""
        await self._update(agent, "edits = json_patch(edits, ?)", json.dumps(changes))

    async def set_avatar(self, agent: Agent, avatar: bytes) -> None:
        """Store an agent's avatar."""
        await self._update(agent, "avatar = ?", avatar)

    async def set_card(self, agent: Agent, card: Card) -> None:
        """Store an agent's card, with its lorebook."""
        await self._update(agent, "card = ?", card.whole())

    async def avatar(self, agent: Agent) -> bytes | None:
        """Return an agent's avatar, or None if it has none."""
        avatar: bytes | None = await self._db.value("SELECT avatar FROM agents WHERE id = ?", (agent.id,))
        return avatar

    async def delete(self, agent: Agent) -> None:
        """Mark an agent as deleted and clear its data. The row stays, because its messages refer to it."""
        await self._update(agent, "deleted = 1, edits = '{}', card = NULL, avatar = NULL")

    async def restore(self, agent: Agent) -> None:
        """Bring back a deleted agent from coterie.toml."""
        await self._update(agent, "deleted = 0")

    async def _update(self, agent: Agent, assignments: str, *values: object) -> None:
        async with self._db.transaction() as tx:
            await tx.run(f"UPDATE agents SET {assignments} WHERE id = ?", (*values, agent.id))
        await self.load()
