"""Stores cases in a home, reflects on them, and reads back the facts."""

import json
from collections.abc import Sequence

from benchmarks.homes import run, store_lines
from benchmarks.understanding.cases import ASSISTANT, Case
from benchmarks.understanding.scoring import Kept
from bot.cli.memory_requests import Reflect
from bot.wiring import App
from engine.chat.people import Author
from engine.reflection import backlog


async def reflect_in_order(app: App, *, everything: bool) -> None:
    """Reflect on all that is unread. Without `everything`, the later jobs, such as themes, are not run."""
    # One channel after another, so that the prompts, and so the cached answers, are the same in every run.
    for thread_id in sorted(await backlog.unread(app.db)):
        async with app.db.transaction() as tx:
            await app.reflection.context.queue(tx, "segment", thread_id, asked=1)
        with app.reflection.watched():
            await app.reflection.finished(None)
    if everything or await backlog.waiting(app.db) or await backlog.failed(app.db):
        await run(app, Reflect())  # it also says why work was left


async def reflect_on(app: App, case: Case, *, everything: bool) -> Sequence[Kept]:
    """Return the facts kept from a case, whose people and channels are apart from every other case's."""
    messages = [
        (
            line.id, f"{case.name}-{line.channel}",
            Author(f"{case.name}-{line.author}", line.author, bot=line.author == ASSISTANT), line.time, line.text,
        )
        for line in case.lines
    ]  # fmt: skip
    newest = await app.db.value("SELECT coalesce(max(id), 0) FROM memories")
    await store_lines(app, messages)
    await reflect_in_order(app, everything=everything)
    rows = await app.db.all(
        """SELECT fact.id, fact.text,
               (SELECT json_group_array(platform_id) FROM sources JOIN memories ON memories.id = source_id
                JOIN messages ON messages.id = message_id WHERE memory_id = fact.id),
               (SELECT name FROM claims JOIN entities ON entities.id = subject_id JOIN people ON people.id = person_id
                WHERE memory_id = fact.id),
               (SELECT json_group_array(new_id) FROM replacements WHERE old_id = fact.id)
           FROM memories AS fact WHERE kind = 'fact' AND id > ? ORDER BY id""",
        (newest,),
    )
    return [Kept(id, text, set(json.loads(said)), member, set(json.loads(new))) for id, text, said, member, new in rows]
