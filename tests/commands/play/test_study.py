"""Quizzes, and Office files as sources."""

import asyncio
import json
from io import BytesIO

import docx
import pptx

from tests.support.documents import picture, saved
from tests.support.world import eventually

NOTES = "The old mill on the river was built in 1742. Its wheel is made of seasoned oak."
MILL = json.dumps({"answer": "1742", "question": "When was the old mill built?"})
WHEEL = json.dumps({"answer": "seasoned oak", "question": "What is the mill's wheel made of?"})


async def test_what_was_missed_comes_back_when_it_is_due(world):
    await world.upload("mill.txt", NOTES)
    world.model.replies += [MILL, '{"student": "different"}', WHEEL, '{"student": "same"}']
    assert (await world.say("/quiz mill"))[0].startswith("Ada: Sam, 1/5: When was the old mill built?\n(Just write")
    assert "a part of a quiz" in (await world.say("/retry"))[0]
    assert await world.say("1900", "Lee") == []
    marked, asked = await world.say("1900")
    assert marked == "Ada: ❌ 1742\n> The old mill on the river was built in 1742.\n(mill.txt, line 1)"
    assert "wheel" in asked
    await world.start()
    assert "1 right of 2" in (await world.say("oak"))[-1]
    assert "nothing is due" in (await world.say("/quiz"))[0]
    world.pass_time(601)
    await eventually(lambda: "time to go over 1 question" in world.platform.lines()[-1])
    assert await world.say("/quiz") == ["Ada: Sam, 1/5: When was the old mill built?"]
    assert (await world.say("Ada, why that?"))[0].startswith("Ada: Reply")
    assert (await world.say("1742"))[0].startswith("Ada: ✅")
    assert "(missed 1 time)" in (await world.say("/quiz status", unseen=True))[0]
    for line in ("/docs remove mill.txt", "yes"):
        await world.say(line)
    assert await world.app.db.all("SELECT * FROM flashcards") == []


async def test_an_abandoned_quiz_still_brings_back_what_was_missed(world):
    await world.upload("mill.txt", NOTES)
    world.model.replies += [MILL, '{"student": "different"}', WHEEL]
    for line in ("/quiz", "1900"):
        await world.say(line)
    world.pass_time(86400)
    await eventually(lambda: "time to go over" in world.platform.lines()[-1])


async def test_a_quiz_that_is_stopped_while_the_model_works_stays_stopped(world):
    await world.upload("mill.txt", NOTES)
    world.model.replies.append([release := asyncio.Event(), MILL])
    await world.send("/quiz")
    await world.model.started.wait()
    await world.send("/quiz stop")
    await eventually(lambda: "0 right of 0" in world.platform.lines()[-1])
    release.set()
    await world.settle()
    assert await world.app.db.all("SELECT 1 FROM flashcards UNION SELECT 1 FROM quizzes") == []


async def test_an_answer_that_the_source_lacks_makes_no_question(world):
    await world.upload("mill.txt", NOTES)
    world.model.fallback = lambda request: json.dumps({"answer": "Napoleon", "question": "Who built the mill?"})
    assert "no sound question" in (await world.say("/quiz"))[0]


async def test_a_question_from_a_dm_is_not_asked_in_a_channel(world):
    await world.say(NOTES, channel="dm-sam")
    world.model.replies.append(MILL)
    await world.say("/quiz talk", channel="dm-sam")
    assert "nothing new" in (await world.say("/quiz"))[0]


async def test_word_is_cited_by_heading_and_paragraph_and_pictures_in_office_files_are_read(world):
    word, slides = docx.Document(), pptx.Presentation()
    word.add_heading("Results", 1)
    word.add_paragraph("The sample was taken in May.")
    word.add_picture(BytesIO(saved(picture("Iron is low"), "PNG")))
    slides.slides.add_slide(slides.slide_layouts[6]).shapes.add_picture(
        BytesIO(saved(picture("Zinc is high"), "PNG")), 0, 0
    )
    await world.upload("lab.docx", saved(word))
    await world.upload("lab.pptx", saved(slides))
    for question, place, text in (
        ("iron", "lab.docx, “Results”, paragraphs 1–2", "Iron is low"),
        ("zinc", "lab.pptx, slide 1", "Zinc is high"),
    ):
        await world.say(f"Ada, how is the {question}?")
        assert text in world.model.prompts[-1].partition(f"[{place}]")[2]
