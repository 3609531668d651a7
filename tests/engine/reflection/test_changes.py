"""Facts that repeat, change or contradict earlier ones."""

from bot.cli.memory_requests import Reflect, RereadingCost
from bot.requests import perform
from tests.support.notes import DAY, fact
from tests.support.world import CAPABLE, CONFIG

LEEDS = "I live in rainy Leeds.", fact("Sam lives in Leeds.", "home")
BRISTOL = "I just moved to Bristol.", fact("Sam moved to Bristol.", "home")


async def recalled(world, words, channel="hall"):
    return (await world.say(f"/recall {words}", channel=channel))[0]


async def test_a_change_retires_the_old_fact_and_its_history_stays(world, taker):
    await world.start(CAPABLE)
    taker.verdicts["Leeds", "Bristol"] = "no longer"
    await taker.tell("I work at the bakery.", fact("Sam works at the bakery.", "work"))
    await taker.tell("I run the bakery's website now.", fact("Sam runs the bakery's website.", "work"))
    await taker.tell(*LEEDS)
    await taker.tell(*BRISTOL, id="move")
    await taker.reflect()
    assert "until" not in (shown := await recalled(world, "bakery"))
    assert ("Sam works at the bakery." in shown, "Sam runs the bakery's website." in shown) == (True, True)
    assert "fact, until 7 March 2026) Sam: Sam lives in Leeds." in await recalled(world, "Leeds")
    assert "until" not in await recalled(world, "Bristol")
    world.platform.hears["tavern"] = ["hall"]
    now = await taker.prompt_for("where does Sam live?", "Lee", "tavern")
    assert ("Sam moved to Bristol." in now, "Sam lives in Leeds." in now) == (True, False)
    then = await taker.prompt_for("where did Sam live before?", "Lee", "tavern")
    assert "Sam lives in Leeds. (no longer so since 7 March 2026. Now: Sam moved to Bristol.)" in then
    await world.app.revisions.delete("platform", "move")
    assert "until" not in await recalled(world, "Leeds")


async def test_a_change_is_spelled_out_even_while_the_transcript_shows_both_messages(world, taker):
    taker.verdicts["Leeds", "Bristol"] = "no longer"
    await taker.tell(*LEEDS)
    await taker.tell("I live with a cat.", fact("Sam lives with a cat.", "pet"))
    await taker.tell(*BRISTOL)
    await taker.reflect()
    prompt = await taker.prompt_for("where do I live?")
    assert (LEEDS[0] in prompt, BRISTOL[0] in prompt, "Sam moved to Bristol." in prompt) == (True, True, True)
    assert ("Sam lives in Leeds." in prompt, "Sam lives with a cat." in prompt) == (False, False)


async def test_a_move_told_in_a_dm_retires_nothing_in_public(world, taker):
    taker.verdicts["Leeds", "Bristol"], world.platform.hears["dm-sam"] = "no longer", ["hall"]
    await taker.tell(*LEEDS)
    await taker.tell(*BRISTOL, channel="dm-sam")
    await taker.reflect()
    assert "until" in await recalled(world, "Leeds", "dm-sam")
    public = await recalled(world, "where Sam lives") + (await world.say("/memories"))[0]
    assert ("Sam lives in Leeds." in public, "until" in public, "Bristol" in public) == (True, False, False)


async def test_a_model_is_never_shown_a_fact_from_a_thread_that_another_model_reads(world, taker):
    world.models["other"] = other = type(world.model)()
    other.fallback = world.model.fallback
    second = '[models.other]\nbackend = "openai"\nmodel = "o"\nbase_url = "http://127.0.0.1:9/v1"\n'
    await world.start(CONFIG.replace('[agents.basil]\nmodel = "main"', '[agents.basil]\nmodel = "other"') + second)
    await world.say("/dismiss Ada", "Mo", "tavern")
    await taker.tell(*LEEDS)
    await taker.reflect()
    await taker.tell(*BRISTOL, channel="tavern")
    assert len(await taker.kept()) == 2
    assert [prompt for prompt in other.prompts if "Leeds" in prompt] == []


async def test_an_old_statement_that_is_read_late_never_supersedes_a_newer_one(world, taker):
    taker.verdicts["Leeds", "Bristol"] = taker.verdicts["Bristol", "Leeds"] = "no longer"
    world.platform.hears["hall"] = ["tavern"]
    await taker.tell(*BRISTOL)
    await taker.reflect()
    await taker.tell(*LEEDS, channel="tavern", time=world.clock() - 30 * DAY)
    await taker.reflect()
    assert ("until" in await recalled(world, "Leeds"), "until" in await recalled(world, "Bristol")) == (True, False)


async def test_where_the_model_cannot_judge_both_facts_stay(world, taker):
    taker.notes["Sam lives in Leeds."] = "It depends."
    await taker.tell(*LEEDS)
    await taker.tell(*BRISTOL)
    assert await taker.kept() == ["Sam lives in Leeds.", "Sam moved to Bristol."]
    assert await world.app.db.value("SELECT count(*) FROM replacements") == 0


async def test_hearsay_never_retires_or_outranks_a_persons_own_word(world, taker):
    await world.start(CAPABLE)
    taker.verdicts["Leeds", "York"] = taker.verdicts["York", "Bristol"] = "no longer"
    await taker.tell(*LEEDS)
    await taker.tell("I hear that Sam lives in York", fact("Sam lives in York.", "home", about="Sam"), name="Dana")
    await taker.reflect()
    await world.say("/new", "Mo")
    prompt = await taker.prompt_for("does Sam live in York?", "Lee")
    assert "Sam lives in Leeds." in prompt
    assert "only hearsay, from Dana) Sam lives in York." in prompt
    assert "until" not in await recalled(world, "Leeds")
    await taker.tell(*BRISTOL)
    await taker.reflect()
    assert "until 6 March 2026" in await recalled(world, "York")


async def test_a_small_model_is_not_asked_whether_one_pet_ends_another(taker):
    taker.verdicts["Mog", "Rex"] = "no longer"
    await taker.tell("my cat Mog snores", fact("Sam has a cat named Mog.", "pet"))
    await taker.tell("meet my dog Rex", fact("Sam has a dog named Rex.", "pet"))
    await taker.tell("my old cat has died", fact("Sam's cat has died.", "pet"))
    await taker.reflect()
    asked = [task for task in taker.tasks if task.startswith("News:")]
    assert asked == ["News: Sam's cat has died.\nStill true? Sam has a cat named Mog."]


async def test_a_repeated_fact_leaves_one_copy_with_both_sources(world, taker):
    taker.verdicts["called Gus", "tortoise, Gus"] = "confirmed"
    await taker.tell("I have a tortoise called Gus.", fact("Sam has a tortoise called Gus.", "pet"))
    await taker.tell("My tortoise Gus is awake.", fact("Sam has a tortoise, Gus.", "pet"))
    assert await taker.kept() == ["Sam has a tortoise called Gus."]
    sql = "SELECT count(*) FROM sources JOIN memories ON id = memory_id WHERE kind = 'fact'"
    assert await world.app.db.value(sql) == 2


async def test_a_fact_that_comes_back_after_a_change_holds_again(world, taker):
    taker.verdicts["Leeds", "Bristol"] = taker.verdicts["Bristol", "Leeds"] = "no longer"
    for told in (LEEDS, BRISTOL, ("Leeds is my home again", LEEDS[1])):
        await taker.tell(*told)
    await taker.reflect()
    standing, _, ended = (await world.say("/memories"))[0].partition("No longer so:")
    assert ("Leeds is my home again" in standing, "Bristol" in standing, ended.count("- m")) == (True, False, 2)


async def test_under_a_retention_period_a_fact_lasts_from_the_last_time_it_was_said(world, taker):
    await world.say("/retention 7", "Mo")
    for _ in range(2):
        await taker.tell("I keep hens.", "Sam keeps hens.", then=5 * DAY)
        assert await taker.kept() == ["Sam keeps hens."]
    assert await world.stored() == ["I keep hens."]


async def object_to_a_reply(world, taker, name):
    await taker.tell("the oboe is my thing", "Sam plays the oboe.")
    await taker.reflect()
    await world.say("/new", "Mo")
    taker.reply = "Sam plays the oboe."
    assert "the oboe is my thing" in await taker.prompt_for("does Sam play the oboe?", name)
    taker.notes["1. Sam plays the oboe."], taker.reply = {"number": 1}, "Sorry."
    await taker.tell("nein, das stimmt nicht", kind="correction", name=name)
    await taker.reflect()
    return (await world.say("/memories Sam"))[0]


async def test_telling_an_agent_that_it_is_wrong_retracts_the_fact_behind_its_reply(world, taker):
    assert "Sam plays the oboe. (marked as wrong" in await object_to_a_reply(world, taker, "Sam")
    await world.say("/new", "Mo")
    assert "Sam plays the oboe." not in await taker.prompt_for("did Sam play the oboe before?")


async def test_nobody_else_can_talk_a_fact_away(world, taker):
    assert "marked as wrong" not in await object_to_a_reply(world, taker, "Lee")


async def test_reading_again_says_its_cost_and_keeps_corrections_pins_and_forgetting(world, taker):
    things = "hens", "goats", "bees", "ducks"
    for thing in things:
        await taker.tell(f"I keep {thing}.", f"Sam keeps {thing}.")
    await taker.reflect()
    hens, goats, bees, _ = [await taker.id_of(f"Sam keeps {thing}.") for thing in things]
    for command in (f"/correct {hens} Sam keeps geese.", f"/pin {goats}", f"/forget {bees}", "yes"):
        await world.say(command)
    for thing in things:
        taker.notes[f"I keep {thing}."]["facts"] = [f"Sam has {thing}."]
    asked = len(world.model.requests)
    [cost] = [event async for event in perform(world.app, RereadingCost())]
    assert ("models.main would read 1 message again" in cost.text, len(world.model.requests)) == (True, asked)
    async for _ in perform(world.app, Reflect(again=True)):
        pass
    assert await taker.stored() == ["Sam keeps hens.", "Sam keeps goats.", "Sam keeps geese.", "Sam has ducks."]
    assert "Sam keeps hens. (marked as wrong" in (await world.say("/memories"))[0]
