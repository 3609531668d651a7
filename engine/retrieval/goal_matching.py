"""Which goal, or which part of an agent's self, a message touches. It may well do so in other words."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from config.errors import CoterieError
from engine.language.terms import is_content_word, listed_terms, may_be_english, terms
from engine.memory.layers.agent_state import AgentStateEntry
from engine.memory.memories import AMONG_IDS, with_ids
from engine.retrieval.recall import Recall

_READ_CHARACTERS = 2000
_A_SHARED_WORD = 0.35
_ENOUGH = 0.6


def cue_terms(text: str) -> set[str]:
    empty = listed_terms("chitchat") | listed_terms("vague") | listed_terms("framing") | listed_terms("striving")
    return set(filter(is_content_word, terms(text))) - empty


async def _closeness(recall: Recall, text: str, items: Sequence[AgentStateEntry]) -> dict[int, float]:
    """0 for unrelated texts and 1 for a plain answer, as far as there are vectors."""
    embedding = recall.embedding
    with suppress(CoterieError):  # the embedder has said so, and words go on
        if may_be_english(text) or not embedding.embedder.english_only:
            [query], scale = await embedding.embed([text], query=True), embedding.scale
            rows = await recall.db.all(
                f"""SELECT memory_id, vector FROM vectors WHERE memory_id {AMONG_IDS}
                    AND memory_id <= (SELECT embedded FROM indexing)""",
                with_ids(item.memory.id for item in items),
            )
            return {
                id: (float(np.frombuffer(vector, "<f4") @ query) - scale.unrelated) / (scale.related - scale.unrelated)
                for id, vector in rows
                if len(vector) == query.nbytes
            }
    return {}


async def touched(recall: Recall, text: str, items: Sequence[AgentStateEntry]) -> list[AgentStateEntry]:
    """The closest first."""
    own = cue_terms(text := text[:_READ_CHARACTERS])
    if not own or not items:
        return []
    closeness = await _closeness(recall, text, items)

    def fit(item: AgentStateEntry) -> float:
        shared = own & cue_terms(f"{item.memory.text} {item.details.cues}").difference(terms(item.memory.speaker))
        worth = _ENOUGH if item.memory.person_id else _A_SHARED_WORD  # a person's goal has few words, and chosen ones
        return max(closeness.get(item.memory.id, 0), 0) + worth * len(shared)

    return sorted((item for item in items if fit(item) >= _ENOUGH), key=fit, reverse=True)
