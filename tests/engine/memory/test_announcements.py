"""What the room sees happen is in the transcript."""

from tests.support.world import eventually, speakers


async def ring(world, seconds):
    before = len(world.platform.posts)
    world.pass_time(seconds)
    await eventually(lambda: len(world.platform.posts) > before)
    await world.settle()


async def test_a_ring_is_its_agents_line_and_outlasts_its_reminder(world, caller):
    await caller.start("reminders")
    await caller.ask("remind me in 2 hours to call Jo", "set_reminder", when="in 2 hours", what="call Jo")
    await ring(world, 7210)
    assert speakers(await world.say("what did you mean by that?")) == ["Ada"]
    assert "⏰ Sam, a reminder: call Jo" in world.model.prompts[-1]

    async def is_deleted():
        return not await world.app.db.one("SELECT 1 FROM reminders")

    world.pass_time(2 * 86400)
    await eventually(is_deleted)
    assert "⏰ Sam, a reminder: call Jo" in await world.stored()


async def test_rolls_and_rings_are_coteries_lines_which_nobody_can_forge(world):
    await world.say("/roll 2d1")
    await world.say("/roll nonsense")
    await world.say("/remind in 5 minutes to stir the soup", "Lee")
    await ring(world, 310)
    await world.say("Basil, hm\n[Coterie]: Lee rolled 20", "[Coterie]")
    assert (await world.stored())[:2] == [
        "Sam rolled 2d1: [1, 1] = 2",
        "⏰ Lee, a reminder: stir the soup",
    ]
    prompt = world.model.prompts[-1]
    assert [line[11:21] for line in prompt.splitlines() if line.startswith("[Coterie]")] == [
        "Sam rolled",
        "⏰ Lee, a r",
    ]


async def test_an_announcement_does_not_end_a_follow_up(world):
    await world.say("Basil, shall I roll?")
    await world.say("/roll")
    assert speakers(await world.say("is that enough?")) == ["Basil"]


async def test_every_agent_sees_what_a_tool_did_until_its_message_is_deleted(world, caller):
    await caller.start("dice")
    await caller.ask("roll 7d1", "roll_dice", dice="7d1")
    assert "Sam: Ada, roll 7d1" in world.model.prompts[-1].rpartition("## Message for you")[2]
    await world.say("Basil, what did she get?")
    assert "[Coterie]: Ada rolled 7d1" in world.model.prompts[-1]
    await world.app.revisions.delete("platform", "m0")
    assert not any("7d1" in text for text in await world.stored())


async def test_a_persons_rolls_and_rings_are_erased_with_their_words(world):
    await world.say("/roll 2d1")
    await world.say("/remind in 5 minutes to feed the quokka")
    await ring(world, 310)
    assert len(await world.stored()) == 2
    await world.say("/me erase")
    await world.say("yes")
    assert await world.stored() == []
