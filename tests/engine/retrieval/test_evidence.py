"""How recalled memories are put to the model, and what it is told about answering from them."""

from importlib.resources import files

import pytest

from engine.chat.threads import open_thread
from engine.memory.index.language_fit import embedder_mismatch
from engine.services.maintenance import catch_up_index
from engine.work.progress import ignore_progress
from tests.support.notes import DAY, fact


async def test_yesterday_is_dated_from_the_day_on_which_it_was_said(world, taker):
    await taker.tell("I adopted a greyhound yesterday", name="Dana", then=9 * DAY)
    await world.chatter()
    prompt = await taker.prompt_for("when did Dana adopt the greyhound?")
    assert '- Dana wrote on 4 March 2026: "I adopted a greyhound yesterday [3 March 2026]"' in prompt


async def test_an_outdated_message_is_marked_with_what_replaced_it(world, taker):
    taker.verdicts["bakery", "library"] = "no longer"
    await taker.tell("I work at the bakery", fact("Dana works at the bakery.", "work"), name="Dana")
    await taker.tell("new job! the library has me now", fact("Dana works at the library.", "work"), name="Dana")
    await taker.reflect()
    await world.chatter()
    prompt = await taker.prompt_for("did Dana ever work at the bakery?")
    assert '"I work at the bakery" Later, Dana wrote on 5 March 2026: "new job! the library has me now"' in prompt


async def test_a_question_for_a_list_gathers_more_than_another(world, taker):
    for number in range(14):
        await taker.tell(f"I have read the novel called Volume{number}", name="Dana")
    await world.chatter()
    assert (await taker.prompt_for("did Dana read a novel?")).count("Volume") == 8
    await world.chatter()
    assert (await taker.prompt_for("how many novels has Dana read?")).count("Volume") == 14


async def test_a_question_about_the_wrong_person_is_pointed_out(world, taker):
    await taker.tell("good morning everyone", name="Eli")
    await taker.tell("I ran the marathon in Rotterdam", name="Dana")
    await world.chatter()
    assert "The closest line is Dana's own" in await taker.prompt_for("when did Eli run the marathon in Rotterdam?")
    assert "The closest line" not in await taker.prompt_for("when did Dana run the marathon in Rotterdam?")


async def test_the_note_on_answering_names_the_askers_language(world, taker):
    assert "Reply in German." in await taker.prompt_for("wie heißt eigentlich die Schwester von Dana?")


async def test_a_short_questions_language_is_told_from_what_it_recalls(world, taker):
    await taker.tell("Ahora trabajo en una panadería del centro", name="Dana")
    await world.chatter()
    assert "Reply in Spanish." in await taker.prompt_for("¿Dónde trabaja Dana?")
    await world.chatter()
    assert "Reply in" not in await taker.prompt_for("where does Dana work?")


async def test_a_dm_is_not_called_a_group_chat(world, taker):
    assert "group chat" in await taker.prompt_for("hello")
    assert "group chat" not in await taker.prompt_for("hello", channel="dm-sam")


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("Запасной ключ лежит в гараже", "гараж"),
        ("المفتاح الاحتياطي في المرآب تحت الصندوق", "مفتاح"),
        ("המפתח הרזרבי נמצא במחסן", "מחסן"),
    ],
)
async def test_a_message_is_recalled_by_another_form_of_its_word(world, said, asked):
    await world.say(said)
    await world.chatter()
    assert await world.found(asked) == [said]


async def test_a_date_in_another_language_finds_that_days_talk(world):
    for text in ("Wir haben den Zaun gestrichen", "Wir haben die Hecke geschnitten", "Wir haben das Dach geflickt"):
        await world.say(text)
        world.pass_time(DAY)
    await world.indexed()
    assert (await world.found("Was haben wir vorgestern gemacht?"))[0] == "Wir haben die Hecke geschnitten"


async def test_a_home_whose_talk_does_not_fit_its_embedder_is_told(world):
    world.embedder.english_only = True
    await world.chatter(20)
    assert not await embedder_mismatch(world.app.db, world.embedder)
    for number in range(12):
        await world.send(f"Сегодня у нас в городе идёт дождь номер {number}")
    await world.indexed()
    assert "38% of recent messages are in Russian" in (await world.say("/status", "Op"))[0]
    world.embedder.english_only = False
    assert not await embedder_mismatch(world.app.db, world.embedder)


async def test_an_upgrade_adds_stems_to_what_is_stored(world):
    await world.say(said := "Запасной ключ лежит в гараже")
    await world.indexed()
    async with world.app.db.transaction() as tx:
        await tx.run("UPDATE memories SET terms = substr(terms, 1, instr(terms, ' _l '))")
    assert await world.found("гараж") == []
    async with world.app.db.transaction() as tx:
        await tx.run(files("engine.storage").joinpath("migrations/015_profiles.sql").read_text().rpartition("END;")[2])
    await world.start()
    await catch_up_index(world.app, ignore_progress)
    assert await world.found("гараж") == [said]
    async with world.app.db.transaction() as tx:
        await world.app.memory.forgetting.forget_threads(tx, [await open_thread(tx, world.place())])
    assert await world.app.db.value("""SELECT count(*) FROM keywords WHERE keywords MATCH '"_tгараж"'""") == 0
