"""A reply with no reasoning, tool call or foreign turn arrives whole on every gateway, however it is streamed."""

import asyncio
import random
from itertools import pairwise

import openai
import pytest

from benchmarks.synapse import free_port
from bot.api.service import serve_api
from engine.chat.cleaning import clean
from engine.models.output.parser import parse_output
from engine.work.tasks import running
from tests.support.model_server import chunk
from tests.support.world import CONFIG

NAMES = ["Sam", "Basil", "Ada", "User"]
WORDS = ["tent", "37", "гараж", "帐篷", "שלום", "🙂", "a<b", "x[0]", "{y}", "<div>", "**bold**", "(so)", "3:2"]
WORDS += ["user", "analysis", "thought", "NO_REPLY", "Sam", "Basil"]
MARKERS = ["<think>", "</think>", "<|channel|>", "<|im_end|>", "<|end|>", "<channel|>", "<seed:think>", "[THINK]"]
MARKERS += ["[INST]", "<tool_call>", "[TOOL_CALLS]"]


def sentence(chance):
    middle = chance.choices([*WORDS, *MARKERS, *(f"`{marker}`" for marker in MARKERS)], k=chance.randint(1, 7))
    return " ".join([chance.choice(["The", "Basil", "Sam", "Note:", "Das"]), *middle, "here"]) + chance.choice(".!?")


def named_list(chance):
    label, gap = chance.choice(["{}: ", "**{}:** ", "- {}: ", "{}："]), chance.choice(["\n", "\n\n"])
    names = chance.sample(NAMES, chance.randint(2, 4))
    items = [label.format(name) + chance.choice(["the tent", "3 points", "палатка", "炉子"]) for name in names]
    return chance.choice(["Here is who brings what.", "The list:", "## Packing"]) + gap + gap.join(items)


def code(chance):
    lines = ["<think>hm</think>Hi", "Sam: I agree", "Hi<|im_end|>", '<tool_call>{"name": "x"}</tool_call>', "  x = 1"]
    return "\n".join(["```", *chance.sample(lines, chance.randint(1, 4)), "```"])


def replies(seed, count):
    """Each with the pieces that it is streamed in."""
    chance = random.Random(seed)
    for _ in range(count):
        blocks = chance.choices([sentence, sentence, named_list, code], k=chance.randint(1, 4))
        opening = chance.choice(["", "", "", '{"size": 2}\n\n', "<think> is a tag.\n\n"])
        text = opening + "\n\n".join(block(chance) for block in blocks)
        cuts = sorted(chance.sample(range(1, len(text)), chance.choice([0, 2, len(text) // 4, len(text) - 1])))
        yield text, [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def stream(server, pieces):
    server.answer = lambda body: [*map(chunk, pieces), chunk(finish="stop")]


def test_no_draft_shows_what_the_reply_will_not_have():
    for text, pieces in replies(0, 400):
        raw = ""
        for piece in pieces:
            output = parse_output(raw := raw + piece, "unfinished", may_be_opened=True)
            draft = clean(output.text, "Ada", ["Sam", "Basil"], final=False)
            assert (text.startswith(draft.text), output.has_ended, draft.ended) == (True, False, False), raw
        whole = clean(parse_output(text, "complete", may_be_opened=True).text, "Ada", ["Sam", "Basil"])
        assert (whole.text, whole.dropped, whole.doubt) == (text, (), None)


@pytest.fixture
def config(model_server):
    return CONFIG.replace('"scripted"', '"served"').replace("http://127.0.0.1:9/v1", model_server.url)


async def test_in_the_terminal(world, model_server, config):
    await world.start(config)
    for text, pieces in replies(1, 12):
        stream(model_server, pieces)
        assert (await world.type("Ada, go on"))[0] == f"Ada: {text}"


async def test_through_the_api(world, model_server, config):
    key, port, ready = "sam-key-0123456789", free_port(), asyncio.Event()
    await world.start(f'{config}[api]\nport = {port}\n[api.keys.Sam]\nkey = "{key}"\n')

    async def prepare():
        ready.set()

    client = openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=key, max_retries=0)
    async with running(serve_api(world.app, world.app.settings.api, prepare)), client:
        await ready.wait()
        for number, (text, pieces) in enumerate(replies(2, 12)):
            stream(model_server, pieces)
            messages = [{"role": "user", "content": f"Question {number}"}]
            events = await client.chat.completions.create(model="ada", messages=messages, stream=True)
            assert "".join([event.choices[0].delta.content or "" async for event in events]) == text


@pytest.mark.parametrize("platform", ["discord_stage", "matrix_stage"])
def test_on_a_chat_platform(request, model_server, platform):
    stage = request.getfixturevalue(platform)
    stage.configure(model_server.config("[limits]\nrequests_per_minute = 0"))
    stage.bot.start()
    channel, expected = stage.dm("Sam"), []
    for text, pieces in replies(3, 6):
        stream(model_server, pieces)
        stage.tell("Sam", channel, "Ada, go on")
        expected.append(f"Ada: {text}")
    # A code block has to begin a line, so it is moved below the name.
    assert [line.replace("Ada: \n", "Ada: ") for line in stage.texts(channel) if line.startswith("Ada: ")] == expected
