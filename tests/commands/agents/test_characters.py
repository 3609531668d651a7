"""Making, changing, importing and exporting agents."""

import base64
import json
from datetime import UTC, datetime

import pytest
from PIL import Image

from commands.agents.manage import split_name
from engine.chat.agents import Agent
from engine.chat.cards import Lorebook
from engine.chat.macros import fill_macros
from engine.chat.terminal import channel
from engine.context.lore_scan import Chat, active_entries
from engine.models.request import ModelError
from tests.support.cards import CARD, png
from tests.support.command_line import ROOT
from tests.support.world import CONFIG


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("Borin: a dwarf", "Borin"),
        ("borin a dwarf", "Borin"),
        ("Old Borin, the smith", "Old Borin"),
        ("Borin, grumpy dwarf", "Borin"),
        ('"the Smith" grumpy', "The Smith"),
        ("a dwarf who owns a forge", ""),
        ("grumpy dwarf with a forge", ""),
        ("A dwarf: grumpy", ""),
    ],
)
def test_a_name_is_told_from_a_description(line, name):
    assert split_name(line)[0] == name


async def test_a_created_agent_speaks_at_once_lasts_and_belongs_to_its_server(world):
    world.model.replies = ["Name: Borin", "<think>hm</think>You are Borin, who hammers."]
    assert "You are Borin, who hammers." in (await world.say("/agent create a grumpy smith", "Mo"))[-1]
    assert "a grumpy smith" in world.model.prompts[1]
    await world.start()
    assert await world.say("Borin, hi") == ["Borin: Reply 3."]
    assert world.model.prompts[-1].startswith("You are Borin, who hammers.")
    assert "Not here: Borin" in (await world.say("/agents", channel="tavern"))[0]
    assert await world.say("@Borin hi", channel="tavern") == ["Borin: Reply 4."]
    assert await world.say("@Borin hi", server="two") == []
    assert "No agent is called Borin" in (await world.type("/agent show Borin"))[0]
    assert "already an agent called Borin" in (await world.say("/agent create Borin: another", "Mo"))[-1]


async def test_creating_keeps_the_description_when_the_model_is_down(world):
    world.model.replies = [ModelError("Down.")]
    assert (
        "You are Bo, a smith\nThat is your line as it was. Down." in (await world.type("/agent create Bo: a smith"))[-1]
    )


async def test_edits_overlay_the_file_field_by_field(world):
    assert "Change one with /agent edit Ada FIELD VALUE." in (await world.type("/agent edit Ada"))[0]
    await world.type("/agent edit ada name Lady Ada")
    await world.type("/agent edit Lady Ada talkativeness 0,8")
    await world.start(CONFIG.replace("calm", "serene"))
    [shown] = await world.type("/agent show Lady Ada")
    assert all(part in shown for part in ("Lady Ada, from coterie.toml", "serene", "talkativeness: 0.8"))
    await world.type("/agent edit Lady Ada persona You are a pirate.")
    assert await world.type("@Lady Ada hi") == ["Lady Ada: Reply 1."]
    assert world.model.prompts[0].startswith("You are a pirate.")
    await world.type("/agent edit Lady Ada persona reset")
    assert "serene" in (await world.type("/agent show Lady Ada"))[0]
    for change, fault in [
        ("name Basil", "already"),
        ("name all", "meaning"),
        ("model x", "Choose main"),
        ("talkativeness nan", "0"),
    ]:
        assert fault in (await world.type(f"/agent edit Cleo {change}"))[0]


async def test_deleting_takes_a_yes_from_the_same_person_in_time(world):
    async def exists():
        return "Cleo" in (await world.type("/agents", "Other"))[0]

    for answer in ("no", "something else"):
        assert "Answer yes" in (await world.type("/agent delete Cleo"))[0]
        await world.type(answer)
        await world.type("yes")
        assert await exists()
    await world.type("/agent delete Cleo")
    await world.type("yes", "Lee")
    world.pass_time(200)
    assert "expired" in (await world.type("yes"))[0]
    await world.type("/agent delete Cleo")
    assert await world.type("Yes.") == ["Coterie: Cleo is deleted."]
    await world.start()
    assert not await exists()
    await world.type("/agent restore Cleo")
    assert await exists()


async def test_a_card_brings_greeting_macros_lore_and_avatar_and_survives_a_round_trip(world, tmp_path):
    path = png(tmp_path / "my card.png", chara={"name": "Stale", "description": "x"}, ccv3={"data": CARD})
    assert "Old Marta: Step aboard, Sam." in await world.type(f'/agent import "{path}"')
    await world.type("@Old Marta hello")
    await world.type("what is the toll?")
    first, second = world.model.prompts
    assert all(part in first for part in ("Old Marta ferries Sam", "Gruff", "Old Marta: Mind the oar.", "Never swim."))
    assert ("charges a coin" in first, "Old Marta charges a coin" in second) == (False, True)
    avatar = await world.app.db.value("SELECT max(avatar) FROM agents")
    assert avatar.startswith(b"\x89PNG")
    assert b"ccv3" not in avatar

    await world.type(f"/agent export Old Marta {tmp_path}/out.png")
    assert "already exists" in (await world.type(f"/agent export Old Marta {tmp_path}/out.png"))[0]
    with Image.open(tmp_path / "out.png") as image:
        assert image.getpixel((0, 0))[:3] == (255, 0, 0)
        data = json.loads(base64.b64decode(image.text["chara"]))["data"]
    assert {key: data[key] for key in CARD if key != "character_book"}.items() <= CARD.items()
    assert data["character_book"]["entries"][0]["uid"] == 7
    await world.type(f"/agent import {tmp_path}/out.png Twin")
    await world.type(f"/agent export Ada {tmp_path}/ada.json")
    await world.type(f"/agent import {tmp_path}/ada.json Ada Two")
    ada, _, _, marta, twin, ada_two = world.app.roster.available(channel("general"))
    assert (twin.persona, twin.talkativeness, ada_two.persona) == (marta.persona, 0.9, ada.persona)


async def test_a_card_without_a_name_asks_for_one_and_leaves_nothing(world, tmp_path):
    (tmp_path / "card").write_text(json.dumps(CARD | {"name": ""}), "utf-16")
    assert "name is missing" in (await world.type(f"/agent import {tmp_path}/card"))[-1]
    assert await world.app.db.value("SELECT count(*) FROM agents") == 3
    assert "Marta is imported" in (await world.type(f"/agent import {tmp_path}/card Marta"))[-1]


async def test_a_bad_card_is_named(world, tmp_path):
    whole = png(tmp_path / "plain.png").read_bytes()
    for content, cause in [
        (whole, "no character card in it"),
        (whole[:45], "not a whole PNG"),
        (b'{"name": "x",', "not valid JSON (line 1"),
        (b'{"name": "package"}', "not a character card"),
        (b'{"name": "x", "description": {"y": 1}}', "description is wrong"),
        (b"PK\x03\x04", "CHARX"),
        (b" " * 20_000_001, "over 20 MB"),
    ]:
        (tmp_path / "card").write_bytes(content)
        assert cause in (await world.type(f"/agent import {tmp_path}/card"))[-1]
    assert "There is no file" in (await world.type(f"/agent import {tmp_path}"))[-1]


@pytest.mark.parametrize(
    ("entry", "text", "fires"),
    [
        ({"keys": ["elf"]}, "An ELF!", True),
        ({"keys": ["elf"]}, "myself", False),
        ({"keys": ["Elf"], "case_sensitive": True}, "elf", False),
        ({"keys": ["图书馆"]}, "去图书馆借书", True),
        ({"keys": ["/dra+gon/i"]}, "DRAAGON", True),
        ({"keys": ["/(a|aa)+$/", "/(/"]}, "a" * 80 + "!", False),
        ({"keys": ["a"], "selective": True, "secondary_keys": ["b"]}, "a", False),
        ({"constant": True}, "", True),
        ({"constant": True, "enabled": False}, "", False),
    ],
)
def test_which_lore_fires(entry, text, fires):
    assert bool(active_entries(Lorebook(entries=[entry | {"content": "x"}]), Chat([text]))) == fires


def test_macros():
    text = "{{Char}} <BOT> {{user}}{{// note}} {{random:{{char}},Ada}} {{roll:2d1+1}} {{reverse:ab}} {{date}} {{other}}"
    filled = fill_macros(text, Agent(1, "ada", "Ada", "", ""), "{{char}}", datetime(2026, 3, 4, tzinfo=UTC))
    assert filled == "Ada Ada {{char}} Ada 3 ba 4 March 2026 {{other}}"


@pytest.mark.parametrize(
    ("file", "name", "message", "present", "absent"),
    [
        ("card-v1.json", "Skynet", "hi", "hates crude language", "{{"),
        ("card-v2.png", "V2 Test Character", "hi", "Hello from V2!", "{{"),
        ("card-v3.png", "Default-chan", "hi", "music note hair clip", "{{"),
        ("card-v3-lorebook.json", "Character with Lorebook", "lore test, another entry", "for entry 1", "for entry 2"),
        ("card-v3-lorebook.json", "Character with Lorebook", "another entry conditional key", "for entry 2", "entry 1"),
    ],
)
async def test_published_cards(world, file, name, message, present, absent):
    if not (path := ROOT.parent / "shared" / "samples" / file).exists():
        pytest.skip("../shared/samples is not here")
    await world.type(f'/agent import "{path}"')
    assert await world.type(f"@{name} {message}") == [f"{name}: Reply 1."]
    assert present in world.model.prompts[0]
    assert absent not in world.model.prompts[0]
