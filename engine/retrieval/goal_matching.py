"""Finding the goals, or other agent state, that a message relates to, even if it uses different words."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from config.errors import CoterieError
from engine.language.terms import is_content_word, listed_terms, may_be_english, terms
from engine.memory.layers.agent_state import AgentStateEntry
from engine.memory.memories import AMONG_IDS, with_ids
from engine.retrieval.recall import Recall

_READ_CHARACTERS = 2000
_SHARED_WORD_SCORE = 0.35
_MIN_SCORE = 0.6


def cue_terms(text: str) -> set[str]:
    """Return a text's content words, without small talk and words that any goal might contain."""
    generic = listed_terms("chitchat") | listed_terms("striving")
    return set(filter(is_content_word, terms(text))) - generic


async def _closeness(recall: Recall, text: str, items: Sequence[AgentStateEntry]) -> dict[int, float]:
    """Map each entry that has a vector to its similarity to the text: 0 if unrelated, and 1 for a direct answer."""
    embedding = recall.embedding
    with suppress(CoterieError):  # the embedder has logged the failure, and matching by words still works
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


async def matching_entries(recall: Recall, text: str, items: Sequence[AgentStateEntry]) -> list[AgentStateEntry]:
    """Return the entries that the text relates to by meaning or by shared words, the closest first."""
    own = cue_terms(text := text[:_READ_CHARACTERS])
    if not own or not items:
        return []
    closeness = await _closeness(recall, text, items)

    def fit(item: AgentStateEntry) -> float:
        shared = own & cue_terms(f"{item.memory.text} {item.details.cues}").difference(terms(item.memory.speaker))
        per_word = (
            _MIN_SCORE if item.memory.person_id else _SHARED_WORD_SCORE
        )  # a person's goal has few, well-chosen words
        return max(closeness.get(item.memory.id, 0), 0) + per_word * len(shared)

    return sorted((item for item in items if fit(item) >= _MIN_SCORE), key=fit, reverse=True)
