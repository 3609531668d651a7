"""How much of each kind of text a prompt may hold. That grows with the model's window and its reading speed."""

from dataclasses import dataclass

from config.models import ModelSettings
from config.schema import MemorySettings

_SPEEDS = (250, 700, 2000)
"""The budgets double at each of these reading speeds, in tokens a second."""
_PAID_SCALE = 4
_CAPABLE_SCALE = 2
_LOOKUPS = 2
_WINDOW_TO_READ_FIRST = 2048  # for the examples and the lines
_WINDOW_FOR_A_STEP = 2048
_MOST_SMALL_RECALL_SCALE = 2  # a small model takes the wrong one of many memories
_SERVER_TRANSCRIPT_TOKENS = 2048  # a server keeps its cache when Coterie restarts


@dataclass(frozen=True)
class Budgets:
    """The most tokens for each section of one prompt, and the most recalled memories."""

    transcript: int
    profile: int
    recall: int
    memories: int
    documents: int
    tool_results: int
    lookups: int
    """How many times the model may search its memory before it answers."""
    reads_first: bool
    """True if the model works out the answer to a question in a sub-context."""
    can_widen: bool
    """False if the operator has set the limits on recall, which a question for a list then does not raise."""


def scale_of(model: ModelSettings, reading_speed: float | None) -> int:
    """Return by how much the smallest budgets are multiplied: 1, 2, 4 or 8."""
    if model.is_paid:
        scale = _PAID_SCALE
    elif reading_speed is None:
        scale = 1 if model.is_small else _CAPABLE_SCALE
    else:
        scale = 2 ** sum(reading_speed >= speed for speed in _SPEEDS)
    return max(min(scale, model.context_tokens // _WINDOW_FOR_A_STEP), 1)


def budgets_for(model: ModelSettings, memory: MemorySettings, reading_speed: float | None) -> Budgets:
    """Return the budgets for a model whose `context_tokens` is its real window. What the operator has set wins."""
    scale = scale_of(model, reading_speed)
    recall_scale = min(scale, _MOST_SMALL_RECALL_SCALE) if model.is_small else scale
    transcript = 900 * scale
    if not model.is_local:
        transcript = min(max(transcript, _SERVER_TRANSCRIPT_TOKENS), model.context_tokens // 2)
    # A server may keep only one prompt, and would lose the conversation's to a sub-context.
    reads_first = model.is_small and model.is_local if memory.read_first is None else memory.read_first
    documents = max(1000 if model.is_small else 2500, 700 * scale)
    return Budgets(
        transcript=model.transcript_tokens or transcript,
        profile=min(300 * scale, model.context_tokens // 8),
        recall=300 * recall_scale if memory.recall_tokens is None else memory.recall_tokens,
        memories=8 * recall_scale if memory.recall_limit is None else memory.recall_limit,
        documents=documents if memory.document_tokens is None else memory.document_tokens,
        tool_results=max(600 if model.is_small else 2500, 500 * scale),
        lookups=_LOOKUPS if memory.look_again and not model.is_small and memory.recall_limit != 0 else 0,
        reads_first=reads_first and model.context_tokens >= _WINDOW_TO_READ_FIRST,
        can_widen=memory.recall_tokens is None and memory.recall_limit is None,
    )
