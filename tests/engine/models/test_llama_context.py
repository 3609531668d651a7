"""The llama.cpp runtime's caches begin small and grow, and its batches may be padded. Neither changes a result."""

import threading
from unittest.mock import Mock

import numpy as np
import pytest

from engine.models.llama.runtime import LlamaRuntime
from tests.support.tiny import as_gguf, save_tiny

WINDOW = 1024
TOKENS = np.random.default_rng(0).integers(3, 259, WINDOW).tolist()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return as_gguf(save_tiny(folder, "llama"), folder / "model.gguf")


@pytest.fixture(scope="module")
def check(path):
    whole = LlamaRuntime(path, WINDOW, 1)

    def check(runtime, length):
        whole.keep(0)
        whole.read(TOKENS[:length])
        assert np.std(runtime.logits() - whole.logits()) < 0.005 * np.std(whole.logits())

    return check


@pytest.fixture
def small(path, check, monkeypatch):
    monkeypatch.setattr("engine.models.llama.context.FIRST_TOKENS", 256)
    return LlamaRuntime(path, WINDOW, 1)


def test_the_cache_grows_while_reading_and_while_writing(small, check):
    for start, end in ((0, 200), (200, 500)):
        small.read(TOKENS[start:end])
        check(small, end)
    for end in range(510, 540, 10):
        small.write(*TOKENS[end - 10 : end])
        check(small, end)
    assert small.keep(600) == 500


def test_a_saved_cache_is_restored_into_a_smaller_one(path, small, check):
    small.read(TOKENS[:700])
    restarted = LlamaRuntime(path, WINDOW, 1)
    assert restarted.restore(restarted.from_bytes(bytes(small.to_bytes(small.save()))), 700)
    restarted.read(TOKENS[700:705])
    check(restarted, 705)


def test_a_shorter_prompt_is_written_on_after_a_longer_one(small, check):
    for length in (300, 40, 400):
        small.keep(0)
        small.read(TOKENS[:length])
        small.write(TOKENS[length])
        check(small, length + 1)


@pytest.mark.parametrize("start", [600, WINDOW - 50])
def test_a_padded_batch_leaves_only_its_own_tokens_also_at_the_end_of_the_window(small, check, start):
    small.read(TOKENS[:start])
    assert small.read(TOKENS[start : start + 50])
    check(small, start + 50)
    assert small.keep(WINDOW) == start + 50


def writes_with_the_reading_context(runtime, check):
    runtime.keep(0)
    runtime.read(TOKENS[:300])
    runtime.write(TOKENS[300])
    check(runtime, 301)
    return runtime.keep(301) == 301


@pytest.mark.parametrize("why", ["a reply", "cancelled", "too long"])
def test_the_first_copy_writes_while_the_second_is_slow_to_load(path, check, monkeypatch, why):
    runtime, may_load, cancelled = LlamaRuntime(path, WINDOW, 1, two_copies=True), threading.Event(), threading.Event()
    load_copy = runtime._load_copy
    monkeypatch.setattr(runtime, "_load_copy", lambda: may_load.wait(60) and load_copy())
    monkeypatch.setattr("engine.models.llama.runtime._COPY_SECONDS", 0.1 if why == "too long" else 120)
    if why == "cancelled":
        cancelled.set()
    runtime.finish_loading(None if why == "a reply" else cancelled)
    assert writes_with_the_reading_context(runtime, check)
    may_load.set()
    runtime._copy.result()
    runtime.finish_loading()
    assert not writes_with_the_reading_context(runtime, check)


def test_without_memory_for_the_writing_context_to_grow_the_reading_one_writes(small, check, monkeypatch):
    monkeypatch.setattr(small._writer, "_new_handle", Mock(side_effect=MemoryError))
    assert writes_with_the_reading_context(small, check)
