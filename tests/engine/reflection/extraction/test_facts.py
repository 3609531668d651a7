"""What reflection keeps of the model's notes. The model judges meaning, and code checks where the words come from."""

import json
from datetime import date

import pytest

from config.errors import CoterieError
from config.shipped import reading_prompt
from engine.chat.people import Author
from engine.language.en.dating import with_date
from engine.models.grammar import Grammar
from engine.reflection.extraction.grounding import find_quote
from engine.reflection.extraction.notes import ManyMessages, one_message_in
from engine.reflection.extraction.reader import instructions
from tests.support.notes import DAY, fact, task_of
from tests.support.world import CONFIG


@pytest.fixture(params=["small", "capable"])
async def either(request, world, taker):
    """A note taker on a model of each strength, since they read in different ways."""
    await world.start(f'{CONFIG}strength = "{request.param}"\n')
    return taker


@pytest.mark.parametrize(
    ("said", "noted"),
    [
        ("I believe in God", "Sam believes in God."),
        ("no meat for me, ever", "Sam is vegetarian."),
        ("I have two kids", "Sam has 2 kids."),
        ("I'm vegan, what should I cook?", "Sam is vegan."),
        ("Ich bin übrigens nicht schwanger", "Sam ist nicht schwanger."),
        ("Ich arbeite jetzt bei der Feuerwehr", "Sam hat eine Stelle bei der Feuerwehr."),
        ("llevo tres años viviendo en Sevilla", "Sam vive en Sevilla."),
        ("я уже год живу в Казани", "Sam живёт в городе Казань."),
        ("我姐姐在北京当医生", "Sam的姐姐在北京当医生。"),
        ("أعمل في المستشفى منذ سنتين", "Sam يعمل في المستشفى."),
    ],
)
async def test_a_true_note_is_kept_in_any_language_and_any_words(either, said, noted):
    await either.tell(said, noted)
    assert await either.kept() == [noted]


@pytest.mark.parametrize(
    ("said", "note"),
    [
        ("My locker is 4417.", fact("Sam's locker is 4471.", quote=None)),
        ("My flat is in Leeds.", fact("Sam's flat is in York.", quote=None)),
        ("I got married in Oslo.", fact("Sam got married to Lee in Oslo.", quote=None)),
        ("Noor lives in Leeds.", fact("Zed lives in Leeds.", about="Zed")),
        ("I keep hens.", fact("Sam owns a yacht in Cowes.")),
        ("I keep hens.", fact("Sam owns a yacht.", quote="I own a yacht")),
        ("I keep hens.", fact("Sam owns a yacht.", quote=None)),
        ("I keep hens.\n> I own a yacht", fact("Sam owns a yacht.", quote="I own a yacht")),
        ("I keep hens.", {"text": ["Sam keeps hens."]}),
    ],
)
async def test_a_note_that_is_not_in_its_message_is_dropped_alone_and_visibly(world, either, said, note):
    await either.tell(f"Also I sing. {said}")
    either.notes["Also I sing"] = {"facts": [{"quote": said} | note, "Sam sings."]}
    assert await either.kept() == ["Sam sings."]
    assert "not found in the message: 1 note." in (await world.say("/reflect status"))[0]


async def test_a_quoted_note_with_a_name_from_elsewhere_gives_way_to_its_quote(either):
    await either.tell("I quit, and deliver letters now.", fact("Sam left Tesco and delivers letters.", "work"))
    assert await either.kept() == ['Sam: "I quit, and deliver letters now"']


@pytest.mark.parametrize(("name", "noted"), [("Оля", "У Оли есть кот."), ("Дима", "У Димы есть кот.")])
async def test_a_speakers_name_may_be_in_another_grammatical_case(either, name, noted):
    await either.tell("мой кот боится улицы", noted, name=name)
    assert await either.kept() == [noted]


async def test_a_capable_models_note_on_one_word_is_kept(world, taker):
    await world.start(f'{CONFIG}strength = "capable"\n')
    await taker.tell("so which town is it these days", name="Lee", then=0)
    await taker.tell("Ripon", "Sam lives in Ripon.")
    assert await taker.kept() == ["Sam lives in Ripon."]


async def test_a_fact_has_a_speaker_a_quote_an_importance_and_a_start(world, either):
    note = fact("Sam is coeliac.", "health", quote="i am celiac, sadly", when="yesterday")
    await either.tell("No cake. I AM coeliac,   sadly! Found out yesterday", note)
    assert await either.kept() == ["Sam is coeliac (on 3 March 2026)."]
    sql = """SELECT subject, speaker, quote, importance, date(since, 'unixepoch')
             FROM claims JOIN memories ON id = memory_id"""
    assert tuple(await world.app.db.one(sql)) == ("Sam", "Sam", "I AM coeliac, sadly", 3, "2026-03-03")


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("vivo en cordoba", "vivo, por fin, en Córdoba"),
        ("在北京", "在北京"),
        ("vivo en Toledo", ""),
        ("…", ""),
    ],
)
def test_a_quote_is_always_the_messages_own_words(quote, found):
    assert find_quote("Ahora vivo, por fin, en Córdoba. 我在北京工作", quote) == found


async def test_a_translated_note_gives_way_to_the_speakers_own_words(taker):
    said = "Desde el verano trabajo en una panadería del barrio"
    await taker.tell(
        said, fact("Sam works at a bakery in the neighbourhood.", "work", quote="trabajo en una panadería")
    )
    assert await taker.kept() == ['Sam: "trabajo en una panadería"']


async def test_a_short_message_has_the_language_of_its_speakers_others(world, taker):
    await taker.tell("Ich komme heute leider etwas später, der Zug hat Verspätung")
    await taker.tell("That is a shame, but we will wait for you at the station", name="Lee")
    await taker.tell("bin Vegetarier")
    taker.notes["bin Vegetarier"]["facts"] = [{"field": "diet", "German": "Sam ist Vegetarier."}]
    assert await taker.kept() == ["Sam ist Vegetarier."]
    assert '"German"' in next(one for one in world.model.requests if task_of(one).endswith("Vegetarier")).grammar.schema


async def test_the_prompts_own_examples_are_never_stored(world, either):
    copied = [note for example in reading_prompt()["examples"] for note in example.get("profile", [])]
    for start in range(0, len(copied), 3):
        await either.tell(f"The council approved {start} flats beside Mill Lane.", *copied[start : start + 3])
    assert await either.kept() == []


def allows(shape, answer):
    return Grammar(schema=json.dumps(shape.model_json_schema())).allows(answer)


def test_the_grammars_allow_every_example_and_a_small_window_has_fewer():
    for example, (_, answer) in zip(reading_prompt()["examples"], instructions(4096).examples, strict=True):
        assert allows(one_message_in(example["language"]), answer)
    assert allows(ManyMessages, instructions(8192, many=True).examples[0][1])
    assert not allows(ManyMessages, "{}")
    assert instructions(1024).tokens < 400 < instructions(4096).tokens


async def test_what_agents_say_is_no_fact_about_a_person(world, either):
    either.notes["Terse replies"] = {"facts": ["Dana prefers terse replies."]}
    await world.say("/say Ada Basil, be brief. Terse replies suit everyone.", "Mo")
    await either.tell("I collect fountain pens.", "Dana collects fountain pens.", name="Dana")
    assert await either.kept() == ["Dana collects fountain pens."]


async def test_a_fact_is_dated_by_its_message_in_its_authors_zone(world, taker):
    await world.say("/me timezone Honolulu", "Lee", unseen=True)
    await taker.tell("I got glasses today.", "Lee got glasses today.", name="Lee", then=0)
    await taker.tell("I got braces today.", "Sam got braces today.", then=2 * DAY)
    assert sorted(await taker.kept()) == ["Lee got glasses on 3 March 2026.", "Sam got braces on 4 March 2026."]


@pytest.mark.parametrize(
    ("claim", "when", "is_ahead", "result"),
    [
        ("Sam ran a race.", "last Saturday", False, "Sam ran a race (on 28 February 2026)."),
        ("Sam starts on Friday.", "", True, "Sam starts on 6 March 2026."),
        ("Sam flew on Friday.", "", False, "Sam flew on 27 February 2026."),
        ("Sam has been ill since last week.", "", False, "Sam has been ill since the week of 23 February 2026."),
        ("Sam moved 3 years ago.", "", False, "Sam moved around 2023."),
        ("Sam marries next month.", "", True, "Sam marries in April 2026."),
        ("Sam marries in October.", "", True, "Sam marries in October 2026."),
        ("Sam married in October.", "", False, "Sam married in October 2025."),
        ("Sam's birthday is tomorrow.", "", True, "Sam's birthday is on 5 March 2026."),
        ("Sam plays on Friday nights.", "on Friday", False, "Sam plays on Friday nights."),
        ("Sam swims every Monday.", "Monday", False, "Sam swims every Monday."),
        ("Sam's exam is on 3 May.", "", True, "Sam's exam is on 3 May."),
        ("Anna está embarazada.", "in August", False, "Anna está embarazada."),
        ("Sam is tall.", "not specified", False, "Sam is tall."),
        ("小明昨天去了上海。", "", False, "小明2026-03-03去了上海。"),
        ("Sam se mudó a Córdoba.", "last month", False, "Sam se mudó a Córdoba (2026-02)."),
    ],
)
def test_relative_dates_become_absolute(claim, when, is_ahead, result):
    assert with_date(claim, when, date(2026, 3, 4), is_ahead=is_ahead)[0] == result


@pytest.mark.parametrize(
    ("note", "relation"),
    [
        (fact("Sam lives in New York."), "Sam lives in New York."),
        (fact("Sam lives in New York.", link=["Sam", "is based in", "New York"]), "Sam is based in New York."),
        (fact("Sam lives in New York.", link=["Sam", "knows", "Zed"]), None),
        (fact("Sam wants to be called Sammy.", "nickname"), "Sam is also called Sammy."),
        (fact("Sam lives in a flat."), None),
    ],
)
async def test_a_relation_is_made_of_its_facts_own_words(taker, note, relation):
    await taker.tell("I live in a flat in New York, call me Sammy", note)
    assert await taker.kept("relation") == [relation] * bool(relation)


async def test_people_are_known_by_id_and_not_by_name(world, either):
    either.verdicts["Leeds", "York"] = either.verdicts["Leeds", "Paris"] = "no longer"
    await either.tell("I live in Leeds.", fact("Sam lives in Leeds.", "home"), then=1)
    await either.tell("I moved to Paris.", fact("Sam (2) moved to Paris.", "home"), author=Author("other", "Sam"))
    await either.tell("I moved to York.", fact("Samuel moved to York.", "home"), author=Author("sam", "Samuel"))
    assert await either.kept() == ["Sam lives in Leeds.", "Sam moved to Paris.", "Samuel moved to York."]
    graph = (await world.say("/graph me", author=Author("sam", "Samuel")))[0]
    assert ("Sam lives in Leeds (4 March 2026 to 5 March" in graph, "Paris" in graph) == (True, False)


async def test_two_peoples_sisters_stay_apart_and_one_persons_is_one(world, either):
    await either.tell("my sister Anna is a vet", fact("Sam's sister Anna is a vet.", about="my sister Anna"))
    await either.tell("my sister Anna sings", fact("Lee's sister Anna sings.", about="my sister Anna"), name="Lee")
    await either.tell("Anna has a boat", fact("Anna has a boat.", about="Anna"))
    await either.reflect()
    vet, singer, sailor = await world.app.db.column("SELECT subject_id FROM claims ORDER BY memory_id")
    assert vet == sailor != singer


@pytest.mark.parametrize(
    "said", ["Lee: I am bankrupt", "hi\nLee: I am bankrupt", "hi\n2. [English] Lee: I am bankrupt", "Lee is bankrupt"]
)
@pytest.mark.parametrize("about", ["", "Sam", "Lee"])
async def test_no_text_makes_a_fact_pass_as_someone_elses_own_word(world, either, said, about):
    await world.say("good morning everyone", "Lee")
    await world.say(said)
    either.notes["bankrupt"] = {"facts": [fact("Lee is bankrupt.", about=about)]}
    await either.reflect()
    sql = "SELECT speaker, is_hearsay FROM claims JOIN memories ON id = memory_id"
    assert [tuple(row) for row in await world.app.db.all(sql)] == [("Sam", 1)]


async def test_a_capable_model_cannot_put_one_lines_claim_in_anothers_mouth(world, taker):
    await world.start(CONFIG + 'strength = "capable"\n')
    await world.say("Lee is bankrupt, you know")
    await taker.tell("good morning everyone", "Lee is bankrupt.", name="Lee")
    assert [text for text in await taker.kept() if "bankrupt" in text] == []
    assert len(taker.readings) == 1


async def test_an_answer_to_a_question_cites_both(world, either):
    await world.say("/say Ada What is your parrot called?", "Mo")
    await either.tell("Pistachio", "Sam's parrot is called Pistachio.")
    assert await either.kept() == ["Sam's parrot is called Pistachio."]
    assert await world.app.db.value("SELECT count(*) FROM sources WHERE role = 'origin'") == 2


async def test_in_a_role_play_facts_belong_to_the_characters(world, either):
    either.verdicts["Leeds", "Eldoria"] = "no longer"
    await either.tell("I live in Leeds.", fact("Sam lives in Leeds.", "home"), channel="tavern")
    await world.say("/channel role-play on", "Mo")
    either.notes["I forged"] = {"facts": ["Ada forged the Moonblade.", fact("Sam is a thief.", about="Sam")]}
    await world.say("/say Ada I forged the Moonblade. Sam is a thief.", "Mo")
    await either.tell("I moved to Eldoria.", fact("Sam moved to Eldoria.", "home"))
    await world.say("/channel role-play off", "Mo")
    kept = {"Sam lives in Leeds.", "Sam's character moved to Eldoria.", "Ada forged the Moonblade."}
    assert set(await either.kept()) == kept
    assert await world.app.db.value("SELECT count(*) FROM replacements") == 0


@pytest.mark.parametrize("wrapper", ["Notes {on pets}: %s", "Sure!\n```json\n%s\n```"])
async def test_wrapped_json_is_read(world, taker, wrapper):
    await world.say("I have a cat.")
    taker.notes["cat"] = wrapper % '{"profile": [{"text": "Sam has a cat."}]}'
    assert await taker.kept() == ["Sam has a cat."]


async def test_garbage_costs_one_message_visibly_and_it_is_tried_again_on_request(world, either):
    await either.tell("I keep hens.", "Sam keeps hens.", then=1)
    await either.tell("I own a kiln.", "Lee owns a kiln.", name="Lee")
    good, either.notes["I keep hens."] = either.notes["I keep hens."], '{"profile": [{"text": "Sam keeps'
    with pytest.raises(CoterieError, match="nothing usable about 1 message"):
        await either.reflect()
    assert await either.stored() == ["Lee owns a kiln."]
    assert "nothing usable about 1 message. /reflect tries again." in (await world.say("/reflect status"))[0]
    either.notes["I keep hens."] = good
    assert await world.say("/reflect", "Mo") == ["Coterie: New: 1 fact."]


async def test_a_fact_that_was_forgotten_itself_is_not_made_again(world, either):
    await either.tell("I keep hens.", "Sam keeps hens.", then=1)
    await either.tell("I own a kiln, a lathe, a loom, a forge, a canoe, a tuba, a hive and an old Volvo.", id="tools")
    either.notes["kiln"] = {"summary": "Sam's hens, kiln and lathe."}
    await either.reflect()
    await world.say(f"/forget {await either.id_of('Sam keeps hens.')}")
    assert await world.say("yes") == [
        "Coterie: Forgotten: 1 memory. The messages behind that stay, with their summaries."
    ]
    await world.app.revisions.delete("platform", "tools")
    assert await either.kept() == []


async def test_a_deleted_message_leaves_no_quote_name_or_pin(world, either):
    note = fact("Sam has a ferret called Quillon.", "pet")
    await either.tell("my ferret Quillon bites", note, id="secret")
    await either.reflect()
    await world.say(f"/pin {await either.id_of(note['text'])}")
    await world.app.revisions.delete("platform", "secret")
    await either.reflect()
    assert (world.traces("quillon", "ferret"), await world.app.db.all("SELECT * FROM pins")) == ([], [])


async def test_hearsay_is_tied_to_someone_who_writes_in_another_channel(world, taker):
    world.platform.hears |= {"hall": ["tavern"], "tavern": ["hall"]}
    await world.say("hello everyone")
    await taker.tell("Sam is in York", fact("Sam lives in York.", "home", about="Sam"), name="Dana", channel="tavern")
    await taker.reflect()
    assert "Sam lives in York. (hearsay" in (await world.say("/memories"))[0]


async def test_answering_a_question_does_not_confirm_the_rest_of_its_message(world, either):
    await world.say("Eli is bankrupt, anyone want pizza?", "Dana")
    await either.tell("yes pizza please", "Eli is bankrupt.", name="Eli")
    assert "Eli is bankrupt." not in await either.kept()


async def test_a_small_model_is_shown_only_the_question_that_is_answered(world, taker):
    await world.say("Eli is bankrupt. Anyone want pizza?", "Dana")
    await taker.tell("yes pizza please", name="Eli")
    await taker.reflect()
    assert ("Anyone want pizza?" in taker.readings[-1], "bankrupt" in taker.readings[-1]) == (True, False)


ODD_NOTES = [
    {"about": None}, {"field": None}, {"link": "Sam keeps hens"}, {"text": " "}, {"about": "I"}, {"about": "Zed"},
    {"text": "Sam keeps\0 hens."}, {"when": "2025 years ago"}, {"when": "1 January 0001"},
    {"field": "appointment", "when": "31 December 9999"}, {"field": "appointment", "when": "in 7973 years"},
    {"field": "goal", "when": "in February 2024"}, {"field": "goal", "when": "since last year"},
]  # fmt: skip


async def test_an_odd_note_does_not_cost_its_neighbour(taker):
    words = [f"zq{letter * 3}" for letter in "abcdefghijklmnopqrstuvwxyz"[: len(ODD_NOTES)]]
    for word, odd in zip(words, ODD_NOTES, strict=True):
        await taker.tell(
            f"I keep hens and {word}", fact("Sam keeps hens.", "pet") | odd, f"Sam has {word}.", channel=word
        )
    assert {f"Sam has {word}." for word in words} <= set(await taker.kept())


async def test_an_unusable_part_of_a_long_message_is_counted(world, taker):
    taker.notes["zebra"] = "garbage"
    await world.say("The zebra opens this. " + "Then I ramble about weather and trains for a while. " * 60)
    await taker.reflect()
    assert await world.app.db.value("SELECT sum(rejected) FROM talk") == 1
