"""A released home, and its backup, open whole with today's code, and their queued jobs come to the right results.

Each is opened once and left to work off its queue. The tests then look at it, in any order.
"""

import os
import sqlite3
from contextlib import closing, suppress
from itertools import product
from pathlib import Path

import pytest
import pytest_asyncio
from aiohttp import web

from config.secrets import load_secrets
from engine.work.tasks import running
from tests.released.homes import RELEASES, api_client, replace_slow_parts, restore, unpack
from tests.released.script import API_KEY, HEARS, SPEECH_URL, play_script, waiting_files
from tests.support.site import run_site
from tests.support.world import World, eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

RECURRING = {"ring", "expire", "scrub"}
"""Jobs of these kinds stay queued for a later time."""


def as_released(home):
    """Read the rows that a release stored, before today's code has touched them."""
    with closing(sqlite3.connect(f"file:{home / 'coterie.db'}?mode=ro", uri=True)) as db:
        return dict(db.execute("SELECT id, text FROM memories")), {
            kind for (kind,) in db.execute("SELECT kind FROM jobs")
        }


async def speak(request):
    return web.Response(body=(await request.json())["input"].encode())


@pytest_asyncio.fixture(
    scope="module",
    loop_scope="module",
    params=product(RELEASES, ("home", "backup")),
    ids=lambda param: f"{param[0].name}-{param[1]}",
)
async def world(request, tmp_path_factory):
    release, source = request.param
    unpack(release, original := tmp_path_factory.mktemp("original"))
    (unpack if source == "home" else restore)(release, home := tmp_path_factory.mktemp(source))
    world = World(home)
    world.original, (world.memories, world.job_kinds) = original, as_released(original)
    world.taker, world.platform.hears = play_script(world), dict(HEARS)
    world.platform.files |= waiting_files()

    async def is_idle():
        return {kind for kind, is_set_aside in await world.app.jobs.tally() if not is_set_aside} <= RECURRING

    with pytest.MonkeyPatch.context() as patch:
        replace_slow_parts(patch)
        patch.setenv("RELEASED_API_KEY", "")
        load_secrets(home if source == "home" else original)  # a backup leaves them out
        async with run_site() as site:
            site.pages["/audio/speech"] = speak
            await world.start((home / "coterie.toml").read_text().replace(SPEECH_URL, site.url))
            async with running(world.app.work_in_background()):
                with suppress(TimeoutError):  # the test of the queue names what is left
                    await eventually(is_idle, 60)
            world.queue = set(await world.app.jobs.tally())
            world.posted = {place.name: world.platform.lines(place.name) for place, _ in world.platform.posts.values()}
            yield world
            await world.stop()


async def answer(world, command, name="Sam", channel="hall", **details):
    return "\n".join(await world.say(command, name, channel, **details))


async def prompt(world, question, name="Sam", channel="hall"):
    before = len(world.model.prompts)
    await world.say(question, name, channel)
    assert len(world.model.prompts) > before
    return world.model.prompts[-1]


async def test_every_memory_is_still_there_but_one_that_has_expired(world):
    now = dict(map(tuple, await world.app.db.all("SELECT id, text FROM memories")))
    assert [text for id, text in world.memories.items() if now.get(id) != text] == ["The awning is striped green."]


async def test_messages_and_what_reflection_made_of_them_are_found(world):
    for query, expected in {
        "Noor Porto": ("Sam: My sister Noor lives in Porto.", "Sam's sister Noor lives in Porto."),
        "spare key": ("The spare key hangs behind the barometer.",),
        "bees orchard hive": ("Lee's bees swarmed from the orchard hive",),
        "bicycle chain slipping": ("Approach: tighten the derailleur cable.",),
        "lanterns": ("rules.md", "Lanterns are lit at dusk by the porter."),
    }.items():
        found = await answer(world, f"/recall {query}", channel="tavern")
        assert [text for text in expected if text not in found] == [], found
    assert "Noor is sister of Sam" in await answer(world, "/graph Noor")
    assert "Lanterns are lit at dusk" in await answer(world, "/docs summarise rules")
    assert "when is the boiler inspection?" in await answer(world, "/questions", "Mo")
    assert "Jo: Our canoe is stored at Miller's barn." in (await world.type("/recall canoe"))[0]


async def test_facts_are_listed_with_the_words_that_stated_them(world):
    listed = await answer(world, "/memories")
    assert "Earlier facts:" in listed
    assert "Sam's sister Noor lives in Porto." in listed
    assert 'Sam said "My sister Noor lives in Porto."' in listed
    assert "walnuts" not in listed
    assert "Sam is allergic to walnuts." in await answer(world, "/memories", channel="dm-sam")


async def test_a_relation_is_tied_to_the_fact_that_states_it(world):
    sql = "SELECT text FROM claims JOIN memories ON id = fact_id WHERE subject = 'Noor' AND object = 'Porto'"
    assert await world.app.db.column(sql) == ["Sam's sister Noor lives in Porto."]


async def test_what_was_private_still_is(world):
    for query, secret, name, channel in (
        ("walnuts", "Sam is allergic to walnuts.", "Sam", "dm-sam"),
        ("safe code", "The safe's code is 4417.", "Mo", "cellar"),
        ("porter earns", "ninety crowns", "Mo", "cellar"),
    ):
        assert secret in await answer(world, f"/recall {query}", name, channel)
        assert secret not in await answer(world, f"/recall {query}", name)
        assert secret not in await prompt(world, f"Ada, what about {query}?", "Lee")
    assert "walnuts" in (await world.type("/recall allergic", "Sammy", None))[0]  # an id that Sam has linked
    assert "walnuts" not in (await world.type("/recall allergic", "Jo", None))[0]
    assert "boathouse" in await prompt(world, "Ada, where is the surprise party?")
    assert "boathouse" not in await prompt(world, "Cleo, where is the surprise party?")
    assert "boathouse" not in await answer(world, "/recall surprise party")
    assert "tapir" not in await answer(world, "/recall pantry")


async def test_what_was_set_in_chat_holds(world):
    assert "You are Basil, a gentle baker." in await prompt(world, "Basil, hello")
    await prompt(world, "Ada, hello")
    assert world.model.requests[-1].sampling.temperature == 0.3
    assert "dice" in await answer(world, "/tools @Ada")
    assert "Old Marta charges a coin." in await prompt(world, "@Old Marta what is the toll?", channel="quay")
    assert "A storm rocks the lighthouse." in await prompt(world, "Ada, look outside", channel="stage")
    assert "role-play on" in await answer(world, "/channel", "Mo", "stage")
    assert "Cleo: Noted." not in await answer(world, "Cleo, speak up", channel="stage")  # she is muted
    assert "Europe/Lisbon" in await answer(world, "/me", channel="dm-sam")
    assert "You have opted out" in await answer(world, "/me", "Kim", "dm-kim")


async def test_an_agent_keeps_its_inner_life(world):
    goals = await answer(world, "/goals")
    assert ("Sam: I want to run a marathon by autumn." in goals, "Ada: To learn about heather" in goals) == (True, True)
    assert "I have come to care about the orchard hive." in await answer(world, "/self Ada")
    assert "keep your answers short" in (await prompt(world, "Ada, good day", channel="lobby"))
    assert "Ada thought:" in await answer(world, "/thoughts Ada", "Op", "dm-sam")


async def test_reminders_and_the_calendar_keep_their_times(world):
    listed = await answer(world, "/remind", channel="dm-sam")
    assert "Friday 6 March at 08:00" in next(line for line in listed.splitlines() if "put out the bins" in line)
    # 19:00 in Oslo, and not on the day that the calendar skips.
    assert "Tuesday 17 March at 18:00" in next(line for line in listed.splitlines() if "Choir practice" in line)


async def test_a_skill_still_runs(world):
    world.model.replies.append('{"name": "knots", "arguments": {"kmh": 30}}')
    assert "used the skill knots(kmh=30): `15`" in await answer(world, "Ada, use knots on 30", channel="lobby")


async def test_a_lora_is_worn_only_where_its_source_is_heard(world):
    await prompt(world, "Basil, hello", "Mo", "cellar")
    worn = Path(world.model.requests[-1].lora.source)
    assert worn.read_bytes() == (world.original / "loras/trained-1/adapter.gguf").read_bytes()
    await prompt(world, "Basil, hello", "Mo")
    assert world.model.requests[-1].lora is None


async def test_an_api_client_goes_on_with_its_key_and_its_history_is_not_stored_twice(world):
    assert os.environ["RELEASED_API_KEY"] == API_KEY
    history = [("user", "My telescope is named Gertrude."), ("assistant", "Noted."), ("user", "What is it named?")]
    async with api_client(world) as http:
        body = {"model": "ada", "messages": [{"role": role, "content": text} for role, text in history]}
        assert (await http.post("/v1/chat/completions", json=body)).status == 200
    assert "Gertrude" in world.model.prompts[-1]
    assert (await world.stored()).count(history[0][1]) == 1


async def test_the_home_has_a_job_of_every_kind_and_none_fails_now(world):
    assert world.job_kinds >= {
        "turn", "deliver", "listen", "voice", "ring", "read", "read_report", "sweep", "keywords", "index", "feed",
        "scrub", "expire", "segment", "remake", "enrich", "digest", "lesson", "intentions", "running", "views", "week",
        "theme", "growth", "outline", "train", "discard", "nightly",
    }  # fmt: skip
    # The release itself set this one aside.
    assert world.queue - {(kind, False) for kind in RECURRING} == {("digest", True)}


async def test_a_job_that_was_set_aside_is_named_and_can_be_tried_again(world):
    assert "Set aside after three tries: 1" in await answer(world, "/reflect status", "Mo", "study")
    await world.say("/reflect", "Mo", "study")
    assert "Lee collects stamps from Iceland." in await answer(world, "/recall stamps", channel="study")


async def test_waiting_replies_recordings_and_reminders_are_posted_once(world):
    assert world.posted["lobby"] == ["Ada: Noted."]
    assert any("Noor lives in Porto" in one and "where does Noor live?" in one for one in world.model.prompts)
    assert world.posted["bridge"] == ["Ada: The bridge is open again."]
    assert world.posted["dm-lee"] == ["Ada: Noted."]
    assert "Is the ferry running?" in await world.stored()
    recordings = [post.file for place, post in world.platform.posts.values() if place.name == "choir"]
    assert recordings == [b"Good morning, all."]
    rung = "\n".join(world.posted["dm-sam"])
    assert [rung.count(text) for text in ("water the ferns", "put out the bins", "Choir practice")] == [1, 1, 0]


async def test_waiting_files_are_read_and_waiting_messages_are_indexed(world):
    assert world.posted["station"] == ["Coterie: Read timetable.txt: 1 passage."]
    assert "23:40" in await answer(world, "/recall last tram", channel="station")
    assert world.posted["shed"] == ["Coterie: Read tides.txt: 1 passage."]
    assert "made of slate" in await answer(world, "/recall roof", channel="shed")
    assert "a new gasket" in await answer(world, "/recall pump", channel="shed")
    assert await world.app.db.value("SELECT count(*) FROM memories WHERE terms IS NULL") == 0
    await world.indexed()
    embedded, fed, newest = await world.app.memory.indexing.progress()
    assert embedded == fed == newest


async def test_what_was_removed_leaves_the_disk_and_messages_go_on_expiring(world):
    assert "axolotl" in (world.original / "files/7").read_text()
    assert world.traces("axolotl", "trombone", "tapir") == []
    await world.send("The gutter leaks.", channel="porch", time=world.clock() - 2 * 86400 + 60)
    assert "The gutter leaks." in await world.stored()
    world.pass_time(3600)

    async def is_gone():
        return "The gutter leaks." not in await world.stored()

    await eventually(is_gone)


async def test_waiting_reflection_is_done(world):
    for kind, text in (
        ("fact", "Lee keeps goats on the north meadow."),  # of talk that was not yet cut into conversations
        ("fact", "Lee teaches geology in Bergen."),
        ("conversation", "Lee plays the oboe in the town band."),  # made again without a forgotten message
        ("lesson", "Approach: replace the rubber washer."),
        ("goal", "I'm saving up for a camper van."),
        ("running", "kiln cooled blue glaze bowls"),
        ("week", "kiln cracked blue glaze bowls"),
        ("theme", "The kiln, blue glaze and the pottery fair."),
        ("view", "no jokes please"),
        ("self", "I have come to care about the pottery fair."),
        ("overview", "Gates are locked at midnight by the warden."),
    ):
        assert any(text in one for one in await world.taker.stored(kind)), (kind, text)
    assert await world.app.db.value("SELECT count(*) FROM tags WHERE value = 'geology'") == 1


async def test_waiting_trainings_are_run_and_a_cancelled_one_is_cleared_away(world):
    assert "Basil now wears the LoRA v3" in "\n".join(world.posted["garden"])
    for agent, channel, learned in (("Basil", "garden", b"wombat number"), ("Cleo", "harbour", b"ferry's pilot")):
        await prompt(world, f"{agent}, hello", channel=channel)
        assert learned in Path(world.model.requests[-1].lora.source).read_bytes()  # the stand-in writes its data there
    assert not list(world.home.glob("loras/trained-2"))
