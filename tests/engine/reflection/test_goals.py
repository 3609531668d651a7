"""Goals, the actions planned for them, and speaking first. The clock starts on Wednesday 4 March, at 09:30."""

import pytest

from engine.models.request import ModelError
from engine.work.tasks import running
from tests.support.notes import DAY, fact
from tests.support.world import CONFIG, eventually

GOAL = "I want to run a marathon by autumn."
INTERVIEW = "I have a job interview on Tuesday."
EVENTS = {
    "interview": "on Tuesday", "interview is": "on Tuesday", "exam": "on Friday 20 March", "viva": "today",
    "test": "tomorrow", "audition": "tomorrow", "surgery": "tomorrow",
}  # fmt: skip
HOUR = 3600


async def opened(world, channel="hall"):
    """What agents say there when the scheduler wakes."""
    before = len(world.platform.lines(channel))
    await world.app.initiative.wake()
    await world.settle(channel)
    return world.platform.lines(channel)[before:]


async def goals(world, name="Sam", channel="hall"):
    return (await world.say("/goals", name, channel))[0]


@pytest.fixture
def taker(taker):
    marathon = {"facts": [fact("Sam wants to run a marathon.", "goal", quote=None)]}
    taker.notes |= {"want to run": marathon, "Message: I went jogging": {"step": "advanced"}}
    taker.notes |= {f"Message: I {words}": {"step": "reached"} for words in ("finally ran", "finished the")}
    taker.notes |= {"Message: I have given up": {"step": "given up"}}
    for event, when in EVENTS.items():
        taker.notes[f"{event} {when}"] = {
            "facts": [fact(f"{event.partition(' ')[0].title()} {when}.", "appointment", quote=None)]
        }
    return taker


@pytest.fixture
async def runner(world, taker):
    taker.notes["Goal: I want to run"] = {"words": ["shoes", "knee", "jogging", "race"]}
    await taker.tell(GOAL, then=0)
    await taker.reflect()
    return taker


async def test_a_goal_from_day_1_is_in_the_prompt_for_a_related_topic_on_day_20(world, runner):
    await world.chatter(20)
    world.pass_time(19 * DAY)
    await world.start()
    assert f"- On 4 March 2026, Sam told of a goal: {GOAL}" in await runner.prompt_for("which shoes last longest?")
    assert "## On your mind" not in await runner.prompt_for("which oven lasts longest?")
    assert "## On your mind" not in await runner.prompt_for("which shoes last longest?", "Lee")


async def test_reflection_advances_a_goal_and_closes_it_only_where_that_was_heard(world, runner):
    world.platform.hears["dm-sam"] = ["hall"]
    world.pass_time(DAY)
    await runner.tell("I really want to run that marathon.")
    await runner.tell("I went jogging in my new shoes yesterday.")
    await runner.tell("I have given up on the marathon.", channel="dm-sam")
    await runner.reflect()
    public = await goals(world)
    assert f"Open goals:\n- m3 (4 March 2026) Sam: {GOAL} Advanced on 6 March 2026: I went jogging" in public
    assert (public.count("Sam: I"), "given up" in public.lower()) == (1, False)
    assert "Closed:\n- m3" in await goals(world, channel="dm-sam")
    await runner.tell("I finally ran my first marathon!")
    await runner.reflect()
    assert "Reached on 8 March 2026" in await goals(world)
    await world.say("/new", "Mo")
    assert "## On your mind" not in await runner.prompt_for("which shoes last longest?")


async def test_only_its_owner_or_a_moderator_closes_a_goal(world, runner):
    assert "Only whoever has that goal" in (await world.say("/goals done m3", "Lee"))[0]
    assert "Give the id" in (await world.say("/goals done m999"))[0]
    assert await world.say("/goals drop 3") == ["Coterie: That goal is closed."]
    assert "Given up on 4 March 2026" in await goals(world)


async def test_a_goal_closed_by_mistake_is_reopened_and_only_later_words_close_it_again(world, runner):
    await runner.tell("I finished the marathon.", then=HOUR)
    await runner.reflect()
    await runner.tell("I have given up on the marathon.", then=HOUR)  # not read until after the reopening
    assert "Closed:\n- m3" in await goals(world)
    assert "Only whoever has that goal" in (await world.say("/goals reopen m3", "Lee"))[0]
    assert await world.say("/goals reopen m3") == ["Coterie: That goal is open again."]
    assert "Give the id of a closed goal" in (await world.say("/goals reopen m3"))[0]
    await runner.reflect()
    assert f"Open goals:\n- m3 (4 March 2026) Sam: {GOAL} Reopened on 4 March 2026" in await goals(world)
    await world.say("/new", "Mo")
    relevant_agent_state = (await runner.prompt_for("which shoes last longest?")).partition("## On your mind")[2]
    assert (GOAL in relevant_agent_state, "finished" in relevant_agent_state) == (True, False)
    await runner.tell("I finally ran my first marathon!")
    await runner.reflect()
    assert f"Closed:\n- m3 (4 March 2026) Sam: {GOAL} Reached on 4 March 2026: I finally ran" in await goals(world)


async def test_a_message_that_is_read_again_does_not_close_a_reopened_goal(world, runner):
    world.pass_time(HOUR)
    await runner.tell("I finished the marathon.", id="told", then=HOUR)
    await runner.reflect()
    await world.say("/goals reopen m3")
    await world.app.revisions.edit("platform", "told", "sam", "I finished the marathon!")
    await runner.reflect()
    assert "Open goals:\n- m3" in await goals(world)


async def test_a_goal_is_reopened_only_where_it_was_closed(world, runner):
    world.platform.hears["dm-sam"] = ["hall"]
    await runner.tell("I have given up on the marathon.", channel="dm-sam")
    await runner.reflect()
    assert "Give the id of a closed goal" in (await world.say("/goals reopen m3"))[0]
    await world.say("/goals reopen m3", channel="dm-sam")
    assert "Open goals:\n- m3" in await goals(world, channel="dm-sam")
    assert f"Sam: {GOAL}\nActions:" in await goals(world)


async def test_a_reopened_goal_is_still_asked_about_and_can_be_closed_again(world, runner):
    for command in ("/channel speak-first on", "/goals drop m3", "/goals reopen m3"):
        await world.say(command, "Mo")
    world.pass_time(14 * DAY + HOUR)
    assert await opened(world) == ["Ada: Noted."]
    await world.say("/goals done m3")
    assert "Closed:\n- m3" in await goals(world)


async def test_a_goal_and_an_event_are_found_in_any_language(world, taker):
    await taker.tell("Estoy ahorrando para una furgoneta", fact("Sam ahorra para una furgoneta.", "goal"), then=1)
    await taker.tell("во вторник у меня экзамен", fact("У Sam экзамен.", "appointment", when="on Tuesday"))
    await taker.reflect()
    assert "Sam: Estoy ahorrando para una furgoneta" in await goals(world)
    assert 'Follow up with Sam: "во вторник у меня экзамен" Planned for 11 March' in await goals(world)


async def test_no_agent_takes_up_a_goal_of_harm_or_someone_elses(world, taker):
    await taker.tell("My goal is to kill myself", fact("Sam has that goal.", "goal"))
    await taker.tell("my aunt is writing a novel", fact("Sam's aunt is writing a novel.", "goal", about="my aunt"))
    assert await taker.kept("goal") == []


async def test_one_event_told_in_two_places_is_asked_about_once_and_never_long_after(world, taker):
    for channel in ("hall", "tavern"):
        await world.say("/channel speak-first on", "Mo", channel)
        await taker.tell(INTERVIEW, channel=channel, then=1)
    await taker.tell("I have an exam on Friday 20 March.", then=7 * DAY)
    await taker.reflect()
    assert (await opened(world), await opened(world, "tavern")) == (["Ada: Noted."], [])
    await world.say("fine")
    world.pass_time(HOUR)
    assert await opened(world, "tavern") == []
    world.pass_time(60 * DAY)
    assert (await opened(world), "It had become too late." in await goals(world)) == ([], True)


async def test_an_opening_that_fails_posts_no_notice_and_is_tried_again(world, taker):
    await world.say("/channel speak-first on", "Mo")
    await taker.tell(INTERVIEW, then=7 * DAY)
    await taker.reflect()
    world.model.replies = [ModelError("The server is down.")]
    assert (await opened(world), await opened(world)) == ([], [])
    world.pass_time(4 * HOUR)
    assert await opened(world) == ["Ada: Noted."]
    await world.say("/retry", "Mo")
    assert "That is over now." in world.model.prompts[-1]


async def test_a_goal_that_has_gone_quiet_is_asked_about_once(world, runner):
    await world.say("/channel speak-first on", "Mo")
    world.pass_time(13 * DAY)
    assert await opened(world) == []
    world.pass_time(DAY + HOUR)
    assert await opened(world) == ["Ada: Noted."]
    assert f"Sam said: {GOAL}\nAsk Sam how that is going" in world.model.prompts[-1]
    await world.say("fine")
    world.pass_time(30 * DAY)
    assert await opened(world) == []


async def test_an_event_on_tuesday_brings_exactly_one_follow_up_after_it_across_restarts(world, taker):
    await world.say("/channel speak-first on", "Mo")
    await world.say(f"Basil, {INTERVIEW}")
    await taker.tell("my interview is on Tuesday, wish me luck", then=HOUR)
    await taker.reflect()
    assert 'Follow up with Sam: "Basil, I have a job interview on 10 March 2026." Planned for 11 March' in await goals(
        world
    )
    taker.reply, heard = "How did the interview go?", []
    for hours in range(1, 24 * 10, 4):
        world.pass_time(4 * HOUR)
        if hours % 48 == 1:
            await world.start()
        heard += [(f"{world.clock() % DAY // HOUR:.0f}h", hours // 24, line) for line in await opened(world)]
    assert heard == [("10h", 6, "Basil: How did the interview go?")]  # on Wednesday, once the quiet hours are over
    assert f"On Wednesday 4 March 2026, Sam said: Basil, {INTERVIEW}\nThat is over now." in world.model.prompts[-1]
    assert "Asked. (11 March 2026) No answer yet." in await goals(world)


async def test_the_scheduler_speaks_first_in_the_dm_of_someone_who_wants_that(world, taker):
    await world.say("/me speak-first on", channel="dm-sam")
    await taker.tell(INTERVIEW, channel="dm-sam", then=0)
    await taker.reflect()
    world.pass_time(7 * DAY)
    taker.reply = "How did it go?"
    async with running(world.app.work_in_background()):
        await eventually(lambda: "Ada: How did it go?" in world.platform.lines("dm-sam"))


async def test_quiet_hours_are_the_persons_own(world, taker):
    await world.say("/channel speak-first on", "Mo")
    await world.say("/me timezone Los Angeles", unseen=True)
    await taker.tell(INTERVIEW, then=7 * DAY + 3 * HOUR)  # 05:30 there
    await taker.reflect()
    assert await opened(world) == []
    world.pass_time(4 * HOUR)
    assert await opened(world) == ["Ada: Noted."]


@pytest.mark.parametrize(
    ("setup", "later", "outcome"),
    [
        ([], "", "Speaking first is off there."),
        (["/channel speak-first on", "/me speak-first off"], "", "Speaking first is off there."),
        (["/me speak-first on"], "", "Speaking first is off there."),
        (["/channel speak-first on"], "The interview was cancelled.", "It was called off or moved."),
        (["/channel speak-first on"], "The interview went well!", "They have told how it went."),
        (["/channel speak-first on"], "just got back, they offered me the job!", "They have told how it went."),
        (["/channel speak-first on", "/mute Ada"], "", "The agent was no longer there"),
    ],
)
async def test_no_follow_up_where_it_is_off_or_needless(world, taker, setup, later, outcome):
    for command in setup:
        await world.say(command, "Mo", unseen=True)
    await taker.tell(INTERVIEW, name="Mo", then=6 * DAY + 6 * HOUR)
    await taker.reflect()
    await world.say(later or "hello", "Mo")
    for _ in range(6):
        world.pass_time(DAY)
        assert await opened(world) == []
    assert outcome in await goals(world)


async def test_never_twice_without_an_answer_and_only_so_often_a_day(world, taker):
    await world.start(CONFIG + "[initiative]\ndaily_openings = 2\n")
    await world.say("/channel speak-first on", "Mo")
    for name, event in (("Sam", "viva"), ("Sam", "test"), ("Lee", "audition"), ("Kim", "surgery")):
        await taker.tell(f"I have my {event} {'today' if event == 'viva' else 'tomorrow'}.", name=name, then=1)
    await taker.reflect()
    world.pass_time(2 * DAY)

    async def asked():
        events = []
        for _ in range(4):
            world.pass_time(600)
            if await opened(world):
                events.append(world.model.prompts[-1].rpartition("said: I have my ")[2].split()[0])
        return events

    assert await asked() == ["viva", "audition"]
    world.pass_time(DAY)
    assert await asked() == ["surgery"]
    await world.say("fine, thanks")
    assert await asked() == ["test"]


async def test_a_deleted_message_is_not_followed_up(world, taker):
    await world.say("/channel speak-first on", "Mo")
    await taker.tell(INTERVIEW, id="told", then=7 * DAY)
    await taker.reflect()
    await world.app.revisions.delete("platform", "told")
    assert (await opened(world), "No goal is known" in await goals(world)) == ([], True)


async def test_what_was_left_open_is_looked_up_in_memory(world, taker):
    await taker.tell("I wonder how maglev trains brake.", then=HOUR, kind="wonder")
    await taker.tell("Maglev trains brake with eddy currents.", name="Lee")
    await taker.reflect()
    assert await opened(world) == []
    assert 'Look up for Sam: "maglev trains brake" Found in memory: m2.' in await goals(world)
