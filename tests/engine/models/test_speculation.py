"""Speculation changes how long the output takes, and never what it is."""

import json
import threading
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from config.models import PoolSettings
from engine.models.budget import Budget
from engine.models.grammar import Grammar
from engine.models.local import decoding
from engine.models.local.drafters import ngram_guesses
from engine.models.local.generation import Generation, Layout, Limits
from engine.models.local.prefix_cache import PrefixCache
from engine.models.local.sampling import Sampler
from engine.models.local.sequences import Slot
from engine.models.local.speculation import Guess, Speculator
from engine.models.local.template import CHATML, ChatTemplate
from engine.models.local.vocabulary import Vocabulary
from engine.models.request import ModelError
from engine.work.progress import ignore_progress
from tests.support.command_line import SMALL_MODEL
from tests.support.local import answer, local, request
from tests.support.tiny import as_gguf, save_tiny

LETTERS = 26


class Letters(Vocabulary):
    size, for_grammars = LETTERS, None

    def _tokenize(self, text):
        return []

    def piece(self, token):
        return bytes([97 + token])

    def ends_turn(self, token):
        return False


class Chain:
    """A runtime whose logits depend on its last two tokens, and whose batches take the time that `cost` says."""

    is_recurrent = False
    vocabulary = Letters({}, None)

    def __init__(self, sharpness, cost):
        self._table = np.random.default_rng(0).normal(0, sharpness, (LETTERS, LETTERS, LETTERS)).astype(np.float32)
        self.cost, self.tokens, self.batches, self.seconds = cost, [], [], 0.0

    def read(self, tokens, cancelled=None):
        self.tokens += tokens
        self._outputs = 1
        return True

    def write(self, *tokens, guesses=0):
        self.tokens += tokens
        self._outputs = 1 + guesses
        self.batches.append(len(tokens))
        self.seconds += self.cost(len(tokens))

    def unwrite(self, count):
        del self.tokens[-count:]

    def logits(self, back=0):
        assert back < self._outputs
        return self._table[self.tokens[-2 - back], self.tokens[-1 - back]].copy()

    def keep(self, length):
        del self.tokens[length:]
        return len(self.tokens)

    def perf_counter(self):
        return self.seconds


@pytest.fixture
def write(monkeypatch):
    def written(runtime, drafters, count=800, window=10_000):
        monkeypatch.setattr(decoding, "time", runtime)
        cache, rng, tokens = PrefixCache(runtime, 0, window), np.random.default_rng(1), []
        cache.activate(Slot("a", None, conversation=True), [1, 2])
        cache.read([1, 2], 8, threading.Event())
        layout = Layout(runtime.vocabulary, ChatTemplate(CHATML, "", ""))
        generation = Generation(layout, layout.start("", "", may_reason=False), Limits(count, count, 0), None)
        if speculator := drafters and Speculator(drafters, runtime.perf_counter):
            speculator.begin("task")
        sampler = Sampler(temperature=1)
        for new in decoding.decode(cache, generation, lambda row: sampler.choose(row, tokens, rng), speculator, window):
            tokens.extend(new)
            assert len(runtime.tokens) <= window
        assert runtime.tokens == cache.tokens == [1, 2, *tokens][: len(cache.tokens)], "no guess is left behind"
        return tokens

    return written


def cheap_batches(size):
    return 1 + 0.1 * (size - 1)


@pytest.mark.parametrize("sharpness", [2, 5, 30])
def test_the_same_random_numbers_give_the_same_tokens_with_guesses_as_without(write, sharpness):
    plain, quick = Chain(sharpness, cheap_batches), Chain(sharpness, cheap_batches)
    assert write(quick, [ngram_guesses], 600, 602) == write(plain, None, 600, 602)
    assert set(plain.batches) == {1}
    assert max(quick.batches) > 1


def test_text_that_repeats_itself_takes_a_fraction_of_the_time(write):
    write(runtime := Chain(30, cheap_batches), [ngram_guesses])
    assert runtime.seconds < 0.5 * 800


@pytest.mark.parametrize(("sharpness", "cost"), [(0.1, cheap_batches), (30, lambda size: 1.2 * size - 0.2)])
def test_it_stops_where_guesses_are_wrong_or_a_batch_is_no_quicker(write, sharpness, cost):
    write(runtime := Chain(sharpness, cost), [ngram_guesses])
    assert runtime.seconds < 1.1 * 800


@pytest.mark.parametrize("slow_steps", [1, 6])
def test_a_slow_start_does_not_make_batches_seem_quicker_than_one_token(write, slow_steps):
    runtime = Chain(0.1, lambda size: 10 if len(runtime.batches) <= slow_steps else 0.4 + 0.6 * size)
    write(runtime, [ngram_guesses])
    assert runtime.seconds < 1.1 * 800 + 10 * slow_steps


def test_it_finds_the_batch_sizes_that_this_processor_is_quick_at(write):
    write(runtime := Chain(8, lambda size: 1.5 * (size // 4) + size % 4), [ngram_guesses])
    sizes = Counter(runtime.batches)
    assert sum(count for size, count in sizes.items() if size > 1 and size % 4) < 0.2 * sizes[4]


def test_a_drafter_that_is_right_but_slower_than_the_model_is_rested(write):
    expected, runtime = write(Chain(5, cheap_batches), None), Chain(5, cheap_batches)

    def slow(sequence):
        for token in expected[len(sequence) - 2 :]:
            runtime.seconds += 1.5
            yield Guess(token, "sure", 0.9)

    assert write(runtime, [slow]) == expected
    assert runtime.seconds < 1.2 * 800, "it would be 1.6"


@pytest.mark.parametrize(
    ("sequence", "guessed"),
    [
        ([1, 2, 3, 4, 9, 3, 5, 2, 3], [4, 9, 3]),  # the longest match
        ([1, 7, 0, 1, 7, 4, 1, 8, 5, 1], [7, 4, 1]),  # the commonest, and then the latest
        ([1, 2, 3], []),
        ([1], []),
    ],
)
def test_ngram_guesses(sequence, guessed):
    assert [guess.token for guess in islice(ngram_guesses(sequence), 3)] == guessed


COUNTING = "Go on with this list: " + "red, green, blue, " * 6
SHAPE = {"type": "object", "properties": {"colours": {"type": "array", "items": {"enum": ["red", "green", "blue"]}}}}
SHAPE["properties"]["colours"] |= {"minItems": 6, "maxItems": 6}
SHAPE |= {"required": ["colours"], "additionalProperties": False}


@pytest.mark.parametrize(
    "settings", [{}, {"backend": "transformers"}, {"draft_model": SMALL_MODEL}], ids=["llama.cpp", "torch", "draft"]
)
async def test_a_real_model_writes_the_same_with_speculation(settings):
    asked = request(COUNTING, "a", opening="red, green,"), request(COUNTING, grammar=Grammar(schema=json.dumps(SHAPE)))
    texts = []
    for speculate in (False, True):
        async with local(reply_tokens=30, repeat_penalty=1, speculate=speculate, **settings) as model:
            texts.append([await answer(model, one) for one in asked])
    assert texts[0] == texts[1]
    assert "blue, red, green" in texts[0][0]
    assert len(json.loads(texts[0][1])["colours"]) == 6


async def test_a_draft_model_with_another_tokenizer_is_refused(tmp_path):
    tiny = as_gguf(save_tiny(tmp_path, "gemma3_text"), tmp_path / "tiny.gguf")
    async with local(draft_model=str(tiny)) as model:
        with pytest.raises(ModelError, match="draft_model has another tokenizer"):
            await answer(model, request("Hi"))


async def test_a_draft_model_that_does_not_fit_is_left_out(caplog):
    async with local(budget=Budget(PoolSettings(memory_gb=0.7), lambda: 0), draft_model=SMALL_MODEL) as model:
        await model.prepare(ignore_progress)
    assert "draft_model does not fit" in caplog.text
