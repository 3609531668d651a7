"""Scores how well a message suits each agent's persona and expertise, without calling a language model."""

import re
from collections.abc import Sequence

import numpy as np

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.language.en.expertise import SMALL_TALK, traits_in
from engine.language.sentences import sentences
from engine.language.terms import terms
from engine.models.embedder import Embedder
from engine.models.vectors import Vectors

_MAX_PHRASES = 80
_TRAIT_WEIGHT = 0.7


def _phrases(agent: Agent) -> dict[str, float]:
    """Split the persona into phrases, with more weight for expertise than for traits.

    A whole persona is similar to nothing in particular, whereas "food" is similar to a question about soup.
    """
    found: dict[str, float] = {}
    for sentence in sentences(re.sub(r"\{\{\w+\}\}", "", agent.persona)):
        for phrase, is_expertise in traits_in(sentence):
            if terms(phrase) and phrase != agent.name:
                found.setdefault(phrase, 1 if is_expertise else _TRAIT_WEIGHT)
    return dict(sorted(found.items(), key=lambda entry: -entry[1])[:_MAX_PHRASES]) or {agent.persona: 1}


class Affinity:
    """Compares messages with personas, and caches each persona's vectors."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._common: Vectors | None = None
        self._known: dict[int, tuple[str, Vectors]] = {}

    async def scores(self, text: str, agents: Sequence[Agent]) -> dict[int, float]:
        """Return a score by agent id: under 0.1 for an unrelated message, and 0.2 or more for one in its field."""
        try:
            [message] = await self._embed([text])
            return {agent.id: float((await self._vectors(agent) @ message).max()) for agent in agents}
        except CoterieError:  # no embedder yet, so shared words have to do
            words = set(terms(text))
            return {agent.id: min(len(words.intersection(terms(agent.persona))) * 0.15, 1) for agent in agents}

    async def _embed(self, texts: Sequence[str]) -> Vectors:
        if self._common is None:
            # All short texts are somewhat alike to the embedder, so what they share is projected out of every vector.
            mean = (await self._embedder.embed(SMALL_TALK)).mean(axis=0)
            self._common = mean / np.linalg.norm(mean)
        vectors = await self._embedder.embed(texts)
        return vectors - np.outer(vectors @ self._common, self._common)

    async def _vectors(self, agent: Agent) -> Vectors:
        if agent.id not in self._known or self._known[agent.id][0] != agent.persona:
            phrases = _phrases(agent)
            weights = np.array(list(phrases.values()), np.float32)
            self._known[agent.id] = agent.persona, await self._embed(list(phrases)) * weights[:, None]
        return self._known[agent.id][1]
