"""Lorebooks, by SillyTavern's rules."""

import json
import random

import pytest

from commands.play.lore import _typed
from engine.chat.cards import Lorebook
from engine.context.lore_scan import Chat, active_entries


def fired(entries, text, seed=0, **book):
    entries = [{"key": ["elf"], "selective": True, "content": str(n)} | one for n, one in enumerate(entries)]
    return sorted(
        one.entry.content
        for one in active_entries(Lorebook(entries=entries, **book), Chat([text], chance=random.Random(seed)))
    )


async def give(world, *entries):
    book = {"entries": {str(n): {"key": ["elf"], "selectiveLogic": 0} | one for n, one in enumerate(entries)}}
    return (await world.upload("world.json", json.dumps(book), "/lore import", "Mo"))[-1]


@pytest.mark.parametrize("as_card", [False, True])
@pytest.mark.parametrize(("logic", "fires"), [(0, "-++"), (1, "++-"), (2, "+--"), (3, "--+")])
def test_the_four_logics(logic, fires, as_card):
    entry = {"keysecondary": ["bow", "axe"]} | (
        {"extensions": {"selectiveLogic": logic}} if as_card else {"selectiveLogic": logic}
    )
    assert "".join("-+"[len(fired([entry], text))] for text in ("elf", "elf bow", "elf bow axe")) == fires
    assert fired([entry], "bow axe") == []


@pytest.mark.parametrize(
    ("entry", "fires"), [({}, ["0"]), ({"uid": 0}, []), ({"uid": 0, "matchWholeWords": False}, ["0"])]
)
def test_sillytaverns_own_entries_take_no_plural(entry, fires):
    assert fired([entry | {"key": ["forest"]}], "dark forests") == fires


def test_probability_groups_and_recursion():
    chances = [{"probability": 0}, {"probability": 0, "useProbability": False}, {"probability": 30}]
    seen = "".join(one for seed in range(200) for one in fired(chances, "elf", seed))
    assert (seen.count("0"), seen.count("1"), 40 < seen.count("2") < 80) == (0, 200, True)
    group = [{"group": "a"}, {"group": "a, b"}, {"group": "a", "groupWeight": 0}]
    assert {tuple(fired(group, "elf", seed)) for seed in range(30)} == {("0",), ("1",)}
    assert fired([*group, {"group": "a", "groupOverride": True}], "elf") == ["3"]
    chain = [{}, {"key": ["0"], "preventRecursion": True}, {"key": ["1"]}, {"key": ["0"], "excludeRecursion": True}]
    assert fired(chain, "elf", recursive_scanning=True) == ["0", "1"]


async def test_sticky_and_cooldown_count_messages_through_a_restart(world):
    await give(world, {"content": "Elves glow.", "sticky": 3, "cooldown": 2, "scanDepth": 1})
    seen = []
    for text in ("an elf", "so", "an elf", "an elf"):
        await world.say(f"Ada, {text}")
        seen.append("Elves glow." in world.model.prompts[-1])
        await world.start()
    assert seen == [True, True, False, True]


async def test_each_position_and_depth(world):
    places = {"BEFORE": {"position": 0}, "AFTER": {"position": 1}, "DEEP": {"position": 4, "depth": 2}}
    await give(
        world,
        *({"content": text} | own for text, own in (places | {"TOP": {"position": 2}, "END": {"position": 3}}).items()),
    )
    for line in ("/note NOTE", "first", "second", "Ada, an elf"):
        await world.say(line, "Mo")
    order = "BEFORE", "You are Ada", "AFTER", "Mo: first", "DEEP", "Mo: second", "TOP", "NOTE", "END", "an elf"
    assert sorted(order, key=world.model.prompts[-1].index) == [*order]


@pytest.mark.parametrize(
    ("typed", "keys", "content"),
    [
        ("24/7, inn: Ale and/or wine. Price: two.", ["24/7", "inn"], "Ale and/or wine. Price: two."),
        ("AC/DC: a band", ["AC/DC"], "a band"),
        ("elf, /(?:a|b),c/i: text", ["elf", "/(?:a|b),c/i"], "text"),
    ],
)
def test_a_typed_entry_is_split_at_the_right_colon(typed, keys, content):
    assert _typed(typed) == {"keys": keys, "content": content, "constant": False}


async def test_lore_is_imported_once_listed_edited_and_kept_to_its_channel(world):
    entries = {"content": "Elves glow.", "vectorized": True, "depth": "deep"}, {"content": "Off.", "disable": True}
    assert "Not honoured: matching by meaning (1 entry) and an unknown value of depth (1 entry)." in await give(
        world, *entries
    )
    assert "Added 0 entries; 2 were there already." in await give(world, *entries)
    for line in ("/lore edit 1 orc, goblin: Orcs sing: loudly.", "/lore remove 2", "/lore add always: It rains."):
        await world.say(line, "Mo")
    assert await world.say("/lore list", "Mo", unseen=True) == [
        "Coterie: - 1. orc, goblin: Orcs sing: loudly.\n- 2. always: It rains."
    ]
    assert "Only a moderator" in (await world.say("/lore list"))[0]
    for channel in ("hall", "tavern"):
        await world.say("Ada, a goblin", channel=channel)
        assert ["Orcs sing" in world.model.prompts[-1], "It rains." in world.model.prompts[-1]] == [
            channel == "hall"
        ] * 2
