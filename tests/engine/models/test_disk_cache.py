"""The prompt cache on disk, on tiny models. Each result is compared with a fresh read."""

import os
import threading
import time

import pytest

from engine.models import cache_files
from engine.models.local import disk_cache
from engine.models.local.disk_cache import DiskCache
from engine.models.local.prefix_cache import PrefixCache
from engine.models.local.runtime import Adapter
from tests.support.cached_prompts import ADA, BASIL, MORE, OTHER, RECALL, TALK

KINDS = ["llama.cpp gemma3_text", "llama.cpp lfm2", "llama.cpp mamba", "transformers gemma3_text"]
on_one = pytest.mark.parametrize("bench", KINDS[:1], indirect=True)
LONG = TALK + RECALL


@pytest.fixture
def restart(bench, tmp_path):
    def start(limit=10**8, model="tiny", cache_tokens=12_000):
        bench.runtime.keep(0)
        bench.disk = DiskCache(tmp_path / "cache", limit, bench.runtime, model)
        bench.prefixes = PrefixCache(bench.runtime, cache_tokens, 512, bench.disk)
        bench.sources = frozenset([1, 2])
        return bench

    return start


def stored(folder):
    return [header.tokens for header in cache_files.headers(folder / "cache").values()]


def after_a_turn(restart, **options):
    own = restart(**options)
    own.turn(ADA, LONG, 20, 60, 82)
    own.prefixes.store_all()
    return own


@pytest.mark.parametrize("bench", KINDS, indirect=True)
def test_a_prompt_goes_on_from_its_file_after_a_restart_and_the_reply_is_not_in_it(restart, tmp_path):
    after_a_turn(restart)
    [tokens] = stored(tmp_path)
    assert tokens == LONG[: len(tokens)]
    assert restart().turn(BASIL, TALK + MORE, 20, 60, 68) == len(MORE)


@on_one
def test_a_conversation_that_memory_has_no_room_for_comes_back_from_disk(restart):
    for cache_tokens in (0, 200):
        own = restart(cache_tokens=cache_tokens, model=cache_tokens)
        for slot, prompt in ((ADA, LONG), (BASIL, OTHER * 2), (BASIL._replace(key="cleo"), MORE * 6)):
            own.turn(slot, prompt)
        assert own.turn(ADA, LONG + MORE) == len(MORE)


def flip_a_bit(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


@on_one
@pytest.mark.parametrize("damage", [flip_a_bit, lambda data: data[:-500], lambda data: b"", lambda data: data[500:]])
def test_a_damaged_file_is_a_miss(restart, tmp_path, damage):
    after_a_turn(restart)
    [path] = (tmp_path / "cache").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    own = restart()
    assert own.turn(ADA, LONG) == len(LONG)
    own.prefixes.store_all()
    assert restart().turn(ADA, LONG) == 1


@on_one
def test_a_state_that_the_runtime_refuses_is_a_miss(restart, tmp_path):
    after_a_turn(restart)
    [(path, header)] = cache_files.headers(tmp_path / "cache").items()
    cache_files.write(path, header, {len(LONG): b"from another version"}, 10**8)
    assert restart().turn(ADA, LONG) == len(LONG)


@on_one
def test_a_file_from_another_model_or_adapter_is_a_miss(restart, tmp_path):
    after_a_turn(restart)
    assert restart(model="retrained").turn(ADA, LONG) == len(LONG)
    (lora := tmp_path / "lora.gguf").write_text("weights")
    own = restart()
    assert own.disk.load(None, LONG, 0)
    assert not own.disk.load(Adapter(str(lora), 1), LONG, 0)
    own.disk.store(ADA._replace(adapter=Adapter(str(lora), 1)), own.disk.load(None, LONG, 0))
    assert restart().disk.load(Adapter(str(lora), 1), LONG, 0)
    assert not restart().disk.load(Adapter(str(lora), 2), LONG, 0)
    lora.write_text("other weights")
    assert not restart().disk.load(Adapter(str(lora), 1), LONG, 0)


@on_one
def test_the_oldest_files_make_room_and_a_month_old_one_goes(restart, tmp_path):
    after_a_turn(restart)
    [first] = (tmp_path / "cache").iterdir()
    own = restart(limit=int(first.stat().st_size * 2.5))
    os.utime(first, (0, time.time() - 60))
    for key, prompt in (("b", LONG[::-1]), ("c", [9, *LONG])):
        own.turn(ADA._replace(key=key), prompt)
    own.prefixes.store_all()
    assert sorted(stored(tmp_path)) == sorted([LONG[::-1], [9, *LONG]])
    os.utime(next((tmp_path / "cache").iterdir()), (0, time.time() - 31 * 86_400))
    cache_files.trim(tmp_path / "cache", 10**8)
    assert len(stored(tmp_path)) == 1


@on_one
def test_a_file_is_not_rewritten_for_every_message(restart, tmp_path, monkeypatch):
    own = restart()
    for prompt in (LONG, LONG + OTHER * 2):
        known = own.prefixes.activate(ADA, prompt, sources=own.sources)
        own.prefixes.read(prompt[known:], 32, threading.Event())
        own.prefixes.store_active()
    assert stored(tmp_path) == [LONG]
    monkeypatch.setattr(disk_cache, "_REWRITE_SECONDS", 0)
    own.prefixes.store_active()
    assert stored(tmp_path) == [LONG + OTHER * 2]


@on_one
def test_what_forgetting_could_not_find_or_has_already_looked_for_is_not_written(restart, tmp_path):
    own = restart()
    own.disk.forget([2])
    own.turn(ADA, LONG)
    own.sources = frozenset([1])
    own.turn(ADA._replace(key="task", conversation=False), LONG[::-1])
    own.sources = frozenset()
    own.turn(BASIL, OTHER * 2)
    own.prefixes.store_all()
    assert stored(tmp_path) == []


@on_one
def test_a_folder_that_cannot_be_written_costs_only_time(restart, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    assert after_a_turn(restart).turn(ADA, LONG) == 1


@pytest.mark.parametrize("bench", ["transformers mamba"], indirect=True)
def test_a_recurrent_model_on_transformers_stays_in_memory(restart, tmp_path):
    assert after_a_turn(restart).turn(ADA, LONG, 20, 60, 82) == 3
    assert stored(tmp_path) == []
