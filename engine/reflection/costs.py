"""Estimates what it takes to have the stored conversations read again."""

from collections.abc import Collection
from typing import NamedTuple

from engine.chat.threads import get_thread
from engine.memory.layers.decisions import IS_DECIDED
from engine.reflection.context import ReflectionContext
from engine.reflection.extraction.reader import instructions

# Rounded from what the `understanding` benchmark's chats take, comparisons of facts included.
_BYTES_A_TOKEN = 3.5
_READ_TOKENS_A_MESSAGE = 20
_WRITTEN_TOKENS_A_MESSAGE = 35


class Cost(NamedTuple):
    """What one model would have to do."""

    model: str
    is_paid: bool
    messages: int
    calls: int
    read_tokens: int
    written_tokens: int


async def reading_costs(context: ReflectionContext, threads: Collection[int]) -> list[Cost]:
    """Return the cost of reading these threads' conversations, for each model that reflects on one of them."""
    costs: dict[str, Cost] = {}
    for thread_id in threads:
        [(conversations, messages, size)] = await context.db.all(
            f"""SELECT count(DISTINCT conversation_id), count(*), total(length(CAST(text AS BLOB)))
               FROM talk JOIN memories ON id = memory_id
               WHERE talk.thread_id = ? AND conversation_id IS NOT NULL AND (author_id IS NOT NULL OR roleplay)
               AND NOT {IS_DECIDED}""",
            (thread_id,),
        )
        thread = await get_thread(context.db, thread_id)
        key, settings = context.model_for(thread), context.model_settings(thread)
        calls = messages if settings.is_small else conversations
        # A paid model may charge for the instructions in every call. Any other keeps them in its cache.
        role = instructions(settings.context_tokens, many=not settings.is_small).tokens * settings.is_paid
        read = round(size / _BYTES_A_TOKEN) + messages * _READ_TOKENS_A_MESSAGE + calls * role
        old = costs.get(key, Cost(key, settings.is_paid, 0, 0, 0, 0))
        costs[key] = Cost(
            key, settings.is_paid, old.messages + messages, old.calls + calls, old.read_tokens + read,
            old.written_tokens + messages * _WRITTEN_TOKENS_A_MESSAGE,
        )  # fmt: skip
    return [cost for cost in costs.values() if cost.messages]
