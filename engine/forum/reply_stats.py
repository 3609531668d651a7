"""What each reply took: its time, and the tokens of each part of its prompt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise

from pydantic import BaseModel

from engine.context.prompt import Block
from engine.models.counting import estimate
from engine.models.pool import Lease
from engine.storage.database import Reader, Transaction

_STEPS = "waiting and tools", "recalling", "reading and thinking", "writing"


class ReplyStats(BaseModel):
    """The figures of one reply."""

    model: str
    seconds: dict[str, float]
    """By step, in their order."""
    parts: dict[str, int]
    """The estimated tokens of the prompt, by the name of the slot."""
    window: int
    prompt: int | None = None
    cached: int | None = None
    written: int | None = None


def reply_stats(lease: Lease, blocks: Sequence[Block], times: Sequence[float]) -> ReplyStats:
    """Return a reply's figures, given the times at which each of `_STEPS` began, and at which the last ended."""
    tokens = Counter[str]()
    for block in sorted(blocks, key=lambda block: block.slot):
        tokens[block.slot.name.lower()] += estimate(block.text)  # asking the model would delay the reply
    seconds = {step: round(max(end - start, 0), 2) for step, (start, end) in zip(_STEPS, pairwise(times), strict=True)}
    usage = asdict(lease.usage[-1]) if lease.usage else {}
    return ReplyStats(
        model=lease.route.key, seconds=seconds, parts=tokens, window=lease.settings.context_tokens, **usage
    )


async def save_stats(tx: Transaction, message_id: int, stats: ReplyStats) -> None:
    """Store a reply's figures. They are deleted with it."""
    await tx.run("INSERT OR REPLACE INTO reply_stats VALUES (?, ?)", (message_id, stats.model_dump_json()))


async def stats_of(db: Reader, message_id: int) -> ReplyStats | None:
    """Return a reply's figures, or None if it was not written by a model here."""
    stored = await db.value("SELECT stats FROM reply_stats WHERE message_id = ?", (message_id,))
    return ReplyStats.model_validate_json(stored) if stored else None
