"""Estimates what it takes for reflection to read conversations."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from engine.chat.threads import Thread, get_thread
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


def reading_cost(context: ReflectionContext, thread: Thread, conversations: int, messages: int, size: float) -> Cost:
    """Return the cost of reading that many conversations and messages of a thread, with `size` bytes of text."""
    settings = context.model_settings(thread)
    calls = messages if settings.is_small else conversations
    # A paid model may charge for the instructions in every call. Any other keeps them in its cache.
    role = instructions(settings.context_tokens, many=not settings.is_small).tokens * settings.is_paid
    read = round(size / _BYTES_A_TOKEN) + messages * _READ_TOKENS_A_MESSAGE + calls * role
    return Cost(
        context.model_for(thread), settings.is_paid, messages, calls, read, messages * _WRITTEN_TOKENS_A_MESSAGE
    )


def by_model(costs: Iterable[Cost]) -> list[Cost]:
    """Add up the costs of each model that has anything to read."""
    totals: dict[str, Cost] = {}
    for cost in costs:
        if old := totals.get(cost.model):
            cost = Cost(cost.model, cost.is_paid, *(one + other for one, other in zip(old[2:], cost[2:], strict=True)))
        totals[cost.model] = cost
    return [cost for cost in totals.values() if cost.messages]


async def reading_costs(context: ReflectionContext, threads: Collection[int]) -> list[Cost]:
    """Return the cost of reading these threads' conversations, for each model that reflects on one of them."""
    costs = []
    for thread_id in threads:
        [amounts] = await context.db.all(
            f"""SELECT count(DISTINCT conversation_id), count(*), total(length(CAST(text AS BLOB)))
               FROM talk JOIN memories ON id = memory_id
               WHERE talk.thread_id = ? AND conversation_id IS NOT NULL AND (author_id IS NOT NULL OR roleplay)
               AND NOT {IS_DECIDED}""",
            (thread_id,),
        )
        costs.append(reading_cost(context, await get_thread(context.db, thread_id), *amounts))
    return by_model(costs)
