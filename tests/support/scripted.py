"""Stand-ins for the two kinds of model."""

import asyncio
import re
import zlib
from contextlib import asynccontextmanager

import numpy as np

from engine.language.terms import terms
from engine.models.output.parser import parse_output

CUT_OFF = object()
"""As the last piece of a reply: the length limit has been reached."""


class ScriptedModel:
    """Plays queued replies and keeps each request. A word is a token."""

    def __init__(self):
        self.replies = []
        """Text, an exception to raise, or a list of pieces, exceptions and events to wait for."""
        self.fallback = lambda request: f"Reply {len(self.requests)}."
        self.requests = []
        self.read = []
        self.forgotten = []
        self.loads = 0
        self.window = 4096
        self.started = asyncio.Event()

    @property
    def prompts(self):
        return ["\n".join(message.text for message in request.messages) for request in self.requests]

    async def prepare(self, report, lora=None):
        pass

    @asynccontextmanager
    async def loaded(self, claim=None):
        self.loads += 1
        yield self.window

    async def prefill(self, request, on_usage=None):
        self.read.append(request)
        return 0.1

    async def count(self, texts):
        return [len(text.split()) for text in texts]

    async def count_request(self, request):
        return sum(len(message.text.split()) + 4 for message in request.messages)

    async def stream(self, request, on_usage=None):
        self.requests.append(request)
        self.started.set()
        reply = self.replies.pop(0) if self.replies else self.fallback(request)
        if isinstance(reply, str):
            reply = re.findall(r"\s*\S+|\s+", reply)
        raw, asks_for_data = "", bool(request.grammar or request.tools)
        for piece in reply if isinstance(reply, list) else [reply]:
            if isinstance(piece, Exception):
                raise piece
            if isinstance(piece, asyncio.Event):
                await piece.wait()
            elif piece is CUT_OFF:
                yield parse_output(raw, "cut off", keep_calls=asks_for_data)
                return
            else:
                raw += piece
                yield parse_output(raw, "unfinished", keep_calls=asks_for_data)
        yield parse_output(raw, "complete", keep_calls=asks_for_data)

    def reasoning_tokens(self, request):
        return 0

    def capabilities(self):
        return []

    def relearn(self):
        pass

    async def forget(self, texts, memory_ids=()):
        self.forgotten += texts or []

    async def aclose(self):
        pass


class WordEmbedder:
    """Texts are as close as the words that they share."""

    name = "words"
    is_remote = english_only = False
    dimensions = 1021

    async def prepare(self, report):
        pass

    async def embed(self, texts, query=False):
        vectors = np.full((len(texts), self.dimensions), 1e-4, np.float32)
        for row, text in zip(vectors, texts, strict=True):
            for word in terms(text):
                row[zlib.crc32(word.encode()) % self.dimensions] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    async def match(self, query, spans, texts):
        return None

    async def aclose(self):
        pass
