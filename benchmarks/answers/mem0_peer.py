"""Gives Mem0 a chat to remember. It runs in its own environment, and is served Coterie's model and embedder."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import click
from aiohttp import web
from aiohttp.test_utils import TestServer

from benchmarks.answers.baselines import TOP_K, complete, dated
from benchmarks.answers.cases import Chat
from bot.wiring import App
from engine.models.grammar import Grammar
from engine.models.request import ChatMessage, Part, Request

MODEL_SETTINGS = {"context_tokens": 16_384, "reply_tokens": 1000}
"""Mem0's instructions alone have about 8,000 tokens."""
_BATCH = 16  # each call takes minutes on a CPU


def _server(app: App, now: datetime) -> TestServer:
    async def completions(request: web.Request) -> web.Response:
        body = await request.json()
        messages = tuple(ChatMessage(one["role"], (Part(one["content"]),)) for one in body["messages"])
        grammar = Grammar(schema='{"type": "object"}') if "response_format" in body else None
        text = await complete(app, Request(messages, now, "mem0", grammar=grammar, stable_parts=1))
        return web.json_response({"choices": [{"index": 0, "message": {"role": "assistant", "content": text}}]})

    async def embeddings(request: web.Request) -> web.Response:
        vectors = await app.memory.embedding.embedder.embed((await request.json())["input"])
        return web.json_response({"data": [{"index": n, "embedding": one} for n, one in enumerate(vectors.tolist())]})

    served = web.Application()
    served.add_routes([web.post("/chat/completions", completions), web.post("/embeddings", embeddings)])
    return TestServer(served)


async def memories(app: App, chat: Chat, python: Path) -> list[list[str]]:
    """Add the messages to Mem0, and return what it then finds for each question."""
    lines = [*map(dated, chat.lines)]
    async with _server(app, datetime.fromtimestamp(chat.asked_at, UTC)) as server:
        task = {
            "url": str(server.make_url("")),
            "dimensions": (await app.memory.embedding.embedder.embed(["a"])).shape[1],
            "batches": [lines[start : start + _BATCH] for start in range(0, len(lines), _BATCH)],
            "queries": [f"{one.asker}: {one.text}" for one in chat.questions],
            "top_k": TOP_K,
        }
        process = await asyncio.create_subprocess_exec(
            python, "-I", Path(__file__).with_name("mem0_client.py"),
            stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE,
        )  # fmt: skip
        output, _ = await process.communicate(json.dumps(task).encode())
    if process.returncode:
        raise click.ClickException("Mem0 failed, as shown above.")
    result = json.loads(output.splitlines()[-1])
    click.echo(f"Mem0 {result['version']} has read {chat.name}.", err=True)
    return [[f"- {text}" for text in found] for found in result["memories"]]
