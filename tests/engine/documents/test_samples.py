"""Real files from other projects, where they lie beside the checkout. Their README says what each must give."""

import re
import unicodedata

import pytest

from tests.support.command_line import ROOT
from tests.support.world import CONFIG

SAMPLES = ROOT.parent / "shared" / "samples"
pytestmark = pytest.mark.skipif(not SAMPLES.exists(), reason="the sample files are not beside this checkout")

ORDINALS = {"first": 1, "second": 2, "sixth": 6, "eighth": 8}


def bare(text):
    return " ".join(unicodedata.normalize("NFKC", text).replace("|", " ").casefold().split())


@pytest.mark.long
@pytest.mark.extended
async def test_each_sample_gives_what_its_row_says(world):
    table = (SAMPLES / "README.md").read_text("utf-8").partition("## Character cards")[0]
    rows = re.findall(r"(?m)^\| (\S+\.\w+) \|.*\| (.*) \|$", table)
    assert len(rows) >= 19
    for name, expected in (row for row in rows if not row[0].endswith(".mp3")):
        [outcome] = await read(world, name)
        found = await world.app.db.all(
            """SELECT memories.text, page FROM passages JOIN memories ON id = memory_id
               WHERE document_id IN (SELECT id FROM memories WHERE kind = 'file' AND text = ?)""",
            (name,),
        )
        if expected.startswith("Refusal"):
            assert ("password-protected" in outcome, found) == (True, []), name
            continue
        phrases = re.findall(r"""[`"]([^`"]+)[`"](?:, (?:page |slide )?(\d|first|second|sixth|eighth))?""", expected)
        assert phrases, name
        for phrase, place in phrases:
            pages = [page for text, page in found if bare(phrase) in bare(text)]
            assert int(ORDINALS.get(place, place)) in pages if place else pages, (name, phrase)
            assert name != "mail.eml" or len(pages) == 1
            assert name in (await world.type(f"/recall {phrase}"))[0], (name, phrase)
        assert not any(re.search(r"<(?:div|script)|\\par\b", text) for text, _ in found), name


async def read(world, name):
    return await world.type(f"/read {SAMPLES / name}", seconds=200)


async def test_a_voice_message_is_what_its_sender_said_and_a_recording_is_a_document(world):
    await world.start(CONFIG + '[pool]\nwhisper = "openai/whisper-tiny"\n')
    voice = world.platform.attach("voice-message.ogg", (SAMPLES / "speech.mp3").read_bytes(), is_voice=True)
    await world.send("", channel="dm-sam", attachments=(voice,))
    await world.start()
    await world.settle("dm-sam", seconds=300)
    assert re.search(r"(?i)Sam: .*(three|3)\W+(four|4)\W+(five|5)\W*$", world.model.prompts[-1])
    assert world.platform.lines() == ["Ada: Reply 1."]
    assert await read(world, "speech.mp3") == ["Coterie: Read speech.mp3: 1 passage."]
    assert re.search(r"(?i)(three|3)\W+(four|4)", (await world.type("/docs show speech"))[0])
