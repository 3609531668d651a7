"""Which model serves whom, and when. On scripted models."""

import asyncio

import pytest
from pydantic import BaseModel

from config.shipped import answering_prompt
from engine.chat.agents import ModelChoice
from engine.context.subcontext import SubContext
from engine.models.request import ModelError, Part
from engine.work.priority_lock import Priority
from tests.support.scripted import ScriptedModel
from tests.support.world import CONFIG, LOCAL, eventually, hold_a_turn

SERVER = 'base_url = "http://127.0.0.1:9/v1"'
SPARE = '[models.spare]\nbackend = "llama.cpp"\nmodel = "-"\n'


class Pets(BaseModel):
    pets: list[str]


async def sub_context(world, priority=Priority.BACKGROUND):
    meter = world.app.inbox._engine.meter
    return SubContext(meter, ModelChoice("main"), await world.thread(), (Part("Extract."),), priority)


async def test_a_fallback_answers_without_the_lora_and_the_failed_model_rests(world):
    spare = world.models["spare"] = ScriptedModel()
    spare.fallback = lambda request: "From the spare."
    lora = '[loras.dry]\nmodel = "main"\nsource = "dry"\n'
    own = '[agents.ada]\nfallback = "spare"\nlora = "dry"\ntemperature = 0.1'
    await world.start(CONFIG.replace("[agents.ada]", own) + SPARE + lora)
    world.model.replies.append(["Half a ", ModelError("It is down.", outage=True)])
    assert await world.say("@Ada hi") + await world.say("@Ada hi") == ["Ada: From the spare."] * 2
    [tried] = world.model.requests
    assert (tried.lora.source, spare.requests[0].lora, spare.requests[0].sampling.temperature) == ("dry", None, 0.1)
    assert "It is down." in (await world.type("/status"))[0]
    world.pass_time(61)
    assert await world.say("@Ada hi") == ["Ada: Reply 2."]
    world.model.replies.append(ModelError("One."))
    spare.replies.append(ModelError("Two."))
    assert await world.say("@Ada hi") == ["Coterie: One. The fallback failed too. Two. Your message is kept."]


async def test_several_servers_share_the_load_within_their_limits_and_stand_in_for_each_other(world):
    await world.start(CONFIG.replace(SERVER, 'base_url = ["http://a/v1", "http://b/v1"]\nconcurrency = 1'))
    routes = world.app.pool.routes["main"]
    for route in routes:
        route.model = ScriptedModel()
    for _ in range(3):
        await world.say("@Ada hi")
    other, usual = sorted((route.model for route in routes), key=lambda model: len(model.requests))
    assert (len(other.requests), len(usual.requests)) == (0, 3), "a conversation stays where it is cached"

    usual.replies.append(ModelError("Too long."))
    assert "Too long." in (await world.say("@Ada hi"))[0]
    usual.replies.append(ModelError("Down.", outage=True))
    assert await world.say("@Ada hi") == ["Ada: Reply 1."]

    world.pass_time(61)
    release = asyncio.Event()
    other.fallback = usual.fallback = lambda request: [release, "Done."]
    for number, channel in enumerate(("hall", "tavern", "cellar"), start=1):
        await world.send("@Ada go", channel=channel)
        await eventually(lambda: sum(route.gate.count(Priority.REPLY) for route in routes) == number)  # noqa: B023
    await eventually(lambda: (len(other.requests), len(usual.requests)) == (2, 6))
    release.set()
    await eventually(lambda: world.platform.lines().count("Ada: Done.") == 3)


async def test_a_reply_interrupts_a_sub_context_which_goes_on_afterwards(world):
    world.model.replies += [['{"pets": [', asyncio.Event()], "Hello.", '{"pets": ["cat"]}']
    work = asyncio.create_task((await sub_context(world)).data((Part("I have a cat."),), Pets))
    await world.model.started.wait()
    assert await world.say("@Ada hi") == ["Ada: Hello."]
    assert await work == Pets(pets=["cat"])
    assert [(r.priority, bool(r.cache_key)) for r in world.model.requests] == [(10, False), (0, True), (10, False)]


@pytest.mark.parametrize(
    ("replies", "fault"),
    [
        (['<think>{"pets": []}</think>Notes {on pets}:\n```json\n{"pets": ["cat"]}\n```'], None),
        (['{"pets": "cat"}', '{"pets": ["cat"]}'], "pets: Input should be a valid array"),
        (['{"all": [{"pets": []}, {"pe', '{"pets": ["cat"]}'], "unfinished"),
    ],
)
async def test_data_is_validated_and_repaired_once(world, replies, fault):
    asking = await sub_context(world)
    world.model.replies += replies
    assert await asking.data((Part("I have a cat."),), Pets) == Pets(pets=["cat"])
    assert len(world.model.requests) == len(replies)
    assert not fault or fault in world.model.requests[-1].messages[-1].text
    with pytest.raises(ModelError, match="twice"):
        await asking.data((Part("And now?"),), Pets)
    assert len(world.model.requests) == len(replies) + 2


async def test_a_server_without_grammars_is_checked_against_them(world):
    world.model.replies += ["How about the name Borin?", "**Borin**."]
    assert await (await sub_context(world)).matching((Part("A name?"),), "name") == "Borin"


def text_of(request):
    return "\n".join(message.text for message in request.messages)


async def prefill(world):
    await world.app.prefiller.idle.wait()
    read, world.model.read = world.model.read, []
    return {request.messages[0].text.split()[2].rstrip(","): text_of(request) for request in read if request.cache_key}


async def test_all_but_the_message_and_its_recall_is_read_ahead_also_when_the_window_moves(world):
    await world.start(LOCAL)
    await world.say("@Basil hello")
    for number in range(6):
        ahead = await prefill(world)
        assert list(ahead) == ["Basil", "Ada", "Cleo"]
        await world.say(f"@Basil {' '.join(f'word{number}x{n}' for n in range(25))}")
        assert world.model.prompts[-1].startswith(ahead["Basil"].partition("## From your memory")[0])
    assert "hello" not in world.model.prompts[-1]


async def test_a_prompt_begins_the_same_on_the_next_day(world):
    await world.start(LOCAL)
    await world.say("/remember I am allergic to hazelnuts.")
    await world.say("@Basil hello")
    ahead = await prefill(world)
    await world.say("/remember I never drink coffee.")
    world.pass_time(86_400)
    await world.say("@Basil good morning")
    assert world.model.prompts[-1].startswith(ahead["Basil"].partition("## Time now")[0])
    assert "coffee" in world.model.prompts[-1]


async def test_the_profile_of_somebody_who_joins_in_follows_what_was_read_ahead(world):
    await world.start(LOCAL)
    await world.say("/remember I am allergic to hazelnuts.", "Ann")
    await world.say("@Basil hello")
    await world.say("@Basil hello again")
    await world.say("/remember I never drink coffee.")
    await world.app.prefiller.typing(world.place())
    ahead = (await prefill(world))["Basil"].partition("## Time now")[0]
    await world.say("@Basil good morning", "Ann")
    assert "## Also keep in mind" in ahead
    assert "hazelnuts" in world.model.prompts[-1].removeprefix(ahead).partition("## Time now")[0]
    assert world.model.prompts[-1].startswith(ahead)


async def test_threads_in_use_are_read_ahead_again_after_reflection(world):
    await world.start(LOCAL)
    await world.say("@Basil hello")
    await world.send("nobody calls an agent here", channel="cellar")
    await world.app.prefiller.refresh()
    await prefill(world)
    await world.app.prefiller.refresh()
    assert not await prefill(world)
    await world.say("/remember I never drink coffee.")
    await prefill(world)
    await world.app.prefiller.refresh()
    ahead = await prefill(world)
    assert "hello" in ahead["Basil"]
    assert "coffee" in ahead["Basil"]


async def test_the_examples_for_answering_from_memory_are_read_ahead_last(world):
    await world.start(LOCAL)
    await world.say("@Basil hello")
    await world.app.prefiller.idle.wait()
    assert world.model.read[-1].messages[0].text == answering_prompt()["task"]


@pytest.mark.parametrize(("config", "loads"), [(LOCAL, 1), (CONFIG, 0), (LOCAL + "[pool]\nread_ahead = false", 0)])
async def test_a_local_model_is_loaded_at_the_start_and_no_conversation_is_read(world, config, loads):
    await world.start(config)
    world.app.prefiller.hint_start()
    assert (await prefill(world), world.model.loads) == ({}, loads)


async def test_an_order_of_speakers_that_repeats_is_foreseen(world):
    await world.start(LOCAL)
    for name in ("Ada", "Cleo", "Basil", "Ada"):
        await prefill(world)
        await world.say(f"@{name} hello")
    assert list(await prefill(world)) == ["Cleo", "Ada", "Basil"]


async def test_typing_is_a_hint_but_not_where_people_talk_among_themselves(world):
    await world.start(LOCAL)
    await world.app.prefiller.typing(world.place())
    assert len(await prefill(world)) == 3
    await world.chatter(20)
    await prefill(world)
    await world.app.prefiller.typing(world.place())
    assert await prefill(world) == {}


@pytest.mark.parametrize("config", [CONFIG, LOCAL + "[pool]\nread_ahead = false"])
async def test_nothing_is_read_ahead_on_a_server_or_when_it_is_off(world, config):
    await world.start(config)
    await world.say("@Ada hello")
    assert await prefill(world) == {}


async def test_the_wait_for_a_burst_is_spent_reading_and_the_next_model_loads_during_a_turn(world):
    spare = world.models["spare"] = ScriptedModel()
    config = LOCAL.replace("burst_seconds = 0", "burst_seconds = 10") + SPARE + "[pool]\nread_ahead = false"
    await world.start(config.replace('[agents.basil]\nmodel = "main"', '[agents.basil]\nmodel = "spare"'))
    world.model.replies.append([release := asyncio.Event(), "Yes."])
    await world.send("@Ada @Basil where is the key?")
    [early] = await eventually(lambda: world.model.read)
    assert (text_of(early).endswith("where is the key?"), world.model.requests, spare.loads) == (True, [], 0)
    world.pass_time(10)
    await eventually(lambda: spare.loads)
    release.set()
    await world.settle()
    assert world.platform.lines() == ["Ada: Yes.", "Basil: Reply 1."]


async def test_status_shows_the_queue(world):
    release = await hold_a_turn(world)
    [status] = await world.type("/status")
    release.set()
    assert "main: on a server; 1 answering or waiting" in status
    assert "1 to answer" in status
