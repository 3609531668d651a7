"""Cached prompts on models whose cache cannot simply be cut. Each result is compared with a fresh read."""

import threading
from dataclasses import replace

import pytest

from engine.models.llama.finder import Finder
from engine.models.local.footprint import cached_token_bytes
from engine.models.torch.finder import Finder as TorchFinder
from engine.work.progress import ignore_progress
from engine.work.worker import Call
from tests.support.cached_prompts import ADA, BASIL, MORE, OTHER, RECALL, TALK
from tests.support.local import answer, local

SLIDING = ["llama.cpp gemma3_text", "transformers gemma3_text"]
RECURRENT = [
    "llama.cpp lfm2",
    "llama.cpp mamba",
    *(f"transformers {one}" for one in ("qwen3_5_text", "mamba", "falcon_h1")),
]


@pytest.mark.parametrize("bench", SLIDING, indirect=True)
def test_a_sliding_window_cache_can_be_cut_anywhere_after_it_was_put_aside(bench):
    for prompt, new in ((TALK + RECALL, 85), (TALK + MORE, 10), (TALK[:20] + MORE, 10), (TALK[:20] + MORE, 1)):
        assert bench.turn(ADA, prompt) == new
        bench.turn(BASIL, OTHER)


@pytest.mark.parametrize("bench", RECURRENT, indirect=True)
def test_a_recurrent_model_goes_on_from_the_stable_part_of_its_last_prompt(bench):
    assert bench.turn(ADA, TALK + RECALL, 20, 60, 82) == 85
    assert bench.turn(ADA, TALK + RECALL, 20, 60, 82) == 3
    bench.turn(BASIL, OTHER)
    assert bench.turn(ADA, TALK + MORE + RECALL, 20, 70, 92) == 35
    assert bench.turn(ADA, TALK + MORE + OTHER, 20, 70, 97) == 30
    assert bench.turn(ADA, TALK[:30] + MORE, 20, 35, 37) == 20, "the transcript's window has moved"


@pytest.mark.parametrize("bench", SLIDING + RECURRENT, indirect=True)
@pytest.mark.parametrize("is_put_aside", [False, True])
def test_forgetting_keeps_what_came_before_and_nothing_after(bench, is_put_aside):
    bench.turn(ADA, TALK + RECALL, 20, 60, 82)
    if is_put_aside:
        bench.turn(BASIL, OTHER)
    bench.prefixes.cut(lambda tokens: min(len(tokens), 40))
    assert bench.turn(ADA, TALK + RECALL) == (65 if bench.runtime.is_recurrent else 45)


class CancelledAfter(threading.Event):
    def __init__(self, looks):
        super().__init__()
        self._looks = looks

    def is_set(self):
        self._looks -= 1
        return self._looks < 0


@pytest.mark.parametrize("bench", RECURRENT, indirect=True)
def test_a_read_that_is_cancelled_halfway_through_the_layers_loses_only_that_step(bench):
    bench.prefixes.activate(ADA, TALK + RECALL)
    assert bench.prefixes.read(TALK, 32, threading.Event())
    is_llama = bench.settings["backend"] == "llama.cpp"  # which looks at every node of its graph
    assert not bench.prefixes.read(RECALL, 32, CancelledAfter(60 if is_llama else 4))
    assert bench.turn(ADA, TALK + RECALL) == 25


@pytest.mark.parametrize(
    ("bench", "token_bytes", "state_bytes"),
    [
        ("llama.cpp lfm2", 2 * 2 * 32 * 2, 4 * 2 * 64 * 4),
        ("llama.cpp mamba", 0, 6 * 128 * (3 + 16) * 4),
        ("transformers mamba", 0, 6 * 128 * (4 + 16) * 4),
        ("transformers qwen3_5_text", 2 * 32 * 4, 5 * (96 * 4 + 2 * 16 * 16) * 4),
    ],
    indirect=["bench"],
)
def test_the_memory_plan_counts_attention_layers_by_the_token_and_recurrent_ones_by_the_copy(
    bench, token_bytes, state_bytes
):
    finder = Finder if bench.settings["backend"] == "llama.cpp" else TorchFinder
    [plan] = finder(bench.settings, ".").plan(Call(ignore_progress))
    assert plan["token_bytes"] == token_bytes
    assert state_bytes <= plan["state_bytes"] <= state_bytes + 11_000, "llama.cpp rounds to 0.01 MiB"
    assert 512 * cached_token_bytes(plan) >= 512 * token_bytes + state_bytes


@pytest.mark.parametrize("bench", ["llama.cpp mamba", "llama.cpp lfm2"], indirect=True)
async def test_a_second_turn_on_a_recurrent_model_reads_only_what_follows_the_first_ones_transcript(bench, world):
    await world.chatter(6)
    for line in ("Ada, what is the weather like?", "Ada, and tomorrow?"):
        await world.say(line)
        world.pass_time(120)
    first, second = (replace(one, max_tokens=3, opening="") for one in world.model.requests)
    usage = []
    async with local(bench.settings["model"], threads=1) as model:
        await model.prefill(first)
        for turn in (first, second, second):
            await answer(model, turn, usage)
        tokens = await model.tokenize(first)
    spelled = "".join(chr(token - 3) if 3 <= token < 259 else " " for token in tokens)  # a character for each token
    assert usage[1].cached == spelled.index("number 5 says drizzle") + len("number 5 says drizzle") - 2
    assert [one.prompt - one.cached for one in (usage[0], usage[2])] == [13, 15], "the template's turn markers"
