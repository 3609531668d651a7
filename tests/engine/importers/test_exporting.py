"""`coterie export`, and importing what it wrote."""

import json

import pytest
from markdown_it import MarkdownIt

from bot.cli.history_requests import Export, Import, Imports
from config.errors import CoterieError
from tests.support.exports import ask
from tests.support.notes import NoteTaker, fact
from tests.support.world import CONFIG, World

RICH = "The regatta starts at noon by the old pier, with twelve boats, a brass band and fireworks afterwards."


@pytest.fixture
async def other(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("other"))
    await world.start(CONFIG)
    yield world
    await world.stop()


async def test_another_home_reads_back_messages_facts_and_summaries(world, taker, other):
    taker.verdicts["Porto", "Oslo"] = "no longer"
    await taker.tell("I live in Porto.", fact("Sam lives in Porto.", "home"))
    await taker.tell("Ada, I moved to Oslo.", fact("Sam lives in Oslo.", "home"))
    await taker.tell("I own a yak.", "Sam owns a yak.")
    await taker.tell(RICH, name="Lee")
    taker.notes[RICH]["summary"] = "The regatta starts at noon by the pier."
    await taker.reflect()
    for line in ("/remember The gate is green.", f"/pin {await taker.id_of('Sam lives in Oslo.')}"):
        await world.say(line)
    await world.say(f"/correct {await taker.id_of('Sam owns a yak.')}")
    await world.say("/whisper Ada The butler did it.", "Mo", unseen=True)
    await world.say("/remember to:#tavern The tap is hot.", "Op")
    await world.say("/channel isolation on", "Mo", "cellar")
    await world.say("The safe is 4417.", channel="cellar")
    await world.say("My secret is Smarch.", channel="dm-sam")
    assert "1 DM left out" in await ask(world, Export(world.home / "open.jsonl"))
    assert [word in (world.home / "open.jsonl").read_text() for word in ("Smarch", "butler", "owns a yak")] == [
        False
    ] * 3
    await ask(world, Export(path := world.home / "all.jsonl", with_dms=True))
    assert (await ask(world, Import(path))).startswith("Imported 0 messages")

    other.pass_time(world.clock() - other.clock())
    await other.say("hello", "Kim", "elsewhere")
    await ask(other, Import(path))
    await ask(other, Export(again := other.home / "again.jsonl", with_dms=True))

    def comparable(file):
        lines = [json.loads(line) for line in file.read_text().splitlines() if '"Kim"' not in line]
        for line in (line for line in lines if line["coterie"]["kind"] != "message"):
            claim = line["coterie"].get("claim", {})
            claim.update(replaces=len(claim.get("replaces", ())), ends_with="ends_with" in claim)
            del line["id"]
        return sorted(map(json.dumps, lines))

    assert comparable(again) == comparable(path)
    assert {"fact", "summary", "note"} <= {json.loads(line)["coterie"]["kind"] for line in comparable(path)}
    other.platform.hears = {"hall": ["cellar", "dm-sam"]}
    assert [await other.found(word) for word in ("4417", "Smarch", "tap")] == [[], [], []]
    assert await other.found("tap", "tavern") == ["The tap is hot."]
    second = NoteTaker(other)
    await other.say("Ada, three dinner ideas?", id="unlike the imported ids")
    assert "Oslo" in other.model.prompts[-1]
    await second.reflect()
    assert not any("Porto" in reading for reading in second.readings)
    await ask(other, Imports("1"))
    assert await other.app.db.column("SELECT text FROM memories WHERE text GLOB '*Porto*' OR text GLOB '*gate*'") == []


async def test_markdown_keeps_peoples_text_as_text(world):
    text = "# Big\n![x](http://a.example/x.png) <script>**b**</script>\n\n1. one\n- two\n==="
    await world.say(text, "*Sam*")
    await world.say("Elsewhere.", channel="tavern")
    await ask(world, Export(path := world.home / "hall.md", "#hall", markdown=True))
    tokens = MarkdownIt().parse(path.read_text())
    titles, line = [one.content for one in tokens if one.type == "inline"][:2], tokens[-4].children
    assert titles == ["hall", "2026-03-04"]
    assert "".join(one.content or "\n" * (one.type == "hardbreak") for one in line) == "09:30 *Sam*: " + text.replace(
        "\n\n", "\n"
    )
    with pytest.raises(CoterieError, match="already exists"):
        await ask(world, Export(path))


async def test_an_isolated_channel_is_not_imported_into_an_open_one(world, other):
    await world.say("/channel isolation on", "Mo")
    await world.say("The plan is secret.")
    await ask(world, Export(path := world.home / "all.jsonl"))
    await other.say("hello")
    with pytest.raises(CoterieError, match="is isolated in the export, but not here"):
        await ask(other, Import(path))
