"""The llama.cpp runtime's caches begin small and grow, and its batches may be padded. Neither changes a result."""

import threading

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


def test_nobody_waits_for_the_second_copy_but_background_work_until_it_is_cancelled(path, check, monkeypatch):
    runtime, may_load, cancelled = LlamaRuntime(path, WINDOW, 1, two_copies=True), threading.Event(), threading.Event()
    new_writer = runtime._new_writer
    monkeypatch.setattr(runtime, "_new_writer", lambda model: may_load.wait(60) and new_writer(model))

    def keeps_what_it_writes():
        runtime.keep(0)
        runtime.read(TOKENS[:20])
        runtime.write(TOKENS[20])
        check(runtime, 21)
        return runtime.keep(21) == 21

    cancelled.set()
    runtime.finish_loading()
    runtime.finish_loading(cancelled)
    assert keeps_what_it_writes()
    may_load.set()
    runtime.finish_loading(threading.Event())
    assert not keeps_what_it_writes(), "so the second copy wrote it"
