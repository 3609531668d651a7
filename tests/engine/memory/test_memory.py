"""Who may know what, and finding it without vectors."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from config.errors import CoterieError
from engine.chat.gateway import Unreachable
from engine.language.terms import terms
from tests.support.world import eventually


@pytest.mark.parametrize(
    ("told", "asked", "known"),
    [
        (("Sam", None), ("Sam", "general"), False),
        (("Sam", None), ("Lee", None), False),
        (("Sam", "general"), ("Lee", "other"), True),
        (("Sam", "general"), ("Lee", None), True),
    ],
)
async def test_at_the_terminal_channels_inform_everything_and_a_dm_nothing(world, told, asked, known):
    await world.type("My birthday is in Smarch.", *told)
    await world.indexed()
    await world.type("When is the birthday?", *asked)
    assert ("Smarch" in world.model.prompts[-1]) == known


async def test_only_listed_threads_of_the_same_server_are_heard_and_never_a_dm(world):
    for channel, server in [("open", "one"), ("staff", "one"), ("open", "two"), ("dm-sam", "one")]:
        await world.say(f"password {channel} {server}", channel=channel, server=server, context_only=True)
    await world.indexed()
    assert await world.found("password") == []
    world.platform.hears["hall"] = ["open", "dm-sam"]
    assert await world.found("password") == ["password open one"]


async def test_an_agents_own_memory_and_one_from_a_private_source_stay_in_scope(world):
    await world.say("password origin", channel="staff")
    await world.derive("summary", "password derived", "password origin")
    await world.derive("theme", "password twice derived", "password derived")
    await world.say("/remember @Basil password basils")
    await world.indexed()
    assert await world.found("password") == []
    assert await world.found("password", agent=1) == ["password basils"]


async def test_a_reply_is_written_again_if_its_audience_widens_meanwhile(world):
    await world.say("The password is swordfish.", channel="staff")
    world.platform.hears["hall"] = ["staff"]
    joined = asyncio.Event()
    world.model.replies = [[joined, "It is swordfish."], "I do not know."]
    await world.send("Ada, what is the password?")
    await world.model.started.wait()
    world.platform.hears["hall"] = []
    joined.set()
    await world.settle()
    assert ["swordfish" in prompt for prompt in world.model.prompts] == [True, False]
    assert world.platform.lines() == ["Ada: I do not know."]


async def test_keywords_go_on_without_the_embedder_and_vectors_catch_up(world, monkeypatch):
    async def missing(texts, query=False):
        raise CoterieError("no hub")

    with monkeypatch.context() as patch:
        patch.setattr(world.embedder, "embed", missing)
        cases = {"图书馆": "我周末想去图书馆借书", "猫": "我有一只猫", "creme": "Crème brûlée", "runs": "I was running"}
        cases |= {
            "我的狗叫什么？": "小狗很可爱",
            "도서관": "주말에 도서관에 갔어요",
            "Lodz": "Łódź",
            "ёлка": "Елка",
            "buy": "I bought it",
        }
        for query, text in cases.items():
            world.pass_time(3600)
            await world.say(text)
            assert await world.found(query) == [text]
        for query in ["what's", 'a "b', "a:b", "AND", "*", "NEAR(", "-", "\0", ""]:
            assert await world.found(query) == []
    await eventually(lambda: world.pass_time(60) or world.app.db.value("SELECT count(*) = 9 FROM vectors"))


@given(st.text())
def test_no_query_term_can_leave_its_quotes(text):
    assert not any('"' in term or "\0" in term for term in terms(text))


async def test_a_reply_that_waited_in_the_outbox_is_withheld_from_a_wider_audience(world, monkeypatch):
    await world.say("The password is swordfish.", channel="staff")
    world.platform.hears["hall"] = ["staff"]
    world.model.replies = ["It is swordfish."]

    async def rate_limited(*arguments):
        monkeypatch.undo()
        world.platform.hears["hall"] = []
        raise Unreachable("slow down", retry_seconds=0)

    monkeypatch.setattr(world.platform, "send", rate_limited)
    assert await world.say("Ada, the password?") == ["Coterie: Ada's reply could not be posted here. Ask again."]
    assert "It is swordfish." not in await world.stored()
