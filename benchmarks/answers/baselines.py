"""The plain ways to answer from a chat: its nearest messages in the prompt, or all of it."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from benchmarks.answers.asking import PERSONA
from benchmarks.answers.cases import Chat, Question
from benchmarks.understanding.cases import Line
from bot.requests import thread_at
from bot.wiring import App
from engine.chat.terminal import channel
from engine.models.pool import Lease
from engine.models.request import ChatMessage, Part, Request
from engine.work.priority_lock import Priority

TOP_K = 6
"""As many as Coterie's prompt holds on a CPU."""
_RULES = (
    "Answer in one to three sentences, from the memories if they help. If you were not told, say that you don't know."
)


def dated(line: Line) -> str:
    return f"[{datetime.fromtimestamp(line.time, UTC):%A %d %B %Y}] {line.author}: {line.text}"


async def complete(app: App, request: Request) -> str:
    """Return what the agent's model writes for a request."""
    thread = await thread_at(app, channel("general"))

    async def work(lease: Lease) -> str:
        return (await app.meter.complete(lease, thread, request)).text

    return await app.pool.use(app.roster.everyone[0].choice, Priority.REPLY, work)


async def answer_from(app: App, chat: Chat, question: Question, memories: Sequence[str]) -> str:
    """Return the model's reply, given these lines as its memories."""
    now = datetime.fromtimestamp(chat.asked_at, UTC)
    system = "\n".join([f"{PERSONA} {_RULES} Today is {now:%A %d %B %Y}.", "Memories:", *memories])
    asked = f"{question.asker}: {question.text}"
    messages = ChatMessage("system", (Part(system),)), ChatMessage("user", (Part(asked),))
    return await complete(app, Request(messages, now, "baseline", stable_parts=1))


async def nearest(app: App, chat: Chat) -> list[list[str]]:
    """Return for each question the messages with the nearest vectors, oldest first."""
    embedder = app.memory.embedding.embedder
    said = await embedder.embed([f"{line.author}: {line.text}" for line in chat.lines])
    asked = await embedder.embed([f"{one.asker}: {one.text}" for one in chat.questions], query=True)
    return [[dated(chat.lines[number]) for number in sorted(np.argsort(-row)[:TOP_K])] for row in asked @ said.T]
