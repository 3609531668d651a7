"""The API, with the real openai client."""

import asyncio
import base64
import json

import httpx2
import openai
import pytest

from benchmarks.synapse import free_port
from bot.api.exchange import _safe_to_send
from bot.api.service import serve_api
from engine.models.request import ModelError
from engine.work.tasks import running
from tests.support.scripted import CUT_OFF
from tests.support.world import eventually

KEYS = {"sam": "sam-key-0123456789", "lee": "lee-key-0123456789"}


@pytest.fixture
async def api(world, caller):
    keys = "".join(f'[api.keys.{name}]\nkey = "{key}"\n' for name, key in KEYS.items())
    await caller.start("dice", "reminders", more=f"[api]\nport = {(port := free_port())}\n{keys}")
    ready = asyncio.Event()

    async def prepare():
        ready.set()

    async with running(serve_api(world.app, world.app.settings.api, prepare)):
        await ready.wait()
        async with openai.AsyncOpenAI(
            base_url=f"http://127.0.0.1:{port}/v1", api_key=KEYS["sam"], max_retries=0
        ) as client:
            yield client


def talk(*texts):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


async def ask(api, *texts, model="ada", **more):
    return (await api.chat.completions.create(model=model, messages=talk(*texts), **more)).choices[0].message.content


async def test_each_agent_is_a_model_that_alone_answers(world, api):
    assert [model.id async for model in api.models.list()] == [
        name + suffix for suffix in ("", ":no-memory") for name in ("ada", "basil", "cleo")
    ]
    assert (await api.models.retrieve("Basil")).id == "basil"
    world.model.replies.append("Cleo, what do you say?")
    messages = [{"role": "system", "content": "It is winter."}, *talk("@Ada hello")]
    answer = await api.chat.completions.create(model="basil", messages=messages, temperature=1)
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == ("Cleo, what do you say?", "stop")
    [prompt] = world.model.prompts
    assert prompt.startswith("You are Basil")
    assert "It is winter." in prompt


async def test_a_stream_has_the_words_as_they_come(world, api):
    world.model.replies.append(["<think>hm</think>One two ", release := asyncio.Event(), "three."])
    chunks = []
    async for chunk in await api.chat.completions.create(
        model="ada", messages=talk("count"), stream=True, stream_options={"include_usage": True}
    ):
        chunks.append(chunk)
        if chunk.choices and chunk.choices[0].delta.content:
            release.set()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == "One two three."
    assert chunks[-2].choices[0].finish_reason == "stop"
    assert chunks[-1].usage.total_tokens > 0


async def test_history_is_stored_once_and_each_conversation_goes_on_by_itself(world, api):
    world.model.replies += ["Noted.", "Lovely.", "Rex.", "Rex, again.", "Fine."]
    await ask(api, "Hi", "Hello!", "My ferret is Rex")
    await ask(api, "I like soup")
    for expected in ("Rex.", "Rex, again."):  # regenerated
        assert await ask(api, "Hi", "Hello!", "My ferret is Rex", "Noted.", "Its name?") == expected
    assert "soup" not in world.model.prompts[-1]
    await ask(api, "Its name?", "Rex, again.", "Thanks")  # its client has dropped the beginning
    assert "Hello!" in world.model.prompts[-1]
    assert await world.stored() == [
        "Hi", "Hello!", "My ferret is Rex", "Noted.", "I like soup", "Lovely.",
        "Its name?", "Rex, again.", "Thanks", "Fine."
    ]  # fmt: skip


async def test_a_branch_is_shown_its_own_past_alone_and_forgetting_takes_the_copies(world, api):
    world.model.replies += ["Oh dear.", "Noted."]
    await ask(api, "My pin is quokka", "Good.", "I am allergic to nuts")
    await ask(api, "My pin is quokka", "Good.", "I am allergic to fish")
    turns = [message.text for message in world.model.requests[-1].messages]
    assert "Good." in turns
    assert "Oh dear." not in turns
    assert "Forgot" in await ask(api, "/forget quokka", await ask(api, "/forget quokka"), "yes")
    await ask(api, "My pin is quokka", "Good.", "I am allergic to cats")
    assert "quokka" not in str(await world.stored())


async def test_a_regeneration_that_fails_loses_nothing(world, api):
    world.model.replies += ["Paris.", "Soup.", ModelError("Down.")]
    await ask(api, "Name a city")
    await ask(api, "Name a dish")
    with pytest.raises(openai.InternalServerError):
        await ask(api, "Name a city")
    assert (await world.stored()).count("Name a city") == 1
    await ask(api, "Name a city", "Paris.", "Why that?")
    assert "Paris." in [message.text for message in world.model.requests[-1].messages]


@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ("Well (briefly) the page is f(x) and mor", "Well (briefly) the page is f(x) and "),
        ("It is so (see the", "It is so "),
        ("It is so (see p. 4) and more", "It is so "),
        ("See [the site](https://a.example) and more", "See "),
        ("It is. Source: a book of", "It is. "),
    ],
)
def test_a_stream_holds_back_only_what_may_be_taken_out(draft, sent):
    assert _safe_to_send(draft) == sent


async def test_a_key_is_a_person_with_a_memory_of_their_own(world, api):
    await ask(api, "My locker code is quokka")
    await world.indexed()
    for client, knows in ((api, True), (api.with_options(api_key=KEYS["lee"]), False)):
        await ask(client, "What is my locker code?")
        assert ("quokka" in world.model.prompts[-1]) == knows
    question = await ask(api, "/forget quokka")
    assert "Forgot" in await ask(api, "/forget quokka", question, "yes")
    await ask(api, "My locker code is quokka", "Done.", "And now?")
    assert "quokka" not in str(await world.stored())


async def test_tools_files_and_reminders_are_behind_it(world, caller, api):
    caller.calls = [("roll_dice", {"dice": "2d1"})]
    assert await ask(api, "roll 2d1") == "Ada rolled 2d1: [1, 1] = 2\n\nDone."
    file = {"filename": "a.txt", "file_data": "data:text/plain;base64," + base64.b64encode(b"Sauna at nine.").decode()}
    assert "Source: a.txt" in await ask(
        api, [{"type": "text", "text": "what is this?"}, {"type": "file", "file": file}]
    )
    await ask(api, "/remind in 5 minutes tea")
    world.pass_time(301)
    assert "a reminder: tea" in await ask(api, "hello")


async def test_errors_are_openais(world, api):
    with pytest.raises(openai.AuthenticationError):
        await ask(api.with_options(api_key="wrong"), "hi")
    with pytest.raises(openai.NotFoundError, match="Did you mean ada"):
        await ask(api, "hi", model="adda")
    for texts, more in (([""], {}), (["x" * 40_000], {}), (["hi"], {"n": 2}), ([[{"type": "image_url"}]], {})):
        with pytest.raises(openai.BadRequestError):
            await ask(api, *texts, **more)
    assert not await world.stored()
    for stream in (False, True):
        world.model.replies.append(ModelError("The model is down.", outage=True))
        with pytest.raises(openai.InternalServerError, match="The model is down"):
            await api.chat.completions.create(model="ada", messages=talk("hi"), stream=stream)
    assert await world.stored() == ["hi"]


async def test_hanging_up_stops_the_agent(world, api):
    world.model.replies.append(["Some words ", asyncio.Event()])
    async with await api.chat.completions.create(model="ada", messages=talk("go"), stream=True) as stream:
        await anext(stream)

    async def is_stopped():
        return ("turn", False) not in await world.app.jobs.tally()

    await eventually(is_stopped)
    assert await ask(api, "again") == "Done."


async def test_health_and_metrics_hold_no_text(world, api):
    await ask(api, "quokka")
    async with httpx2.AsyncClient(base_url=str(api.base_url).removesuffix("v1/"), trust_env=False) as http:
        assert (await http.get("/health")).json() == {"status": "ok", "faults": []}
        text = (await http.get("/metrics")).text
        world.app.pool.routes["main"][0].failure = world.clock(), "down"
        assert json.loads((failing := await http.get("/health")).text)["faults"] == ["models.main is failing"]
    assert failing.status_code == 503
    for line in ('coterie_reply_seconds_count{model="main"} 1', 'kind="cached"', "coterie_jobs{", 'step="reflect"} 2'):
        assert line in text
    assert "quokka" not in text


async def test_a_reply_that_was_cut_off_ends_for_its_length(world, api):
    world.model.replies.append(["Once upon a", CUT_OFF])
    [choice] = (await api.chat.completions.create(model="ada", messages=talk("A story, please"))).choices
    assert (choice.message.content, choice.finish_reason) == ("Once upon a\n(Cut off at the length limit.)", "length")


@pytest.mark.parametrize("nudge", [[], [{"role": "system", "content": "[Continue your last message.]"}]])
@pytest.mark.parametrize("stream", [False, True])
async def test_a_reply_that_met_the_clients_limit_is_continued(world, api, nudge, stream):
    world.model.replies += [["It was late. Once upon a", CUT_OFF], "Once upon a time, it snowed."]
    first = (await api.chat.completions.create(model="ada", messages=talk("A story"), max_tokens=7)).choices[0]
    assert (first.message.content, first.finish_reason) == ("It was late. Once upon a", "length")
    messages = [*talk("A story", first.message.content), *nudge]
    rest = await api.chat.completions.create(model="ada", messages=messages, stream=stream)
    rest = (
        "".join([one.choices[0].delta.content or "" async for one in rest])
        if stream
        else rest.choices[0].message.content
    )
    assert rest == " time, it snowed."
    assert [(one.max_tokens, one.opening) for one in world.model.requests] == [(7, ""), (1024, "Once upon a")]
    await ask(api, "A story", first.message.content + rest, "Thanks")
    assert [world.model.prompts[-1].count(text) for text in ("It was late.", "it snowed.", "[Continue")] == [1, 1, 0]
    assert await world.app.db.value("SELECT count(*) FROM messages") == 5


async def test_a_continuation_that_is_asked_for_again_replaces_the_first(world, api):
    world.model.replies += ["First go.", "Second go."]
    for _ in range(2):
        await ask(api, "A story", "It was late.")
    assert await world.app.db.column("SELECT text FROM messages") == ["A story", "It was late.", " Second go."]


async def test_sampling_and_stops_are_honoured_within_the_operators_limits(world, api):
    world.model.replies += ["One two END three", "END"]
    more = {"extra_body": {"top_k": 0, "repetition_penalty": 1.1}, "max_completion_tokens": 10**6}
    chunks = await api.chat.completions.create(
        model="ada", messages=talk("Count"), temperature=5, stop=[" END"], stream=True, **more
    )
    assert "".join([one.choices[0].delta.content or "" async for one in chunks]) == "One two"
    request = world.model.requests[-1]
    assert (request.sampling.chosen(), request.max_tokens) == ({"temperature": 2, "repeat_penalty": 1.1}, 1024)
    assert await ask(api, "Again", stop="END") == ""
    assert world.model.requests[-1].sampling.chosen() == {}
    with pytest.raises(openai.BadRequestError, match="temperature"):
        await ask(api, "Hot", temperature="warm")
    assert "Hot" not in str(await world.stored())


async def test_a_clients_own_prompts_and_the_second_name_store_nothing(world, api):
    task = "### Task:\nGive a title.\n<chat_history>\nUSER: quokkas\n</chat_history>"
    world.model.replies += ['{"title": "Quokkas"}', ["Quokkas are", CUT_OFF], "Quokkas are small."]
    assert await ask(api, task) == '{"title": "Quokkas"}'
    answer = await api.chat.completions.create(model="ada:no-memory", messages=talk("On quokkas"), max_tokens=2)
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == ("Quokkas are", "length")
    assert await ask(api, "On quokkas", "Quokkas are", model="ada:no-memory") == " small."
    assert ["You are Ada" in prompt for prompt in world.model.prompts] == [False, True, True]
    assert not world.traces("uokka")
