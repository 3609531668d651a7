"""Storing a message as a memory, and the functions pasted into it as passages."""

from engine.chat.messages import Message
from engine.documents.code import functions_in_chat, symbol_terms
from engine.documents.store import add_function
from engine.memory.memories import Sources, add_memory, add_message_memory
from engine.storage.database import Transaction
from engine.work.jobs import Jobs

_FUNCTIONS_A_MESSAGE = 50


async def remember_message(tx: Transaction, jobs: Jobs, message: Message, sources: Sources = ()) -> int:
    """Make a message and its code searchable, and return the id of its memory."""
    memory_id, ephemeral = await add_message_memory(tx, jobs, message, sources)
    if not ephemeral:
        await remember_functions(tx, jobs, message, memory_id)
    return memory_id


async def remember_functions(tx: Transaction, jobs: Jobs, message: Message, memory_id: int) -> None:
    """Store the functions in a message, whose memory has that id."""
    for function in functions_in_chat(message.text)[:_FUNCTIONS_A_MESSAGE]:
        code_id = await add_memory(
            tx, jobs, "document", message.thread_id, message.speaker, function.text, message.time,
            position=message.position, kind="code", sources=[("origin", memory_id)],
            marks=symbol_terms(function.symbol),
        )  # fmt: skip
        await add_function(tx, code_id, function.symbol)
