"""What reflection keeps as facts, whatever the model notes. Names such as M1 are those of known failures."""

import json
from datetime import date

import pytest
from engine.reflection.extraction.dating import dated
from engine.reflection.replacing import replaces

from config.shipped import prompts
from engine.chat.people import Author
from tests.support.notes import DAY


async def test_fifty_turns_that_repeat_a_fact_cost_nothing_and_leave_one_copy(world, taker):
    await taker.tell("I have a tortoise called Gus.", "Sam has a tortoise called Gus.")
    assert await taker.kept() == ["Sam has a tortoise called Gus."]
    taker.reply, asked = "Fine! And you have a tortoise called Gus, who adores dandelions.", len(taker.tasks)
    for number in range(50):
        await world.say(["Ada, how are you?", "haha nice", "ok, thanks", "lovely weather today"][number % 4])
    assert (await taker.kept(), len(taker.tasks)) == (["Sam has a tortoise called Gus."], asked)

    world.pass_time(DAY)
    await world.say("Ada, what do you know of my tortoise?")
    await taker.tell("My tortoise Gus is awake.", "Sam has a tortoise, Gus.", "Gus adores dandelions.")
    assert await taker.kept() == ["Sam has a tortoise called Gus."]
    sql = "SELECT count(*) FROM sources JOIN memories ON id = memory_id WHERE kind = 'fact'"
    assert await world.app.db.value(sql) == 2


async def test_the_prompts_own_example_is_never_stored(world, taker):
    example = json.loads(prompts()["digest"].format().rpartition("Notes:\n")[2])
    taker.notes = {"": example}
    await taker.tell("ok, thanks")
    await taker.reflect()
    assert taker.tasks == []
    await taker.tell("The council approved twelve flats, a clinic, bicycle racks, lamps and benches beside Mill Lane.")
    await taker.reflect()
    assert len(taker.tasks) == 1
    assert await world.app.db.value("SELECT count(*) FROM memories WHERE kind IS NOT NULL") == 0


async def test_only_a_true_replacement_retires_a_fact_and_its_history_stays(world, taker):
    await taker.tell("I work at the bakery.", "Sam works at the bakery.")
    await taker.tell("I run the bakery's website now.", "Sam runs the bakery's website.")
    await taker.tell("I live in rainy Leeds.", "Sam lives in Leeds.")
    await taker.tell("I just moved to Bristol.", "Sam moved to Bristol.", id="move")
    await taker.tell("I moved to Paris.", "Sam moved to Paris.", author=Author("not-sam", "Sam"))
    await taker.reflect()
    assert "until" not in (shown := (await world.say("/recall bakery"))[0])
    assert ("Sam works at the bakery." in shown, "Sam runs the bakery's website." in shown) == (True, True)
    assert "fact, until 7 March 2026) Sam: Sam lives in Leeds." in (await world.say("/recall Leeds"))[0]
    assert "until" not in (await world.say("/recall Bristol"))[0]
    world.platform.hears["tavern"] = ["hall"]
    now = await taker.prompt_for("where does Sam live?", "Lee", "tavern")
    assert ("Sam moved to Bristol." in now, "Sam lives in Leeds." in now) == (True, False)
    then = await taker.prompt_for("where did Sam live before?", "Lee", "tavern")
    assert "(no longer so since 7 March 2026) Sam lives in Leeds." in then
    await world.app.revisions.delete("platform", "move")
    assert "until" not in (await world.say("/recall Leeds"))[0]


async def test_a_move_told_in_a_dm_retires_nothing_in_public(world, taker):
    world.platform.hears["dm-sam"] = ["hall"]
    await taker.tell("I live in Leeds.", "Sam lives in Leeds.")
    await taker.tell("I moved to Bristol.", "Sam moved to Bristol.", channel="dm-sam")
    await taker.reflect()
    assert "until" in (await world.say("/recall Leeds", channel="dm-sam"))[0]
    public = (await world.say("/recall where Sam lives"))[0]
    assert ("Sam lives in Leeds." in public, "until" in public, "Bristol" in public) == (True, False, False)


@pytest.mark.parametrize(
    ("earlier", "later", "is_change", "replaced"),
    [
        ("Sam works at the bakery.", "Sam runs the bakery's website.", True, False),
        ("Sam works at the bakery.", "Sam quit the bakery and drives buses.", True, True),
        ("Sam runs the bakery's website.", "Sam quit the bakery.", True, False),
        ("Sam visited the bakery.", "Sam quit the bakery.", True, False),
        ("Sam works at the bakery.", "Sam left his keys at the bakery.", True, False),
        ("Sam works at Acme.", "Sam started a new job at Globex.", True, True),
        ("Sam works at Acme.", "Sam works at the library.", False, False),
        ("Sam works at Acme.", "Sam now works as an engineer.", True, False),
        ("Sam lives in Leeds.", "Sam lives in England.", False, False),
        ("Sam lives in Leeds.", "Sam's sister moved to Oslo.", True, False),
        ("Sam moved to Leeds in 2019.", "Sam moved to York (in May 2026).", True, True),
        ("Sam's locker is 4417.", "Sam's locker number is 9920.", False, True),
        ("The door code is 4471.", "The door code changed to 9920", True, True),
        ("Sam's favourite colour is blue.", "Sam's favorite color is green.", False, True),
        ("Sam's dog is old.", "Sam's dog is a beagle.", False, False),
        ("Sam has a cat named Mog.", "Sam now has a dog named Rex.", True, False),
        ("Sam eats meat.", "Sam does not eat meat anymore.", True, True),
        ("Sam plays the oboe.", "Sam no longer plays the oboe.", True, True),
        ("Sam lives in Leeds.", "Sam's parents moved to York.", True, False),
        ("Sam lives in Leeds.", "Sam moved to the night shift.", True, False),
        ("Sam has a dog.", "Sam left the dog with Rob.", True, False),
        ("Sam's wife works at Acme.", "Sam quit Acme.", True, False),
        ("Sam is 34 years old.", "Sam's daughter turned 5.", False, False),
        ("Sam is 34 years old.", "Sam turned 35.", False, True),
        ("Sam owns a Volvo.", "Sam sold the Volvo.", True, True),
    ],
)
def test_what_replaces_what(earlier, later, is_change, replaced):
    assert replaces(later, earlier, "Sam", is_change=is_change) == replaced


async def test_what_agents_tell_each_other_is_no_fact_about_a_person(world, taker):
    await world.say("/say Ada Basil, be brief. Terse replies suit everyone.", "Mo")
    wrong = "Dana wants Basil to be brief.", "Dana prefers terse replies.", "Ada wants terse replies."
    await taker.tell("I collect fountain pens.", *wrong, "Dana collects fountain pens.", name="Dana")
    assert await taker.kept() == ["Dana collects fountain pens."]
    assert "be brief" in taker.tasks[0]


async def test_a_fact_is_dated_by_its_message_in_its_authors_zone(world, taker):
    await world.say("/me timezone Honolulu", "Lee", unseen=True)
    await taker.tell("I saw the optician today.", "Lee saw the optician.", name="Lee", then=0)
    await taker.tell("I saw the dentist today.", "Sam saw the dentist today.", then=2 * DAY)
    assert sorted(await taker.kept()) == [
        "Lee saw the optician (on 3 March 2026).",
        "Sam saw the dentist on 4 March 2026.",
    ]


@pytest.mark.parametrize(
    ("claim", "source", "result"),
    [
        ("Sam ran a race.", "I ran a race last Saturday", "Sam ran a race (on 28 February 2026)."),
        ("Sam starts on Friday.", "I start on Friday", "Sam starts on 6 March 2026."),
        ("Sam flew on Friday.", "I flew on Friday", "Sam flew on 27 February 2026."),
        (
            "Sam has been ill since last week.",
            "ill since last week",
            "Sam has been ill since the week of 23 February 2026.",
        ),
        ("Sam moved 3 years ago.", "I moved 3 years ago", "Sam moved around 2023."),
        ("Sam marries next month.", "I marry next month", "Sam marries in April 2026."),
        ("Sam is getting married.", "I'm getting married on Saturday", "Sam is getting married (on 7 March 2026)."),
        ("Sam marries in October.", "I get married in October", "Sam marries in October 2026."),
        ("Sam married in October.", "I got married in October", "Sam married in October 2025."),
        ("Sam flies to Rome on Friday.", "I fly to Rome on Friday", "Sam flies to Rome on 6 March 2026."),
        ("Sam's birthday is tomorrow.", "My birthday is tomorrow", "Sam's birthday is on 5 March 2026."),
        ("Sam plays on Friday nights.", "I play on Friday nights", "Sam plays on Friday nights."),
        ("Sam sails on Friday 13 March.", "I sail on Friday 13 March", "Sam sails on Friday 13 March."),
        ("Sam got a dog yesterday.", "I got a dog", "Sam got a dog."),
        ("Sam swims every Monday.", "I swim every Monday", "Sam swims every Monday."),
        ("Sam's exam is on 3 May.", "my exam is on 3 May", "Sam's exam is on 3 May."),
        ("小明昨天去了上海。", "我昨天去了上海", "小明2026-03-03去了上海。"),
    ],
)
def test_relative_dates_become_absolute(claim, source, result):
    assert dated(claim, source, date(2026, 3, 4))[0] == result


@pytest.mark.parametrize(
    ("said", "noted", "kept"),
    [
        ("Hello Lee, I adopted a greyhound!", "Sam greeted Lee warmly.", None),
        ("The greyhound makes me so proud and thankful.", "Sam feels proud and thankful.", None),
        ("My locker is 4417.", "Sam's locker is 4471.", None),
        ("My flat is in Leeds.", "Sam's flat is in York.", None),
        ("I don't like olives.", "Sam likes olives.", None),
        ("I don't like olives.", "Sam does not like olives.", "Sam does not like olives."),
        ("I grow olives.", "Sam does not grow olives.", None),
        ("My sister is a vet.", "Sam is a vet.", None),
        ("You are a gifted pianist.", "Sam is a gifted pianist.", None),
        ("If I owned a yacht, I'd sail off.", "Sam owns a yacht.", None),
        ("I keep hens. Do I own a yacht?", "Sam owns a yacht.", None),
        ("I keep hens.\n> I own a yacht", "Sam owns a yacht.", None),
        ("I hate olives.", "Sam loves olives.", None),
        ("I used to smoke.", "Sam smokes.", None),
        ("I quit smoking.", "Sam quit smoking.", "Sam quit smoking."),
        ("I might move to Berlin.", "Sam moved to Berlin.", None),
        ("I'm gonna submit my novel.", "Sam submitted his novel.", None),
        ("I think my sister is pregnant.", "Sam is pregnant.", None),
        ("I got married in Oslo.", "Sam got married to Lee in Oslo.", None),
        ("My printer keeps jamming.", "Sam's printer keeps jamming.", None),
        ("I can't eat gluten.", "Sam cannot eat gluten.", "Sam cannot eat gluten."),
        ("I'm vegan, what should I cook?", "Sam is vegan.", "Sam is vegan."),
        ("I'm diabetic, give me a recipe", "Sam is diabetic.", "Sam is diabetic."),
        ("When I was ten I lived in Peru.", "Sam lived in Peru.", "Sam lived in Peru."),
        ("I act as treasurer for the rowers.", "Sam acts as treasurer.", "Sam acts as treasurer."),
        ("I have two kids", "Sam has two kids.", "Sam has two kids."),
        ("I'm 34", "Sam is 34 years old.", "Sam is 34 years old."),
        ("no I row for Leeds", "He rows for Leeds.", "Sam rows for Leeds."),
        ("I keep hens.", "Lee keeps hens.", "Sam keeps hens."),
        ("btw the gate code is 7731", "Sam's gate code is 7731.", "The gate code is 7731"),
        ("Lee plays the tuba.", "Lee plays the tuba.", "Lee plays the tuba."),
        ("我姐姐在北京当医生", "Sam的姐姐在北京当医生。", "Sam的姐姐在北京当医生。"),
    ],
)
async def test_a_fact_is_checked_against_its_source_and_has_to_be_worth_keeping(world, taker, said, noted, kept):
    await world.say("The ferry timetable looks odd.", "Lee")
    await taker.tell(said, noted)
    assert await taker.kept() == [kept] * bool(kept)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("I hate olives.", "I love olives."),
        ("My wife is a nurse.", "I am a nurse."),
        ("I want a tortoise.", "I have a tortoise."),
    ],
)
async def test_facts_that_share_their_words_are_not_merged(world, taker, first, second):
    third_person = {
        "I hate": "Sam hates",
        "I love": "Sam loves",
        "My": "Sam's",
        "I am": "Sam is",
        "I want": "Sam wants",
        "I have": "Sam has",
    }
    noted = [
        next(text.replace(own, told) for own, told in third_person.items() if own in text) for text in (first, second)
    ]
    for text, fact in zip((first, second), noted, strict=True):
        await taker.tell(text, fact)
    assert await taker.kept() == noted


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("Please don't call me Sammy", None),
        ("It's not true that Rob lives in Leeds", None),
        ("My wife is Italian", None),
        ("I gave my dog Benadryl", None),
        ("Anyway Rob lives in New York", "Rob lives in New York."),
        ("I went skating with my sister Noor", "Noor is sister of Sam."),
    ],
)
async def test_relations_that_are_stated_outright(world, taker, said, kept):
    await taker.tell(said)
    assert await taker.kept("relation") == [kept] * bool(kept)


async def test_people_are_known_by_id_and_not_by_name(world, taker):
    await taker.tell("I live in Leeds.", "Sam lives in Leeds.", then=1)
    await taker.tell("I keep geese.", "Sam (2) keeps geese.", author=Author("other", "Sam"))
    await taker.tell("I moved to York.", "Samuel moved to York.", author=Author("sam", "Samuel"))
    assert await taker.kept() == ["Sam lives in Leeds.", "Sam keeps geese.", "Samuel moved to York."]
    assert (
        "Sam lives in Leeds (4 March 2026 to 5 March"
        in (await world.say("/graph me", author=Author("sam", "Samuel")))[0]
    )


async def test_an_answer_to_an_agents_question_cites_both(world, taker):
    await world.say("/say Ada What is your parrot called?", "Mo")
    await taker.tell("Pistachio", "Sam's parrot is called Pistachio.")
    assert await taker.kept() == ["Sam's parrot is called Pistachio."]
    assert await world.app.db.value("SELECT count(*) FROM sources WHERE role = 'origin'") == 2


async def test_in_a_role_play_facts_belong_to_the_characters(world, taker):
    await taker.tell("I live in Leeds.", "Sam lives in Leeds.", channel="tavern")
    await world.say("/channel role-play on", "Mo")
    await world.say("/say Ada I forged the Moonblade. Sam is a thief.", "Mo")
    await taker.tell("I moved to Eldoria.", "Sam moved to Eldoria.", "Ada forged the Moonblade.", "Sam is a thief.")
    await world.say("/channel role-play off", "Mo")
    kept = {"Sam lives in Leeds.", "Sam's character moved to Eldoria.", "Ada forged the Moonblade."}
    assert set(await taker.kept()) == kept
    assert await world.app.db.value("SELECT count(*) FROM replacements") == 0


@pytest.mark.parametrize(
    "answer", ['Notes {on pets}: {"facts":["has a cat"]}', 'Sure!\n```json\n{"facts": ["Sam has a cat"]}\n```']
)
async def test_wrapped_json_is_read(world, taker, answer):
    await world.say("I have a cat.")
    taker.notes["cat"] = answer
    assert await taker.kept() == ["Sam has a cat"]


async def test_a_fact_that_was_forgotten_itself_is_not_made_again(world, taker):
    await taker.tell("I keep hens.", "Sam keeps hens.", then=1)
    await taker.tell("I own a kiln, a lathe, a loom, a forge, a canoe, a tuba, a hive and an old Volvo.", id="tools")
    taker.notes["kiln"] = {"summary": "Sam's hens, kiln and lathe."}
    await taker.reflect()
    number = await world.app.db.value("SELECT id FROM memories WHERE kind = 'fact'")
    await world.say(f"/forget m{number}")
    assert await world.say("yes") == [
        "Coterie: Forgotten: 1 memory. The messages behind that stay, with their summaries."
    ]
    await world.app.revisions.delete("platform", "tools")
    assert await taker.kept() == []
    assert taker.tasks[-1] == "Chat:\nSam: I keep hens.\nNotes:"


async def test_under_a_retention_period_a_fact_lasts_from_the_last_time_it_was_said(world, taker):
    await world.say("/retention 7", "Mo")
    for _ in range(2):
        await taker.tell("I keep hens.", "Sam keeps hens.", then=5 * DAY)
        assert await taker.kept() == ["Sam keeps hens."]
    assert await world.stored() == ["I keep hens."]
