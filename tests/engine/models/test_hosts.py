"""A whole Coterie on hosts that reason, refuse fields, cut answers off or go down."""

import json

import pytest

from bot.cli.doctor import Doctor, models
from bot.cli.memory_requests import Reflect
from bot.requests import perform
from config.errors import CoterieError
from tests.support.model_server import capable, chunk, whole
from tests.support.world import CONFIG, eventually

SECRET = "Sam must never learn of the party."


@pytest.fixture
def served(world, model_server):
    async def start(answer, settings="", agent=""):
        model_server.answer = answer
        config = CONFIG.replace('"scripted"', '"served"').replace("http://127.0.0.1:9/v1", model_server.url)
        await world.start(config.replace("[agents.ada]", f"[agents.ada]\n{agent}") + settings)

    return start


def like_ollama(server, **shown):
    server.pages["/api/ps"] = {"models": [{"name": "served:latest", "context_length": 8192}]}
    server.pages["/api/show"] = shown


def answer_to(body):
    if "tools" in body:
        return '{"name": "roll_dice", "arguments": {"dice": "2d6"}}'
    if "response_format" not in body:
        return "Hello."
    fields = body["response_format"]["json_schema"]["schema"]["properties"]
    notes = {name: [] if field.get("type") == "array" else "" for name, field in fields.items()}
    return json.dumps(notes | ({"profile": [{"text": "Sam keeps bees in Porto."}]} if "profile" in fields else {}))


def thinker(where, needs=1500):
    """A model that reasons for that many tokens before any answer."""

    def answer(body):
        is_cut = body.get("max_tokens", body.get("max_completion_tokens")) < needs
        begun = {
            "field": [chunk(reasoning_content=SECRET)],
            "hidden": [],
            "inline": [chunk("<think>"), chunk(SECRET), *[chunk("</think>")] * (not is_cut)],
            "opened": [chunk(SECRET), *[chunk("\n</think>\n\n")] * (not is_cut)],
            "harmony": [chunk(f"<|channel|>analysis<|message|>{SECRET}")]
            + [chunk("<|end|><|start|>assistant<|channel|>final<|message|>")] * (not is_cut),
        }[where]
        return [*begun, chunk(finish="length")] if is_cut else [*begun, chunk(answer_to(body)), chunk(finish="stop")]

    return answer


async def reflected(world):
    await world.say("I keep bees in Porto, and have done for ten years.")
    world.pass_time(86400)
    [event async for event in perform(world.app, Reflect())]
    return [row[0] for row in await world.app.db.all("SELECT text FROM memories WHERE kind = 'fact'")]


async def doctor(world):
    return [f"{level} {text}" async for level, text in models(world.app)]


async def status(world):
    return (await world.say("/status", "Op"))[0]


@pytest.mark.parametrize("where", ["field", "hidden", "inline", "opened", "harmony"])
async def test_a_model_that_always_reasons_chats_calls_tools_and_reflects(world, served, model_server, where):
    await served(thinker(where), agent='tools = ["dice"]')
    assert await world.say("Ada, hi") == ["Ada: Hello."]
    await world.start()
    model_server.requests.clear()
    world.platform.drafts.clear()
    assert (await world.say("Ada, hi again"), len(model_server.requests)) == (["Ada: Hello."], 1), "it is remembered"
    assert not any("party" in draft for draft in world.platform.drafts)
    assert "rolled 2d6" in (await world.say("Ada, roll 2d6"))[0]
    assert await reflected(world) == ["Sam keeps bees in Porto."]
    assert "always reasons" in await status(world)
    assert [line.split()[0] for line in await doctor(world)] == ["ok", "ok", "ok", "note"]


async def test_reasoning_gets_more_room_up_to_a_limit_that_is_named(world, served, model_server):
    await served(thinker("field", needs=9000))
    assert await world.say("Ada, hi") == ["Ada: Hello."]
    await served(thinker("field", needs=90_000))
    assert "Raise models.main.reasoning_tokens" in (await world.say("Ada, hi"))[0]
    assert [body["max_tokens"] for body in model_server.requests] == [1024, 5120, 17_408, 17_408]
    assert [line.split()[0] for line in await doctor(world)] == ["FAULT", "FAULT", "FAULT", "note"]


async def test_a_cap_that_is_too_high_for_the_host_is_lowered(world, served):
    think = thinker("field")
    await served(lambda body: (400, "max_tokens is too large") if body["max_tokens"] > 4096 else think(body))
    assert await world.say("Ada, hi") == ["Ada: Hello."]


async def test_a_reply_that_is_cut_off_says_so(world, served):
    await served(lambda body: [chunk("Like this:\n```python\nprint(1"), chunk(finish="length")])
    assert await world.say("Ada, how?") == ["Ada: Like this:\n```python\nprint(1\n```\n(Cut off at the length limit.)"]
    assert "cut-off answers so far" in await status(world)


@pytest.mark.parametrize("events", [[chunk(finish="stop")], [chunk("Hel"), chunk(finish="length")]])
async def test_doctor_fails_on_an_empty_or_cut_off_answer(world, served, events):
    await served(lambda body: events)
    assert [line.split()[0] for line in await doctor(world)][:3] == ["FAULT"] * 3
    with pytest.raises(CoterieError, match="faults to mend"):
        await Doctor().run(world.app, lambda event: None)


@pytest.mark.parametrize("shown", [{"details": {"family": "gptoss"}}, {}])
async def test_gpt_oss_on_ollama_reflects(world, served, model_server, shown):
    def gpt_oss(body):
        is_forced = "response_format" in body and body["reasoning_effort"] == "none"
        return [chunk(finish="stop")] if is_forced else thinker("field", needs=50)(body)

    like_ollama(model_server, **shown)
    await served(gpt_oss)
    assert await reflected(world) == ["Sam keeps bees in Porto."]
    assert model_server.requests[-1]["reasoning_effort"] == "low"


async def test_json_in_the_reasoning_field_is_used_only_for_a_schema(world, served):
    await served(lambda body: [chunk(reasoning_content=answer_to(body).replace("Hello.", "{}")), chunk(finish="stop")])
    assert await reflected(world) == ["Sam keeps bees in Porto."]
    assert await world.say("Ada, hi") == ["Coterie: The model wrote only reasoning. Your message is kept."]


@pytest.mark.parametrize(
    ("field", "refusal"),
    [
        ("top_k", lambda body: "Unrecognized request argument supplied: top_k"),
        ("top_k", lambda body: 'Invalid JSON payload received. Unknown name "topK": Cannot find field.'),
        ("top_k", lambda body: "unknown field `top_k`, expected one of `model`, `temperature`, `top_p`"),
        ("top_k", lambda body: {"detail": [{"input": body, "loc": ["body", "top_k"], "msg": "Extra inputs"}]}),
        ("temperature", lambda body: {"error": {"message": "Only the default is supported.", "param": "temperature"}}),
        ("temperature", lambda body: "temperature: range: 0..1"),
        ("top_p", lambda body: "`temperature` and `top_p` cannot both be specified for this model."),
    ],
)
async def test_a_refused_field_is_dropped_once_and_the_rest_are_kept(
    world, served, model_server, caplog, field, refusal
):
    await served(
        lambda body: (400, refusal(body)) if field in body else capable(body),
        "top_k = 20\ntop_p = 0.9",
        "temperature = 1.5",
    )
    assert await world.say("Ada, hi") == ["Ada: Hello."]
    await world.start()
    assert await world.say("Ada, hi") == ["Ada: Hello."]
    assert len(model_server.requests) == 3
    assert {"top_k", "top_p", "temperature"} - model_server.requests[-1].keys() == {field}
    assert caplog.text.count(f"refuses {field}") == 1
    assert f"refuses {field}" in await status(world)
    assert f"refuses {field}" in (await doctor(world))[-1]


async def test_the_length_cap_goes_by_the_name_that_the_host_takes(world, served, model_server):
    refusal = (
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    )
    await served(lambda body: (400, refusal) if "max_tokens" in body else whole("Hello."))
    assert await world.say("Ada, hi") == ["Ada: Hello."]
    assert model_server.requests[-1]["max_completion_tokens"] == 1024


async def test_nothing_is_learned_from_a_refusal_that_dropping_does_not_cure(world, served, model_server):
    await served(lambda body: (400, "top_k and provider are not allowed"), "top_k = 20\nextra_body.provider.zdr = true")
    assert "refuses provider. Take it out of models.main.extra_body" in (await world.say("Ada, hi"))[0]
    assert all("provider" in body for body in model_server.requests)
    assert "refuses top_k" not in await status(world)


async def test_ollama_gets_the_models_own_temperature_and_what_it_ignores_is_named(world, served, model_server):
    like_ollama(model_server, parameters='stop "<|end|>"\ntemperature  0.6\ntop_k  20')
    await served(capable, "top_k = 20\nmin_p = 0.1", "repeat_penalty = 1.2")
    await world.say("Ada, hi")
    assert (model_server.requests[0]["temperature"], model_server.requests[0]["top_p"]) == (0.6, 0.9)
    assert "does not apply min_p, repeat_penalty from a request" in (await doctor(world))[-1]


async def test_koboldcpp_is_not_taken_for_ollama(world, served, model_server):
    like_ollama(model_server)
    model_server.owner, model_server.pages["/api/extra/true_max_context_length"] = "koboldcpp", {"value": 3000}
    await served(capable)
    findings = await doctor(world)
    assert ("window of 3,000" in findings[0], findings[-1]) == (True, "note main: KoboldCpp.")
    assert "reasoning_effort" not in model_server.requests[0]


async def test_one_flagged_prompt_is_not_a_bad_key_and_holds_up_nothing_else(world, served):
    flagged = {"error": {"code": 403, "message": "This model requires moderation. Your input was flagged."}}
    await served(lambda body: (403, flagged) if "dragon" in str(body["messages"]) else whole(answer_to(body)))
    assert "content filter" in (await world.say("Ada, how do I slay a dragon?", channel="tavern"))[0]
    assert "failed" not in await status(world)


async def test_a_mention_waits_out_a_short_outage_and_not_a_long_one(world, served, model_server):
    await served(lambda body: (503, "Loading model"))

    def later(check):
        return eventually(lambda: check() or world.pass_time(1))

    await world.send("Ada, hi")
    await later(lambda: "Ada will answer if it is back soon" in str(world.platform.lines()))
    model_server.answer = capable
    await later(lambda: world.platform.lines() == ["Ada: Hello."])

    model_server.answer, began = lambda body: (503, "Loading model"), world.clock()
    await world.send("Ada, again")

    async def has_given_up():
        # Time stands still during a try, or on a busy machine one would seem to outlast the outage.
        if await world.app.db.one("SELECT 1 FROM jobs WHERE kind = 'turn' AND due > ?", (world.clock(),)):
            world.pass_time(10)
        return world.platform.lines()[-1].endswith("Your message is kept.")

    await eventually(has_given_up)
    assert world.clock() - began > 180
    await world.settle()  # the notice about waiting is withdrawn after that one is posted
    assert len(world.platform.lines()) == 2

    world.pass_time(3600)
    await world.send("Ada, an hour later")
    await later(lambda: "Ada will answer if it is back soon" in world.platform.lines()[-1])


async def test_one_plain_answer_does_not_let_cut_off_reasoning_through(world, served):
    answers = [thinker("opened", 0), lambda body: whole("Plain."), *[thinker("opened", 10**6)] * 3]
    await served(lambda body: answers.pop(0)(body))
    assert [*await world.say("Ada, hi"), *await world.say("Ada, so?")] == ["Ada: Hello.", "Ada: Plain."]
    assert "cut off before it began" in (await world.say("Ada, and?"))[0]


async def test_a_first_answer_that_outruns_all_its_room_is_not_posted(world, served):
    await served(lambda body: [chunk("Hmm. " * body["max_tokens"]), chunk(finish="length")], "reasoning_tokens = 600")
    assert "cut off before it began" in (await world.say("Ada, hi"))[0]


async def test_a_long_prompt_lowers_the_cap_for_itself_alone(world, served, model_server):
    def answer(body):
        is_too_long = "saga" in str(body["messages"]) and body["max_tokens"] > 600
        return (400, "The maximum context length is 8192 tokens.") if is_too_long else thinker("field", 0)(body)

    await served(answer)
    for text, channel in (("hi", "hall"), ("a saga", "tavern"), ("hi", "hall")):
        assert await world.say(f"Ada, {text}", channel=channel) == ["Ada: Hello."]
    assert model_server.requests[-1]["max_tokens"] == 5120


async def test_a_refusal_that_names_nothing_is_tried_without_what_coterie_added(world, served):
    think = thinker("field", 0)
    await served(lambda body: (400, "Extra inputs are not permitted") if "reasoning_effort" in body else think(body))
    assert [*await world.say("Ada, hi"), *await world.say("Ada, again")] == ["Ada: Hello."] * 2


async def test_a_crash_that_names_a_field_does_not_drop_it(world, served, model_server):
    answers = [(500, "probability tensor contains inf with temperature")] * 2
    await served(lambda body: answers.pop() if answers else whole("Hello."), "temperature = 0.3")
    await world.say("Ada, hi")
    assert (await world.say("Ada, again"), model_server.requests[-1]["temperature"]) == (["Ada: Hello."], 0.3)


async def test_an_aborted_stream_is_not_taken_for_a_whole_one(world, served):
    await served(lambda body: [chunk("Half"), chunk(finish="abort")])
    assert "broke off" in (await world.say("Ada, hi"))[0]
