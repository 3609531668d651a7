"""Rank the tools by how well they suit a message, without asking a language model."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from config.errors import CoterieError
from engine.language.terms import is_content_word, may_be_english, may_be_foreign, terms, word_count
from engine.models.embedder import Embedder
from engine.models.vectors import Vectors
from engine.tools.tool import Tool

_ALIKE = {True: 0.42, False: 0.3}
"""The least similarity that shortlists a tool. It is higher for sample messages than for a description."""
_CUED = 0.25
_READ_CHARACTERS = 600
_KEPT = 2000
_GREETING_WORDS = 1


def is_cued(tool: Tool, text: str) -> bool:
    """Return True if the text names the tool or matches its cue pattern."""
    spelt = re.escape(tool.name).replace("_", "[_ ]")
    is_a_word = tool.cue and "_" not in tool.name  # such as "remember"
    return bool(
        (not is_a_word and re.search(rf"(?i)\b{spelt}\b", text)) or re.search(f"(?is){tool.cue or '(?!)'}", text)
    )


def _wordings(tool: Tool) -> tuple[str, ...]:
    return tool.likes or (f"{tool.name.replace('_', ' ')}: {tool.description[:300]}",)


def _shared_words(text: str, tool: Tool) -> float:
    own = set(filter(is_content_word, terms(" ".join(_wordings(tool)))))
    return 0 if tool.likes else min(len(own.intersection(terms(text))) * 0.16, 0.5)


@dataclass(frozen=True)
class Ranking:
    """The tools in order of how well they suit a message."""

    tools: Sequence[Tool]
    fitting: Sequence[Tool]
    """Those that are similar enough, or have a cue in the message."""
    is_blind: bool
    """True if the message may ask for something in a language that neither the cues nor the embedder know."""


class Shortlist:
    """Ranks the tools for a message, by their cues and by similarity of words and meaning."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Vectors] = {}

    async def _closeness(self, text: str, tools: Sequence[Tool]) -> list[float] | None:
        """Return how close the text is in meaning to each tool's samples or description, or None with no embedder."""
        with suppress(CoterieError):
            known = self._vectors = self._vectors if len(self._vectors) < _KEPT else {}
            new = [*{one for tool in tools for one in _wordings(tool)} - known.keys()]
            message, *others = await self._embedder.embed([text[:_READ_CHARACTERS], *new])
            known |= zip(new, others, strict=True)
            return [float(np.max([known[one] @ message for one in _wordings(tool)])) for tool in tools]
        return None

    async def rank(self, text: str, tools: Sequence[Tool], also: Collection[str] = ()) -> Ranking:
        """Rank the tools for the text. Those named in `also` always count as fitting."""
        text = text[:4000]
        can_embed = may_be_english(text) or not self._embedder.english_only
        closeness = await self._closeness(text, tools) if can_embed else None
        alike = {
            tool.name: max(_shared_words(text, tool), close)
            for tool, close in zip(tools, closeness or [0] * len(tools), strict=True)
        }
        cued = {tool.name for tool in tools if is_cued(tool, text)}
        ranked = sorted(tools, key=lambda one: -alike[one.name] - _CUED * (one.name in cued))
        fitting = [one for one in ranked if one.name in (*cued, *also) or alike[one.name] >= _ALIKE[bool(one.likes)]]
        knows_only_english = self._embedder.english_only or closeness is None
        is_blind = knows_only_english and word_count(text) > _GREETING_WORDS and may_be_foreign(text)
        return Ranking(ranked, fitting, is_blind)
