"""How well a message suits each agent's character and expertise. No language model is called."""

import re
from collections.abc import Sequence

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.memory.keywords import terms
from engine.models.embedder import Embedder, Vectors

_MAX_PHRASES = 80


def _phrases(persona: str) -> list[str]:
    """A whole character is close to nothing in particular; "food" is close to a question about soup."""
    pieces = re.split(r"[.!?;,:\n\[\]。、，]| and | who ", re.sub(r"\{\{\w+\}\}", "", persona))
    phrases = (re.sub(r"(?i)^\s*you (?:are|know)(?: about)? ", "", piece).strip() for piece in pieces)
    return [phrase for phrase in dict.fromkeys(phrases) if terms(phrase)][:_MAX_PHRASES] or [persona]


class Fit:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._known: dict[int, tuple[str, Vectors]] = {}

    async def scores(self, text: str, agents: Sequence[Agent]) -> dict[int, float]:
        """By agent id: about 0.1 for an unrelated message, and 0.3 or more for one in its field."""
        try:
            [message] = await self._embedder.embed([text])
            return {agent.id: float((await self._vectors(agent) @ message).max()) for agent in agents}
        except CoterieError:  # no embedder yet, so shared words have to do
            words = set(terms(text))
            return {agent.id: min(len(words.intersection(terms(agent.persona))) * 0.2, 1) for agent in agents}

    async def _vectors(self, agent: Agent) -> Vectors:
        if agent.id not in self._known or self._known[agent.id][0] != agent.persona:
            phrases = [phrase for phrase in _phrases(agent.persona) if phrase != agent.name] or [agent.persona]
            self._known[agent.id] = agent.persona, await self._embedder.embed(phrases)
        return self._known[agent.id][1]
