"""When reflection runs, what it costs, and how it fails."""

import asyncio
import json
import logging

import pytest
import spacy

from config.errors import CoterieError
from config.shipped import prompts
from engine.models.grammar import Grammar
from engine.models.request import ModelError
from engine.reflection import backlog
from engine.reflection.schemas import Cues, Growth, Step, Summary
from engine.work.priority_lock import Priority
from engine.work.tasks import running
from tests.support.notes import DAY
from tests.support.world import CONFIG, eventually

HENS = "I keep hens.", "Sam keeps hens."


def configured(setting):
    return CONFIG.replace("[reflection]", f"[reflection]\n{setting}")


async def woken(world):
    """As the scheduler does each minute, in a process that reflects."""
    reflection = world.app.reflection

    with reflection.watched():
        await reflection.wake()
        await asyncio.wait_for(reflection.finished(None), 30)


async def conversations(world):
    sql = "SELECT kind, count(*) FROM conversations JOIN talk ON conversation_id = id GROUP BY id ORDER BY first"
    return [tuple(row) for row in await world.app.db.all(sql)]


async def test_a_thread_is_read_when_it_goes_quiet_or_enough_has_piled_up(world, taker):
    await taker.tell(*HENS, then=9 * 60)
    await woken(world)
    assert taker.tasks == []
    world.pass_time(90)
    await woken(world)
    assert await taker.stored() == ["Sam keeps hens."]
    await world.chatter(59)
    await woken(world)
    assert len(await conversations(world)) == 1
    await world.chatter(1)
    await woken(world)
    assert 0 < (await backlog.unread(world.app.db))[1][0] < 40  # what is still going on is left


async def test_the_scheduler_does_what_fell_due_while_the_machine_slept(world, taker):
    await taker.tell(*HENS, then=3 * DAY)
    await world.start()
    async with running(world.app.reflection.serve()):
        assert await eventually(taker.stored) == ["Sam keeps hens."]


async def test_weeks_wait_for_the_night(world, taker):
    await woken(world)
    for thing in ("allotment", "kitchen"):
        text = f"The {thing} needs tiles, grout, plaster, sockets, shelves, a sink, taps, hinges, varnish and twine."
        taker.notes[text] = {"summary": f"The {thing} needs tiles."}
        await world.say(text)
        world.pass_time(3600)
    world.pass_time(4 * DAY + 13.5 * 3600)  # Monday, 01:00
    async with world.app.db.transaction() as tx:
        await tx.run("UPDATE reflection SET last_night = '2026-03-08'")
    await woken(world)
    assert (len(await taker.stored("conversation")), await taker.stored("week")) == (2, [])
    world.pass_time(2.1 * 3600)
    await woken(world)
    assert await taker.stored("week") == ["The allotment needs tiles. The kitchen needs tiles."]


async def test_conversations_are_cut_at_pauses_and_topics_and_classified(world, taker):
    for number, text in enumerate(
        [
            "hi", "morning!", None,
            "I adopted a puppy.", "My puppy chews slippers.", "I walk the puppy twice daily.",
            "The tax deadline is strict.", "Late tax brings fines.", "Tax forms and receipts are online.", None,
            "What is a quasar?", None, "Please write a sonnet about autumn.", None,
            "Let's plan the picnic for tomorrow.",
        ]
    ):  # fmt: skip
        await world.say(text, ["Sam", "Lee"][number % 2]) if text else world.pass_time(3600)
    taker.notes = {"quasar": {"kind": "question"}, "sonnet": {"kind": "problem"}}
    await taker.reflect()
    kinds = ["small talk", "discussion", "discussion", "questions", "a problem", "small talk"]
    assert await conversations(world) == list(zip(kinds, [2, 3, 3, 1, 1, 1], strict=True))


async def test_no_new_input_means_no_model_call(world, taker):
    await taker.tell(*HENS)
    await woken(world)
    for _ in range(21):
        world.pass_time(DAY)
        await woken(world)
    await taker.reflect()
    assert len(world.model.requests) == 1


async def test_spending_is_capped_and_shown(world, taker):
    await world.start(configured("daily_tokens = 430"))
    await taker.tell(*HENS, then=3600)
    await taker.tell("I own a kiln.", "Sam owns a kiln.", then=3600)
    await woken(world)
    assert await taker.stored() == ["Sam keeps hens."]
    status = (await world.say("/reflect status", "Op"))[0]
    assert "0 new messages and 1 conversation" in status
    assert "reflection.daily_tokens is used up until 00:00 UTC on 5 March" in status
    assert "of 430 tokens used today" in status
    world.pass_time(DAY)
    async with running(world.app.reflection.serve()):
        await eventually(lambda: len(taker.tasks) == 2)


async def test_half_of_a_paid_cap_is_kept_for_replies(world, taker):
    await world.start(CONFIG.replace("[limits]", "[limits]\ndaily_tokens = 2000") + "paid = true\n")
    await taker.tell(*HENS)
    with pytest.raises(CoterieError, match="kept for replies"):
        await taker.reflect()
    assert (taker.tasks, await world.say("Ada, hi")) == ([], ["Ada: Noted."])


async def test_a_rejected_key_stops_the_attempts_until_someone_asks(world, taker):
    await taker.tell(*HENS)
    await taker.tell("I own a kiln.", "Sam owns a kiln.")
    taker.notes[""] = ModelError("The model server rejected the key.", refused=True, outage=True, status=401)
    async with running(world.app.reflection.serve()):
        for _ in range(5):
            world.pass_time(DAY)
            await woken(world)
        assert len(taker.tasks) == 1
        assert "Reflection waits. The model server rejected the key." in (await world.say("/reflect status"))[0]
        del taker.notes[""]
        assert await world.say("/reflect", "Mo") == ["Coterie: New: 2 facts."]


async def test_a_broken_model_holds_up_only_its_own_threads(world, taker):
    world.models["other"] = type(world.model)()
    world.models["other"].fallback = lambda request: ModelError("Rejected.", refused=True, outage=True, status=401)
    other = '[models.other]\nbackend = "openai"\nmodel = "o"\nbase_url = "http://127.0.0.1:9/v1"\n'
    await world.start(CONFIG.replace('[agents.basil]\nmodel = "main"', '[agents.basil]\nmodel = "other"') + other)
    await world.say("/dismiss Ada", "Mo", "tavern")
    await taker.tell("I own a kiln.", channel="tavern")
    await taker.tell(*HENS)
    assert await world.say("/reflect", "Mo", "tavern") == ["Coterie: The rest waits. Rejected."]
    assert await world.say("/reflect", "Mo") == ["Coterie: New: 1 fact."]


async def test_an_outage_sets_nothing_aside(world, taker):
    await taker.tell(*HENS)
    taker.notes[""] = ModelError("The model server cannot be reached.", refused=True, outage=True)
    for _ in range(4):
        with pytest.raises(CoterieError, match=r"nothing is lost\. The model server cannot be reached"):
            await taker.reflect()
    del taker.notes[""]
    world.pass_time(3600)
    async with running(world.app.reflection.serve()):
        assert await eventually(taker.stored) == ["Sam keeps hens."]


async def test_a_crash_is_retried_then_set_aside_and_blocks_nothing(world, taker):
    await taker.tell(*HENS)
    await taker.tell("I own a kiln.", "Sam owns a kiln.")
    taker.notes["hens"] = ModelError("The model stopped.")
    async with running(world.app.reflection.serve()), asyncio.timeout(30):
        while await taker.stored() != ["Sam owns a kiln."]:
            world.pass_time(2)
            await asyncio.sleep(0.02)
    await woken(world)
    assert sum("hens" in task for task in taker.tasks) == 3
    status = (await world.say("/reflect status"))[0]
    assert "Set aside after three tries: 1." in status
    assert "reading a conversation (digest:1:1): The model stopped." in status
    del taker.notes["hens"]
    assert await world.say("/reflect", "Mo") == ["Coterie: New: 1 fact."]


async def hold_a_reading(world, taker):
    await taker.tell(*HENS, id="hens")
    release = asyncio.Event()
    world.model.replies = [['{"profile": ', release, '[{"text": "Sam keeps hens."}]}']]
    task = asyncio.create_task(taker.reflect())
    await eventually(lambda: taker.tasks)
    return release, task


async def test_it_gives_way_to_a_reply(world, taker):
    _, task = await hold_a_reading(world, taker)
    assert await world.say("Ada, hi", channel="tavern") == ["Ada: Noted."]
    await task
    assert await taker.stored() == ["Sam keeps hens."]
    assert [request.priority for request in world.model.requests] == [
        Priority.BACKGROUND,
        Priority.REPLY,
        Priority.BACKGROUND,
    ]


async def test_it_resumes_after_a_stop_but_never_in_a_process_that_only_recalls(world, taker):
    _, task = await hold_a_reading(world, taker)
    task.cancel()
    await world.start()
    assert await world.found("hens") == ["I keep hens."]
    assert len(taker.tasks) == 1
    assert await taker.kept() == ["Sam keeps hens."]


async def test_what_is_deleted_while_it_is_read_leaves_nothing(world, taker):
    release, task = await hold_a_reading(world, taker)
    await world.app.revisions.delete("platform", "hens")
    release.set()
    await task
    assert (await taker.stored(), world.traces("hens.")) == ([], [])


async def test_it_can_have_a_model_of_its_own_and_reads_nobody_who_has_opted_out(world, taker):
    world.models["small"], world.model = world.model, type(world.model)()
    other = '[models.small]\nbackend = "openai"\nmodel = "s"\nbase_url = "http://127.0.0.1:9/v1"\n'
    await world.start(configured('model = "small"') + other)
    await world.say("/me optout", "Lee", unseen=True)
    await world.say("I own a kiln.", "Lee")
    await taker.tell(*HENS, then=0)
    assert (await taker.kept(), world.model.requests) == (["Sam keeps hens."], [])
    assert [prompt for prompt in world.models["small"].prompts if "kiln" in prompt] == []


async def tags(world, *kinds):
    rows = await world.app.db.all("SELECT kind, value FROM tags ORDER BY memory_id, kind, value")
    return [tuple(row) for row in rows if row[0] in kinds]


async def test_enrichment_with_plain_rules_says_once_what_it_lacks(world, taker, caplog):
    await world.start(configured('spacy = "no_such_pipeline"'))
    await taker.tell("I loved the wonderful museum in Lisbon!")
    await taker.tell("I hate this awful commute. How do maglev trains brake?", kind="wonder")
    await taker.reflect()
    assert await tags(world, "name", "search") == [("name", "Lisbon"), ("search", "maglev trains brake")]
    assert ("keyword", "museum") in await tags(world, "keyword")
    assert [float(value) > 0 for _, value in await tags(world, "sentiment")] == [True, False]
    assert (
        sum("no_such_pipeline" in record.message for record in caplog.records if record.levelno >= logging.WARNING) == 1
    )
    status = (await world.say("/reflect status", "Op", unseen=True))[0]
    assert ("unhappy in tone; about" in status, 'left open: "maglev trains brake"' in status) == (True, True)
    assert "Plain rules find keywords instead." in status


async def test_spacy_finds_entities_and_a_missing_sub_model_gives_way_to_it(world, taker, caplog):
    pipeline = spacy.blank("en")
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "GPE", "pattern": "lisbon"}])
    pipeline.to_disk(world.home / "names")
    missing = "".join(f'{task} = "./no/such/{task}"\n' for task in ("ner", "sentiment", "entailment"))
    await world.start(configured('spacy = "names"').replace("sub_models = false", "") + f"[pool]\n{missing}")
    for _ in range(2):
        await taker.tell("I love lisbon.", "Sam loves lisbon.")
    assert await taker.kept() == ["Sam loves lisbon."]
    assert await tags(world, "place") == [("place", "lisbon")] * 2
    assert sum("pool.ner" in record.message for record in caplog.records if record.levelno >= logging.WARNING) == 1


async def test_praise_and_corrections_are_noted_and_a_corrected_line_is_not_recalled(world, taker):
    world.model.replies = ["Canberra is the capital.", "Your sister is called Nora."]
    for question, verdict in (("Ada, capital of Australia?", "Spot on"), ("Ada, name my sister", "That's wrong.")):
        await world.say(question)
        await world.say(verdict, "Lee")
    taker.notes = {"Spot on": {"kind": "praise"}, "That's wrong.": {"kind": "correction"}}
    assert "Your sister is called Nora." in await world.found("Nora")
    await taker.reflect()
    assert "Feedback on the agents' answers: 1 for, 1 against." in (await world.say("/reflect status"))[0]
    assert await world.found("Nora") == []


@pytest.mark.parametrize(("role", "shape"), [("summary", Summary), ("growth", Growth), ("cues", Cues), ("step", Step)])
def test_a_local_models_grammar_allows_the_prompts_example_and_nothing_shorter(role, shape):
    grammar, shown = Grammar(schema=json.dumps(shape.model_json_schema())), prompts()[role].format()
    assert grammar.allows(shown[shown.rindex("{") :])
    assert not grammar.allows("{}")
