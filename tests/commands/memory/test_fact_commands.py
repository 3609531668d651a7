"""/memories, /correct, /pin and /unpin."""

import pytest

from engine.chat.people import Author
from engine.memory.personal_data import everything_unscoped
from engine.services.facts import MOST_PINS, PAGE
from tests.support.notes import fact


async def answer(world, text, name="Sam", channel="hall", **details):
    return "\n".join(await world.say(text, name, channel, **details)).removeprefix("Coterie: ")


@pytest.fixture
async def oboe(taker):
    await taker.tell("the oboe is my thing", fact("Sam plays the oboe.", "hobby"))
    await taker.reflect()
    return await taker.id_of("Sam plays the oboe.")


async def test_memories_are_grouped_by_importance_with_their_sources(world, taker, oboe):
    await taker.tell("no nuts, I'm allergic", fact("Sam is allergic to nuts.", "health"), id="nuts")
    await taker.tell("Sam snores", fact("Sam snores.", about="Sam"), name="Lee", id="snores")
    await world.say("/remember I like tea")
    await taker.reflect()
    lines = (await answer(world, "/memories sam", "Lee")).splitlines()
    assert [line for line in lines if line[0] != "-"] == [
        "Known here about Sam:",
        "Health:",
        "Hobby:",
        "Other:",
        "Notes:",
    ]
    assert lines[2].endswith(
        """ Sam is allergic to nuts. (5 March 2026, hall; Sam said "no nuts, I'm allergic") link:hall/nuts"""
    )
    assert 'Sam snores. (hearsay; 6 March 2026, hall; Lee said "Sam snores")' in lines[6]
    assert await answer(world, "/memories", "Lee") == "Nothing is known here about Lee."
    assert "Nobody called Zed has written here." in await answer(world, "/memories Zed")


async def test_two_people_of_one_name_are_listed_apart(world, taker, oboe):
    await taker.tell("I keep geese", "Sam keeps geese.", author=Author("other", "Sam"))
    await taker.reflect()
    _, first, second = (await answer(world, "/memories Sam", "Lee")).split("Known here about Sam:")
    assert ("oboe" in first, "geese" in first, "geese" in second) == (True, False, True)


async def test_a_long_list_has_pages(world):
    for number in range(PAGE + 1):
        await world.say(f"/remember locker {number} is mine")
    assert "Page 1 of 2. For more, /memories page:2" in await answer(world, "/memories")
    assert (await answer(world, "/memories page:2")).count("- m") == 1
    assert await answer(world, "/memories page:3") == "There is no page 3 on Sam."
    assert "as a number" in await answer(world, "/memories page:x")


async def test_nothing_from_a_dm_is_listed_corrected_or_pinned_into_a_public_channel(world, taker):
    world.platform.hears["dm-sam"] = ["hall"]
    await world.say("hello all")
    await taker.tell("I have gout", fact("Sam has gout.", "health"), channel="dm-sam")
    await taker.reflect()
    gout = await taker.id_of("Sam has gout.")
    await world.say(f"/pin {gout}", channel="dm-sam")
    assert "Sam has gout." in await taker.prompt_for("hello", channel="dm-sam")
    public = [await answer(world, text, "Mo") for text in ("/memories Sam", f"/pin {gout}", f"/correct {gout} x")]
    assert [text for text in (*public, await taker.prompt_for("hello")) if "gout" in text] == []
    assert all("is no fact that is known here" in text for text in public[1:])


async def test_a_correction_replaces_a_fact_and_keeps_its_history(world, taker, oboe):
    assert f"takes the place of {oboe}." in await answer(world, f"/correct {oboe} Sam plays the bassoon.")
    standing, _, ended = (await answer(world, "/memories")).partition("No longer so:")
    assert "Sam plays the bassoon. (5 March 2026, hall; corrected by Sam)" in standing
    assert "Sam plays the oboe. (marked as wrong" in ended
    await world.say("/new", "Mo")
    prompt = await taker.prompt_for("does Sam play the oboe?")
    assert ("Sam plays the bassoon." in prompt, "Sam plays the oboe." in prompt) == (True, False)
    assert "already marked as wrong" in await answer(world, f"/correct {oboe}")


async def test_a_correction_that_is_typed_in_private_stays_private(world, taker, oboe):
    world.platform.hears["dm-sam"] = ["hall"]
    await world.say(f"/correct {oboe} Sam plays the bassoon.", channel="dm-sam")
    public = await answer(world, "/memories") + await taker.prompt_for("does Sam play the oboe?")
    assert ("marked as wrong" in public, "bassoon" in public) == (True, False)


async def test_correcting_a_mistaken_change_brings_the_earlier_fact_back(world, taker, oboe):
    taker.verdicts["plays", "sold"] = "no longer"
    await taker.tell("sold my oboe, as if", fact("Sam sold the oboe.", "hobby"))
    await taker.reflect()
    assert "has been replaced by" in await answer(world, f"/pin {oboe}")
    await world.say(f"/correct {await taker.id_of('Sam sold the oboe.')}")
    assert "Sam plays the oboe." in (await answer(world, "/memories")).partition("No longer so:")[0]


@pytest.mark.parametrize("command", ["/correct {}", "/pin {}", "/unpin {}"])
async def test_people_decide_on_their_own_facts_and_moderators_on_their_channels(world, oboe, command):
    assert "only your own facts" in await answer(world, command.format(oboe), "Lee")
    assert "only your own facts" not in await answer(world, command.format(oboe), "Mo")


async def test_a_person_can_correct_what_others_said_of_them(world, taker, oboe):
    await taker.tell("Sam snores", fact("Sam snores.", about="Sam"), name="Lee")
    await taker.reflect()
    snores = await taker.id_of("Sam snores.")
    assert await answer(world, f"/correct {snores}") == f"{snores} is marked as wrong."


@pytest.mark.parametrize("typed", ["/correct oboe", "/correct m1 x", "/unpin m999", "/pin m999"])
async def test_a_wrong_id_says_where_to_find_the_right_one(world, oboe, typed):
    assert "/memories lists them." in await answer(world, typed)


async def test_a_pin_is_in_every_prompt_and_reflection_never_retires_it(world, taker, oboe):
    taker.verdicts["plays", "sold"] = "no longer"
    await world.say(f"/pin {oboe}")
    await world.say("/pin I am allergic to peanuts")
    await taker.tell("I sold my oboe", fact("Sam sold the oboe.", "hobby"))
    await taker.reflect()
    await world.say("/new", "Mo")
    prompt = await taker.prompt_for("three dinner ideas")
    assert prompt.index("Sam plays the oboe.") < prompt.index("allergic to peanuts") < prompt.index("three dinner")
    assert await answer(world, f"/unpin {oboe}") == f"{oboe} is no longer pinned."
    assert "Sam plays the oboe." not in await taker.prompt_for("three lunch ideas")


async def test_pins_are_limited(world):
    for number in range(MOST_PINS):
        await world.say(f"/pin locker {number} is mine")
    assert f"One person may have {MOST_PINS} pins." in await answer(world, "/pin one more")
    assert "always keep that in mind" in await answer(world, "/pin one more", "Lee")


async def test_erasing_a_person_takes_their_corrections_and_pins(world, taker, oboe):
    for command in (f"/correct {oboe} Sam plays the sackbut.", "/pin I fear geese", "/me erase", "yes"):
        await world.say(command, unseen=True)
    await taker.reflect()
    assert world.traces("oboe", "sackbut", "geese") == []


async def test_a_name_from_another_server_is_not_shown(world, oboe):
    await world.say("hello there", channel="cellar", server="two", author=Author("sam", "RecoveringGambler"))
    assert (await answer(world, "/memories Sam", "Lee")).startswith("Known here about Sam:")


async def test_a_nickname_does_not_hide_anothers_first_name(world, taker):
    await world.say("hello everyone", "Eli Stone")
    await taker.tell("call me Eli from now on", fact("Dana is called Eli.", "nickname"), name="Dana")
    await taker.reflect()
    assert "Eli Stone" in await answer(world, "/memories Eli")


async def test_a_correction_takes_the_facts_relation_with_it(world, taker):
    await taker.tell("Noor works with me", fact("Noor works with Sam.", "work", about="Noor"))
    await taker.reflect()
    assert "works with" in await answer(world, "/graph Noor")
    await world.say(f"/correct {await taker.id_of('Noor works with Sam.')}")
    assert "works with" not in await answer(world, "/graph Noor")


async def test_a_correction_keeps_no_name_from_a_deleted_message(world, taker):
    await taker.tell("Zebediah is my lover", fact("Zebediah loves Sam.", "partner", about="Zebediah"), id="told")
    await taker.reflect()
    await world.say(f"/correct {await taker.id_of('Zebediah loves Sam.')} Sam is single.")
    await world.app.revisions.delete("platform", "told")
    assert (await taker.kept(), world.traces("zebediah")) == (["Sam is single."], [])


async def test_the_message_behind_a_wrong_fact_is_recalled_with_a_warning(world, taker, oboe):
    await world.say(f"/correct {oboe} Sam plays the bassoon.")
    await world.say("/new", "Mo")
    prompt = await taker.prompt_for("is the oboe Sam's thing?", "Lee")
    assert 'Sam wrote on 4 March 2026: "the oboe is my thing" (partly wrong' in prompt


async def test_an_export_tells_wrong_facts_from_pinned_ones(world, taker, oboe):
    await world.say(f"/correct {oboe}")
    await world.say("/pin I fear geese")
    sam = await world.app.db.value("SELECT id FROM people WHERE name = 'Sam'")
    rows = {row["text"]: row for row in await everything_unscoped(world.app.db, [sam])}
    wrong, pinned = rows["Sam plays the oboe."], rows["I fear geese"]
    assert (wrong["quote"], wrong["wrong"], pinned["pinned"]) == ("the oboe is my thing", True, True)
    assert ("pinned" in wrong, "wrong" in pinned) == (False, False)
