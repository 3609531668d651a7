"""Agents, and which of them are in a thread."""

from dataclasses import dataclass

from config.schema import Settings, agent_name
from engine.chat.threads import Thread
from engine.storage.database import Database


@dataclass(frozen=True)
class Agent:
    id: int
    key: str
    name: str
    model: str
    persona: str


class Roster:
    def __init__(self, agents: list[Agent]) -> None:
        self._agents = {agent.id: agent for agent in agents}

    @classmethod
    async def load(cls, db: Database, settings: Settings) -> "Roster":
        """Give each configured agent its permanent id. One that leaves the file keeps its memories."""
        agents = []
        async with db.transaction() as tx:
            for key, agent in settings.agents.items():
                agent_id = await tx.value("SELECT id FROM agents WHERE key = ?", (key,)) or await tx.value(
                    "INSERT INTO agents (key) VALUES (?) RETURNING id", (key,)
                )
                agents.append(Agent(agent_id, key, agent_name(key, agent), agent.model, agent.persona))
        return cls(agents)

    def get(self, agent_id: int) -> Agent | None:
        return self._agents.get(agent_id)

    def cast(self, thread: Thread) -> list[Agent]:
        return list(self._agents.values())
