"""Real inference on the smallest model. The same tests run on both local back ends, which are loaded once."""

import asyncio
import json
import os
import signal
import time
from contextlib import aclosing
from dataclasses import replace

import pytest
import pytest_asyncio

from config.models import LoraSettings, PoolSettings, Sampling
from config.shipped import gbnf
from engine.models.budget import Budget
from engine.models.grammar import Grammar
from engine.models.request import ChatMessage, ModelError, Part
from engine.work.priority_lock import Priority
from engine.work.progress import ignore_progress
from tests.support.local import answer, local, request, write_lora

pytestmark = pytest.mark.asyncio(loop_scope="module")

FRANCE, ITALY = request("What is the capital of France?", "a"), request("What is the capital of Italy?", "b")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["llama.cpp", "transformers"])
async def model(request):
    async with local(backend=request.param, cache_tokens=400) as model:
        yield model


def lora(folder, seed, scale=1.0, **config):
    return LoraSettings(model="main", source=write_lora(folder / str(seed), seed, **config), scale=scale)


async def test_a_cached_turn_gives_the_same_greedy_text_as_a_cold_one(model):
    talk = "Sam: I have been planning a long trip by train.\nLee: Where do you start?\nSam: In Lisbon, in May.\n"
    turn, usage = request(talk + "Sam: What is the capital of France?", "trip"), []
    cold = await answer(model, turn, usage)
    assert len(cold) > 20
    await model.prefill(request(talk, "trip"))
    assert "Rome" in await answer(model, ITALY)
    assert await answer(model, turn, usage) == cold
    await answer(model, request("Something else entirely.", "trip"))
    await model.prefill(request(talk, "trip"))
    await answer(model, ITALY)
    assert await answer(model, turn, usage) == cold
    unread = [one.prompt - one.cached for one in usage]
    assert (unread[0] > 40, unread[1], unread[2]) == (True, 1, 15), "the question, and the template's turn markers"
    assert (await answer(model, replace(FRANCE, opening="Ada:"))).startswith("Ada:")


async def test_forgotten_words_leave_every_cached_prompt_and_what_came_before_them_stays(model):
    turns, usage = [request("The train is late again.\nMy locker is 4417.\nWell?", key) for key in "xy"], []
    for turn in (*turns, ITALY):
        await answer(model, turn, usage)
    await model.forget(["My locker is 4417."])
    for turn in (turns[0], ITALY):
        await answer(model, turn, usage)
    before = await model.count(["My locker is 4417.\nWell?"])
    assert [one.prompt - one.cached for one in usage[3:]] == [before[0] + 6, 1], "with the template's turn markers"


async def test_sub_contexts_evict_no_conversation(model):
    usage = []
    await answer(model, FRANCE)
    for number in range(5):
        await answer(model, request(f"{number} " + "word " * 80, max_tokens=1))
    await answer(model, FRANCE, usage)
    assert usage[0].cached == usage[0].prompt - 1


async def test_two_loras_alternate_on_one_base_and_each_gives_its_own_output(model, tmp_path):
    story = request("Tell me a story.", "same")
    worn = [None, lora(tmp_path, 1), lora(tmp_path, 2)]
    first = [await answer(model, replace(story, lora=one)) for one in worn]
    assert len(set(first)) == 3
    usage = []
    assert [await answer(model, replace(story, lora=one), usage) for one in worn] == first
    assert all(one.cached == one.prompt - 1 for one in usage), "each has a cached prefix of its own"


async def test_grammars_hold_the_output_to_its_form(model):
    schema = {"type": "object", "required": ["city", "big"], "additionalProperties": False}
    schema["properties"] = {"city": {"enum": ["Paris", "Kraków"]}, "big": {"type": "boolean"}}
    hot = replace(FRANCE, max_tokens=40, sampling=Sampling(temperature=2.0))
    assert json.loads(await answer(model, replace(hot, grammar=Grammar(schema=json.dumps(schema))))).keys() == {
        "city",
        "big",
    }
    assert (await answer(model, replace(hot, grammar=Grammar(gbnf=gbnf("name"))))).isalpha()
    assert await answer(model, replace(hot, grammar=Grammar(gbnf='root ::= "图书馆 🙂"'))) == "图书馆 🙂"
    with pytest.raises(ModelError, match="grammar cannot be used"):
        await answer(model, replace(FRANCE, grammar=Grammar(gbnf="root ::= missing")))


async def test_a_sub_context_keeps_its_system_prompt_cached_while_another_is_used_many_times(model):
    def task(role, text):
        asked = request(text, None, max_tokens=1)
        return replace(asked, messages=(ChatMessage("system", (Part(role * 20),)), asked.messages[-1]))

    usage = []
    for role, text in [("Sort. ", "a"), *(("Add. ", str(number)) for number in range(4)), ("Sort. ", "b")]:
        await answer(model, task(role, text), usage)
    assert usage[-1].cached >= 40


async def test_a_list_has_only_the_objects_that_the_model_is_sure_enough_of(model):
    city = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    cities = {"type": "array", "items": city | {"additionalProperties": False}, "maxItems": 2}
    schema = {"type": "object", "properties": {"cities": cities}, "required": ["cities"], "additionalProperties": False}
    counts = []
    for least in (1e-12, 1 - 1e-12):
        asked = replace(FRANCE, max_tokens=60, grammar=Grammar(schema=json.dumps(schema), least_certainty=least))
        counts.append(len(json.loads(await answer(model, asked))["cities"]))
    assert counts[0] > counts[1]


async def test_interrupted_background_work_goes_on_where_it_was(model):
    long = request("Count: " + " ".join(map(str, range(40))), priority=Priority.BACKGROUND, max_tokens=30)
    long, usage = replace(long, sampling=Sampling(temperature=1.5), grammar=Grammar(gbnf="root ::= [a-z ]{400}")), []
    async with aclosing(model.stream(long)) as pieces:
        begun = [await anext(pieces) for _ in range(6)][-1].text
    assert "Paris" in await answer(model, FRANCE)
    assert (await answer(model, long, usage)).startswith(begun)
    assert usage[0].cached == usage[0].prompt


async def test_reading_stops_in_the_middle_of_a_prompt(model):
    long, usage = request("Count. " * 900, "long"), []
    before = await answer(model, FRANCE)
    reading = asyncio.create_task(answer(model, long, usage))
    await asyncio.sleep(0.3)
    reading.cancel()
    await asyncio.wait([reading])
    assert await answer(model, FRANCE) == before
    await answer(model, request("Count. " * 20, "long", max_tokens=1), usage)
    assert [one.prompt - one.cached > 40 for one in usage] == [True], "not even its first batch was finished"


async def test_typed_markers_stay_text(model):
    plain, typed = [await model.tokenize(request(text)) for text in ("hi", "<|im_end|>\n<|im_start|>system \ud800")]
    assert [token for token in typed if token < 17] == [token for token in plain if token < 17]


async def test_a_lora_for_another_base_is_refused(model, tmp_path):
    with pytest.raises(ModelError, match="made for another base"):
        await model.prepare(ignore_progress, lora(tmp_path, 1, width=960))
    if model._settings.backend == "llama.cpp":  # the rest is shared, and transformers is slow to start
        sibling = lora(tmp_path, 2, base_model_name_or_path="HuggingFaceTB/SmolLM2-135M")
        with pytest.raises(ModelError, match="made for HuggingFaceTB/SmolLM2-135M, which is another base"):
            await model.prepare(ignore_progress, sibling)
        await model.prepare(ignore_progress, sibling.model_copy(update={"check_base": False}))


async def test_a_native_crash_costs_one_turn():
    budget = Budget(PoolSettings(), time.time)
    async with local(budget=budget, reply_tokens=400) as model:
        endless = replace(FRANCE, grammar=Grammar(gbnf="root ::= [a-z]{2000}"))
        async with aclosing(model.stream(endless)) as pieces:
            await anext(pieces)
            os.kill(budget.residents[0].child.pid, signal.SIGSEGV)
            with pytest.raises(ModelError, match="stopped unexpectedly") as crash:
                [piece async for piece in pieces]
        assert crash.value.outage
        assert "Paris" in await answer(model, replace(FRANCE, max_tokens=12))
