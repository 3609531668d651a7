"""Whether a turn's prompt gets the passage that answers a question about a book."""

import hashlib
import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.homes import configure, run
from bot.cli.memory_requests import Read
from bot.requests import thread_at
from bot.wiring import open_app
from engine.chat.people import identify
from engine.chat.terminal import TERMINAL, channel, person
from engine.context.documents import documents
from engine.context.prompt import Gathered
from engine.work.priority_lock import Priority


def _holds(text: str, question: Mapping[str, Any]) -> bool:
    words = re.findall(r"\w+", text.lower())
    runs = (" ".join(words[start : start + question["words"]]) for start in range(len(words)))
    return any(hashlib.sha256(one.encode()).hexdigest().startswith(question["digest"]) for one in runs)


async def missed(book: Path, which: str) -> tuple[list[str], int]:
    """The questions whose passage was not shown, within the default model's budget, and how many were asked."""
    questions, misses = json.loads(Path(__file__).with_name("questions.json").read_bytes())[which], []
    with tempfile.TemporaryDirectory() as folder:
        settings = configure(Path(folder), {})
        async with open_app(Path(folder), settings) as app:
            await run(app, Read((str(book),), "Reader", "general"))
            thread = await thread_at(app, channel("general"))
            async with app.db.transaction() as tx:
                asker = await identify(tx, TERMINAL, person("Reader"))
            agent, pool = app.roster.cast(thread)[0], app.pool
            async with pool.lease(pool.plan(agent.choice)[0], agent.choice, Priority.REPLY) as lease:
                for question in questions:
                    contexts = app.initiative.contexts
                    context = await contexts.make(lease, thread, agent, asker, query=question["question"])
                    room = Gathered(lease.settings.context_tokens // 2)
                    blocks = await documents(app.memory.recall, context, room)
                    if not any(_holds(block.text, question) for block in blocks):
                        misses.append(question["question"])
    return misses, len(questions)
