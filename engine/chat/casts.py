"""Adding agents to a thread's cast and removing them."""

from engine.chat.agents import Agent, Roster
from engine.chat.messages import end_of_thread
from engine.chat.threads import BEGINNING, Thread, get_thread, set_channel
from engine.storage.database import Transaction


def cast_arrivals(roster: Roster, thread: Thread) -> dict[int, float]:
    """Return the position after which each agent in the cast joined, by id. With no cast set, it is `BEGINNING`."""
    arrivals = thread.channel.cast or {}
    return {agent.id: arrivals.get(agent.id, BEGINNING) for agent in roster.cast(thread)}


async def admit(tx: Transaction, roster: Roster, thread: Thread, agent: Agent, arrival: float | None = None) -> Thread:
    """Add an agent to the cast, at position `arrival` or else at the thread's end. Return the updated thread."""
    thread = await get_thread(tx, thread.id)
    cast = cast_arrivals(roster, thread)
    if agent.id in cast:
        return thread
    return await set_channel(tx, thread, cast=cast | {agent.id: arrival or await end_of_thread(tx, thread.id)})


async def dismiss(tx: Transaction, roster: Roster, thread: Thread, agent: Agent) -> Thread:
    """Remove an agent from the cast, and return the updated thread."""
    cast = cast_arrivals(roster, await get_thread(tx, thread.id))
    cast.pop(agent.id, None)
    return await set_channel(tx, thread, cast=cast)
