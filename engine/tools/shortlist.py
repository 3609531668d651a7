"""Shortlist the tools that a message may need. This asks no language model, so most messages cost no extra call."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from config.errors import CoterieError
from engine.language.terms import is_content_word, may_be_english, terms
from engine.models.embedder import Embedder
from engine.models.vectors import Vectors
from engine.tools.tool import Tool

_ALIKE = {True: 0.42, False: 0.3}
"""The least similarity that shortlists a tool. It is higher if the tool has a cue, which finds most uses already."""
_CUED = 0.25
_READ_CHARACTERS = 600
_KEPT = 2000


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
    return 0 if tool.cue else min(len(own.intersection(terms(text))) * 0.16, 0.5)


class Shortlist:
    """Picks the tools that suit a message, by their cues and by similarity of words and meaning."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Vectors] = {}

    async def similarity(self, text: str, tools: Sequence[Tool]) -> list[float]:
        """Return how similar the text is to each tool's sample messages, or else to its description."""
        found = [_shared_words(text, tool) for tool in tools]
        with suppress(CoterieError):  # without the embedder, shared words are used alone
            if may_be_english(text) or not self._embedder.english_only:
                known = self._vectors = self._vectors if len(self._vectors) < _KEPT else {}
                new = [*{one for tool in tools for one in _wordings(tool)} - known.keys()]
                message, *others = await self._embedder.embed([text[:_READ_CHARACTERS], *new])
                known |= zip(new, others, strict=True)
                meant = [float(np.max([known[one] @ message for one in _wordings(tool)])) for tool in tools]
                return [*map(max, found, meant)]
        return found

    async def fitting(self, text: str, tools: Sequence[Tool], most: int, also: Collection[str] = ()) -> list[Tool]:
        """Return up to `most` tools that suit the text, best first. Those named in `also` always qualify."""
        text = text[:4000]
        alike = dict(zip((tool.name for tool in tools), await self.similarity(text, tools), strict=True))
        cued = {tool.name for tool in tools if is_cued(tool, text)}
        # Each extra tool can mislead a small model, so once a cue matches, other tools with cues need theirs to match.
        own = [one for one in tools if not (one.cue and cued) and alike[one.name] >= _ALIKE[bool(one.cue)]]
        found = [one for one in tools if one.name in cued or one in own or one.name in also]
        return sorted(found, key=lambda one: -alike[one.name] - _CUED * (one.name in cued))[:most]
