"""Each layer that reflection writes comes back in a prompt after a restart, and goes with its sources."""

import pytest

from bot.cli.memory_requests import Search
from bot.requests import perform
from tests.support.notes import DAY, fact
from tests.support.world import CAPABLE

GARDEN = "The allotment needs compost, netting, canes, seedlings, mulch, twine, a hose, slug traps, manure and a shed."
KITCHEN = "The kitchen needs tiles, grout, plaster, sockets, shelves, a sink, taps, hinges, varnish and a {}."


async def later(world, taker, question, name="Sam", *, scroll=False):
    await taker.reflect()
    await (world.chatter(20) if scroll else world.say("/new", "Mo"))
    await world.start()
    return await taker.prompt_for(question, name)


async def test_a_fact(world, taker):
    await world.start(CAPABLE)
    await taker.tell("got my pilot licence yesterday", fact("Sam got a pilot licence.", when="yesterday"))
    assert "\n- Sam got a pilot licence (on 3 March 2026).\n" in await later(world, taker, "when did I get my licence?")


async def test_hearsay_names_its_speaker_and_nothing_in_the_transcript_is_said_again(world, taker):
    await world.start(CAPABLE)
    await world.say("hello", "Dana")
    await taker.tell("You should have heard Dana playing her tuba at the fair.", "Dana plays the tuba.")
    await taker.reflect()
    assert "## From your memory" not in await taker.prompt_for("who plays the tuba?")
    assert "- (4 March 2026, only hearsay, from Sam) Dana plays the tuba." in await later(
        world, taker, "which tuba does Dana play?"
    )


async def test_a_conversations_summary_and_its_messages_for_detail(world, taker):
    await taker.tell(GARDEN)
    taker.notes[GARDEN]["summary"] = "Gardening: the allotment needs compost and netting."
    prompt = await later(world, taker, "recap our gardening")
    assert "(summary, 4 March 2026) Gardening: the allotment needs compost and netting." in prompt
    assert GARDEN in prompt
    assert "Gardening:" in await taker.prompt_for("catch me up")


async def test_a_long_message_is_read_in_parts_and_each_is_summarised(world, taker):
    filler = (
        "The surveyor measured walls, beams, joists, lintels, gutters, drains, slates, flues and cellars again. " * 60
    )
    await world.say(f"Asbestos lines the boiler. {filler} Woodworm riddles the attic.")
    taker.notes = {
        "Asbestos": {"summary": "Asbestos in the boiler."},
        "Woodworm": {"summary": "Woodworm in the attic."},
    }
    assert await taker.kept("message") == ["Asbestos in the boiler.", "Woodworm in the attic."]
    assert max(map(len, taker.tasks)) < 4000
    assert "(summary, 4 March 2026) Woodworm in the attic." in await later(world, taker, "any woodworm?")


async def test_a_week_once_it_is_over(world, taker):
    for text, summary in ((GARDEN, "The allotment needs compost."), (KITCHEN, "The kitchen needs tiles.")):
        await taker.tell(text)
        taker.notes[text]["summary"] = summary
    assert await taker.kept("week") == []
    world.pass_time(5 * DAY)
    prompt = await later(world, taker, "what did we talk about last week?")
    assert "(summary of a week, 5 March 2026) The allotment needs compost. The kitchen needs tiles." in prompt


async def test_the_running_summary_stands_before_the_transcript_once_talk_has_scrolled_away(world, taker):
    await taker.tell(GARDEN)
    taker.notes[GARDEN]["summary"] = "The allotment needs compost."
    await taker.reflect()
    assert "## Earlier here" not in await taker.prompt_for("hello")
    prompt = await later(world, taker, "hello", scroll=True)
    assert prompt.index("## Earlier here, in short\nThe allotment needs compost.") < prompt.index("drizzle")
    await world.say("/new", "Mo")
    assert "compost" not in await taker.prompt_for("hello")


async def test_a_theme(world, taker):
    for thing in ("fridge", "cooker", "freezer"):
        await taker.tell(KITCHEN.format(thing))
        taker.notes[KITCHEN.format(thing)]["summary"] = f"The kitchen needs tiles, grout and a {thing}."
    await taker.tell(GARDEN)
    taker.notes[GARDEN]["summary"] = "The allotment needs compost."
    taker.notes["- The kitchen"] = {"summary": "The kitchen keeps needing tiles and grout."}
    assert await taker.kept("theme") == ["The kitchen keeps needing tiles and grout."]
    assert "compost" not in taker.tasks[-1]
    prompt = await later(world, taker, "what is the theme with the kitchen?")
    assert "(theme, 6 March 2026) The kitchen keeps needing tiles and grout." in prompt


async def test_a_lesson_is_recalled_for_a_like_problem_on_another_topic(world, taker):
    await world.say("My printer keeps jamming since the driver update.")
    await world.say("Roll the driver back.", "Lee")
    world.pass_time(DAY)
    await world.say("That fixed it, thanks!")
    taker.notes["keeps jamming"] = {"kind": "problem"}
    taker.notes["That fixed it"] = {
        "kind": "solved",
        "problem": "Printer jamming since an update", "approach": "Roll the driver back", "outcome": "Fixed",
        "rule": "If something fails after an update, undo the update",
    }  # fmt: skip
    assert "Approach: Roll the driver back." in await later(
        world, taker, "my phone fails to charge after an update", "Lee"
    )
    assert "Approach" not in await taker.prompt_for("my sourdough is stuck to the tin", "Lee")


@pytest.mark.parametrize(
    ("name", "question", "wanted", "unwanted"),
    [
        ("Sam", "who works with Dana?", "I work with Rob.", "Oslo"),
        ("Sam", "who works with Bobby?", "I work with Rob.", "Oslo"),
        ("Sam", "who else works where Kim works?", "Acme gave me a job.", "Oslo"),
        ("Lee", "where does my sister live?", "Noor Haddad lives in Oslo.", "Acme"),
    ],
)
async def test_the_graph_answers_relational_questions(world, taker, name, question, wanted, unwanted):
    await taker.tell("Call me Bobby.", fact("Rob is called Bobby.", "nickname"), name="Rob")
    await taker.tell("I work with Rob.", fact("Dana works with Rob.", "work"), name="Dana")
    await taker.tell("Acme gave me a job.", fact("Rob works at Acme.", "work"), "Rob works with Zed.", name="Rob")
    await taker.tell("I work at Acme.", fact("Kim works at Acme.", "work"), name="Kim")
    await taker.tell("Noor is my sister.", fact("Lee has a sister named Noor.", "family"), name="Lee")
    await taker.tell(
        "Noor Haddad lives in Oslo.", fact("Noor Haddad lives in Oslo.", "home", about="Noor Haddad"), name="Lee"
    )
    recalled = (await later(world, taker, question, name)).partition("## From your memory")[2]
    assert (wanted in recalled, unwanted in recalled, "Zed" in recalled) == (True, False, False)


async def test_a_deleted_secret_leaves_every_layer_and_the_rest_is_made_again(world, taker):
    await taker.tell(
        "My locker is 4417902658.",
        fact("Sam's locker is 4417902658.", link=["Sam", "has locker", "4417902658"]),
        id="secret",
        then=1,
    )
    await taker.tell(GARDEN, "Sam's allotment needs compost.")
    await taker.tell(KITCHEN, then=7 * DAY)
    taker.notes["locker is 4417902658"] = {"summary": "Sam's locker is 4417902658. "}
    taker.notes["allotment needs compost, "] = {"summary": "The allotment needs compost."}
    taker.notes[KITCHEN]["summary"] = "The kitchen needs tiles."
    await taker.reflect()
    holding = await world.app.db.all("SELECT kind FROM memories WHERE text LIKE '%4417902658%' AND kind IS NOT NULL")
    assert {row[0] for row in holding} == {"fact", "relation", "conversation", "week", "running"}

    await world.app.revisions.delete("platform", "secret")
    assert await world.found("locker 4417902658") == []
    await world.start()
    both = ["The allotment needs compost. The kitchen needs tiles."]
    assert (await taker.kept("week"), await taker.stored("running")) == (both, both)
    assert await taker.stored() == ["Sam's allotment needs compost."]
    assert world.traces("4417902658", "locker") == []


async def test_a_reply_goes_only_for_what_a_summary_had_from_the_deleted_message(world, taker):
    await taker.tell("I lost my tartan umbrella on the ferry.", id="umbrella", then=1)
    await taker.tell("I am building a pottery kiln from firebricks.", name="Lee")
    taker.notes["umbrella"] = {"summary": "Sam lost a tartan umbrella, and Lee is building a pottery kiln."}
    await later(world, taker, "hello", scroll=True)
    for taker.reply in ("Lee is building a pottery kiln.", "Sam lost a tartan umbrella."):
        await world.say("Ada, hello")
    await world.app.revisions.delete("platform", "umbrella")
    await world.settle()
    assert world.platform.lines()[-1] == "Ada: Lee is building a pottery kiln."


async def test_an_edit_is_read_within_its_conversation(world, taker):
    await taker.tell("I keep hens.", "Sam keeps hens.", id="told", then=1)
    await taker.tell(GARDEN)
    await taker.reflect()
    taker.notes["ducks"] = {"facts": ["Sam keeps ducks."]}
    await world.app.revisions.edit("platform", "told", "sam", "I keep white ducks.")
    assert await taker.kept() == ["Sam keeps ducks."]
    assert any(f"Sam: I keep white ducks.\nSam: {GARDEN}" in task for task in taker.tasks)


async def test_nothing_made_from_a_dm_or_before_an_agent_came_into_a_role_play_is_recalled(world, taker):
    await taker.tell(f"I have gout. {GARDEN} I work with Zed.", "Sam has gout.", channel="dm-sam")
    taker.notes["I have gout"] = {"summary": "Sam's gout and the allotment."}
    for command in ("/channel role-play on", "/dismiss Ada"):
        await world.say(command, "Mo")
    await taker.tell(f"I stole the amulet. {KITCHEN}", "Sam stole the amulet.")
    taker.notes["stole the amulet"] = {"summary": "Sam stole the amulet."}
    await world.say("/invite Ada", "Mo")
    prompt = await later(world, taker, "recap Sam's gout, his work and the amulet", "Lee")
    assert [word for word in ("has gout", "allotment", "Zed", "stole") if word in prompt] == []
    assert "No link" in (await world.say("/graph Zed"))[0]
    assert "gout" not in (await world.say("/reflect status"))[0]
    await world.say("Basil, who has the amulet?", "Lee")
    assert "Sam's character stole the amulet." in world.model.prompts[-1]


async def test_recall_names_a_derived_memorys_messages(world, taker):
    await world.type("Basil, I keep hens.")
    taker.notes["hens"] = {"facts": ["Sam keeps hens."]}
    await taker.reflect()
    [found] = [event async for event in perform(world.app, Search("general", "hens", 5))]
    sources = {result["layer"]: result["sources"] for result in found.data["results"] if "hens" in result["text"]}
    assert sources["fact"] == sources["episodic"]
