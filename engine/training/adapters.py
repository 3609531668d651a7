"""Select an agent's LoRA for a thread. A LoRA can leak its training data, so all of that must be visible there."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from config.models import ModelSettings, TrainedLora
from engine.chat.agents import Agent
from engine.memory.scope import Scope
from engine.storage.database import Database
from engine.training.store import GGUF, PEFT, Training, trainings


def base_of(settings: ModelSettings) -> str:
    """Return the name of the base model to train, or an empty string if there is none."""
    return settings.trainable or (settings.model if settings.is_local else "")


@dataclass(frozen=True)
class AdapterSelector:
    """Selects an agent's LoRA for a thread. A LoRA can leak its training data, so all of that must be in scope."""

    db: Database
    models: Mapping[str, ModelSettings]
    home: Path

    async def has_any(self, agent: Agent) -> bool:
        """Return True if the agent has a trained adapter that is switched on, in any thread."""
        return await self.db.one("SELECT 1 FROM trainings WHERE agent_id = ? AND state = 'on'", (agent.id,)) is not None

    def fits(self, agent: Agent, training: Training) -> bool:
        """Return True if the agent's current model can use this training's adapter."""
        settings = self.models[agent.model]
        is_served = settings.is_local or (bool(training.served_as) and training.model == agent.model)
        return training.base == base_of(settings) and is_served

    async def current(self, agent: Agent, scope: Scope) -> Training | None:
        """Return the training whose adapter the agent uses in this scope, if there is one."""
        found = await trainings(self.db, scope, agent_id=agent.id, state="on")
        return next((one for one in found if self.fits(agent, one)), None)

    def lora(self, agent: Agent, training: Training) -> TrainedLora:
        """Return the settings with which the agent's back end loads this training's adapter."""
        folder = training.folder(self.home)
        sources = {"llama.cpp": str(folder / GGUF), "transformers": str(folder / PEFT), "openai": training.served_as}
        source = sources[self.models[agent.model].backend]
        return TrainedLora(model=agent.model, source=source, check_base=False, memory_id=training.memory_id or 0)

    async def active_lora(self, agent: Agent, scope: Scope) -> TrainedLora | None:
        """Return the settings of the agent's active adapter in this scope, or None."""
        return self.lora(agent, training) if (training := await self.current(agent, scope)) else None
