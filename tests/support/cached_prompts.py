"""A tiny model with a prompt cache, and a second copy that checks each result against a fresh read."""

import threading

import numpy as np
import torch

from engine.models.llama.runtime import LlamaRuntime
from engine.models.local.prefix_cache import PrefixCache
from engine.models.local.sequences import Slot
from engine.models.torch.runtime import TorchRuntime
from tests.support.tiny import as_gguf, save_tiny

ADA, BASIL = Slot("ada", None, conversation=True), Slot("basil", None, conversation=True)
TALK, RECALL, MORE, OTHER = (np.random.default_rng(n).integers(3, 259, n).tolist() for n in (60, 25, 10, 30))


class Bench:
    def __init__(self, folder, backend, kind):
        model = save_tiny(folder, kind)
        self.settings = {"backend": backend, "model": str(folder), "context_tokens": 512}
        if backend == "llama.cpp":
            self.settings["model"] = str(path := as_gguf(model, folder / "model.gguf"))
            self.runtime, self._other = LlamaRuntime(path, 512, 1), LlamaRuntime(path, 512, 1)
        else:
            self.runtime, self._other = (TorchRuntime(str(folder), "cpu", torch.float32) for _ in range(2))

    def start(self):
        self.runtime.keep(0)
        self.prefixes = PrefixCache(self.runtime, 12_000, 512)
        self.sources = frozenset()

    def check(self, tokens):
        self._other.keep(0)
        self._other.read(tokens)
        assert np.std(self.runtime.logits() - self._other.logits()) < 0.002 * np.std(self._other.logits())

    def turn(self, slot, prompt, *marks):
        """Read a prompt, write three tokens, check the logits after both, and return how much had to be read."""
        known = self.prefixes.activate(slot, prompt, marks, self.sources)
        assert self.prefixes.read(prompt[known:], 32, threading.Event())
        self.check(prompt)
        for token in (5, 6, 7):
            self.prefixes.write(token)
        self.check([*prompt, 5, 6, 7])
        self.prefixes.end_generation(len(prompt))
        return len(prompt) - known
