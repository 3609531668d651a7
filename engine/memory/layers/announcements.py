"""Recording events that a channel sees outside any agent's turn, such as a dice roll or a reminder."""

from engine.chat.agents import Agent
from engine.chat.messages import Message, add_message
from engine.chat.profiles import has_opted_out
from engine.memory.memories import AMONG_IDS, Sources, add_memory, with_ids
from engine.storage.database import Transaction
from engine.work.jobs import Jobs


async def record_announcement(
    tx: Transaction,
    jobs: Jobs,
    thread_id: int,
    text: str,
    time: float,
    *,
    agent: Agent | None = None,
    person_id: int | None = None,
    sources: Sources = (),
) -> Message:
    """Add a line to the thread's transcript and memory, as the agent's or else as Coterie's. The caller posts it.

    It is erased with the messages of `person_id`, and is ephemeral if they have opted out or a source is ephemeral.
    """
    message = await add_message(tx, thread_id, agent, text, time)
    sql = f"SELECT 1 FROM memories WHERE ephemeral AND id {AMONG_IDS}"
    ephemeral = await tx.one(sql, with_ids(source_id for _, source_id in sources)) is not None
    ephemeral = ephemeral or bool(person_id and await has_opted_out(tx, person_id))
    await add_memory(
        tx, jobs, "episodic", thread_id, message.speaker, message.text, time,
        position=message.position, message_id=message.id, author_id=person_id, ephemeral=ephemeral, sources=sources,
    )  # fmt: skip
    return message
