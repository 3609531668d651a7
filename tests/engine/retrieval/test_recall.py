"""What a turn recalls, with the real embedder. The clock starts on Wednesday 4 March."""

import time
from contextlib import aclosing

import pytest
import pytest_asyncio

from config.models import EmbedderSettings
from engine.models.embedder import ConfiguredEmbedder
from tests.support.world import CONFIG, World

pytestmark = pytest.mark.asyncio(loop_scope="module")

HOUR, DAY = 3600, 86400
TALK = [
    (0, "Sam", "My cat is called Mog."),
    (HOUR, "Lee", "My cat is called Biscuit."),
    (HOUR, "Dana", "I am allergic to peanuts."),
    (HOUR, "Lee", "I am allergic to pollen."),
    (HOUR, "Lee", "Dana's birthday is in Smarch."),
    (HOUR, "Cat", "The gutters need clearing before winter."),
    (HOUR, "Dana", "so about the wifi password"),
    (5, "Dana", "hang on"),
    (5, "Dana", "found it"),
    (5, "Dana", "zebra-9921"),
    (HOUR, "Lee", "Where should we hold the reunion?"),
    (20, "Sam", "Aunt Jo's barn, surely."),
    (HOUR, "Sam", "My sister Noor is moving to Lisbon."),
    (HOUR, "Sam", "Noor starts as a vet in the autumn."),
    (HOUR, "Lee", "我周末想去图书馆借书"),
    (HOUR, "Lee", "今天的晚饭是饺子"),
    (HOUR, "Lee", "i live in leeds btw"),
    (HOUR, "Rob", "i work at a bakery, up at 4 every day"),
    (HOUR, "Lee", "whats the door code"),
    (3, "Sam", "anyone seen my keys"),
    (3, "Rob", "brb"),
    (3, "Dana", "4471"),
    (HOUR, "Rob", "thats a good joke"),
    (HOUR, "Rob", "i need coffee"),
    (HOUR, "Rob", "hello!"),
    (5, "Lee", "Hello, I have brought the ladder."),
    (HOUR, "Rob", "good morning, how are you today?"),
    (5, "Lee", "ok, thanks, thats great"),
    (HOUR, "Rob", "Good morning! The boiler is mended."),
    (5, "Lee", "good morning Rob"),
    (HOUR, "Dana", "The best idea was the rooftop garden."),
    (HOUR, "Dana", "mi hermana es de la costa"),
    (HOUR, "Dana", "私の誕生日は四月です"),
    (5 * DAY + 13 * HOUR, "Sam", "We cooked a mushroom risotto for dinner."),  # Tuesday 10 March
    (DAY, "Sam", "We cooked a lentil curry for dinner."),
    (12 * DAY, "Lee", "I went to the dentist yesterday."),  # Monday 23 March
    (2 * DAY, "Lee", "I went to the barber yesterday."),
    (HOUR, "Lee", "just moved to bristol!"),
    (HOUR, "Rob", "quit the bakery lol. driving buses now"),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("home"))
    async with aclosing(ConfiguredEmbedder(EmbedderSettings(), world.home, time.time, None)) as world.embedder:
        await world.start(CONFIG)
        for wait, name, text in TALK:
            world.pass_time(wait)
            await world.send(text, name, "tavern", context_only=True)
        await world.indexed()
        yield world
        await world.stop()


async def recalled(world, *messages, name="Sam"):
    """For the last of these, in a channel of its own."""
    channel = f"room{len(world.model.requests)}"
    world.platform.hears[channel] = ["tavern"]
    for text in messages:
        await world.say(f"Ada, {text}", name, channel)
    return world.model.prompts[-1].partition("## From your memory")[2].partition("## ")[0]


@pytest.mark.parametrize(
    ("name", "query", "first"),
    [
        ("Sam", "what is my cat called?", "Mog"),
        ("Lee", "what is my cat called?", "Biscuit"),
        ("Sam", "What is Dana allergic to?", "peanuts"),
        ("Sam", "what is lee allergic to?", "pollen"),
        ("Sam", "When is Dana's birthday?", "Smarch"),
        ("Sam", "What did we cook on 10 March?", "risotto"),
        ("Sam", "What did we cook on March 11th?", "curry"),
        ("Sam", "Where did Lee go last Sunday?", "dentist"),
        ("Sam", "Where did Lee go on Tuesday?", "barber"),
    ],
)
async def test_speakers_and_days_decide_between_like_memories(world, name, query, first):
    world.platform.hears["hall"] = ["tavern"]
    [answer] = await world.say(f"/recall {query}", name)
    assert first in answer.splitlines()[1]


@pytest.mark.parametrize(
    ("messages", "wanted"),
    [
        (["what's the wifi password?"], "zebra-9921"),
        (["where is the reunion?"], "barn"),
        (["which pet do I have?"], "Mog"),
        (["do you remember my sister Noor?", "and what does she do?"], "vet"),
        (["what did we talk about on 10 March?"], "risotto"),
        (["what do you know about me?"], "Lisbon"),
        (["whats the door code"], "4471"),
        (["where does lee live"], "bristol"),
        (["whats robs job"], "buses"),
        (["图书馆在哪里？"], "借书"),
        (["what was the best idea?"], "rooftop"),  # only everyday words
    ],
)
async def test_bursts_answers_follow_ups_and_overviews_reach_the_prompt(world, messages, wanted):
    assert wanted in await recalled(world, *messages)


@pytest.mark.parametrize(
    "text",
    [
        "hello!",
        "ok, thanks",
        "good morning!",
        "good morning, how are you?",
        "what's new?",
        "how are you today?",
        "What is the capital of Peru?",
        "火车几点出发？",
        "thanks, thats great",
        "i'm so bored",
        "¿cuál es la capital de Perú?",
        "今日は何ですか",
    ],
)
async def test_nothing_relevant_puts_nothing_in_the_prompt(world, text):
    assert await recalled(world, text) == ""


async def test_what_the_transcript_shows_is_not_recalled_too(world):
    assert "tortoise" not in await recalled(world, "I have a tortoise too.", "what is my tortoise called?")
    assert world.model.prompts[-1].count("I have a tortoise") == 1
