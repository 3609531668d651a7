"""Answers that are news for the whole room, and so belong in its transcript."""

from commands.framework.declare import Context, Reply
from engine.memory.layers.announcements import record_announcement


async def announce(context: Context, text: str) -> Reply:
    """Put `text` in the thread's transcript, and return it as the command's answer."""
    engine = context.engine
    async with engine.db.transaction() as tx:
        await record_announcement(
            tx, engine.jobs, context.thread.id, text, engine.lines.clock(), person_id=context.person.id
        )
    return Reply(text)
