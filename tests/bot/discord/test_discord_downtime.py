"""What Discord does while Coterie is away, beyond the scenarios that all platforms share."""

import pytest

from tests.support.model_server import whole


@pytest.fixture
def stage(discord_stage, model_server):
    discord_stage.configure(model_server.config(), "agent_roles = true")
    discord_stage.bot.start()
    return discord_stage


def test_deletions_commands_and_an_uncertain_post_are_settled_afterwards(stage, discord, model_server):
    hall, doomed, busy = map(stage.channel, ("hall", "doomed", "busy"))
    stage.tell("Sam", hall, "Ada, hi")
    stage.tell("Sam", doomed, "in a doomed channel")
    thread = discord.thread(hall)
    regret = stage.tell("Sam", thread, "regretted")
    model_server.answer = lambda body: whole("Once.")
    discord.after_post = stage.bot.process.kill
    stage.say("Sam", busy, "Ada, once")
    assert stage.bot.exit_code()
    discord.after_post = lambda: None
    for number in range(120):
        stage.say("Lee", busy, f"Sam, filler {number}")
    for message in (regret, *stage.lines(hall)):
        discord.delete(message)
    del discord.channels[doomed]
    stage.say("Lee", thread, "said, then archived")
    discord.channels[thread]["thread_metadata"]["archived"] = True
    command = stage.say("Sam", hall, "/say Basil By a moderator.")
    stage.bot.start()
    stage.bot.caught_up(command)
    stage.tell("Lee", hall, "Sam, done")
    kept = {text for text in stage.stored() if not text.startswith("Sam,")}
    assert kept == {"Ada, hi", "Ada, once", "Once.", "said, then archived", "By a moderator."}
    assert stage.texts(busy) == ["Ada: Once."]


def test_a_slow_server_or_a_failing_channel_is_caught_up_later_and_holds_up_nothing(stage, discord):
    hall, broken = stage.channel("hall"), stage.channel("broken")
    stage.bot.kill()
    missed, owed = stage.say("Sam", hall, "Ada, missed"), stage.say("Sam", broken, "Basil, owed")
    discord.guild_delay, discord.failing = 1.5, {broken}
    stage.bot.start()
    stage.bot.caught_up(missed)
    [role] = [id for id, role in discord.roles.items() if role["name"] == "Basil"]
    stage.tell("Lee", hall, f"<@&{role}> hello")
    assert (stage.texts(hall), stage.texts(broken)) == (["Ada: Noted.", "Basil: Noted."], [])
    stage.bot.kill()
    discord.guild_delay, discord.failing = 0, set()
    stage.bot.start()
    stage.bot.caught_up(owed)
    assert stage.texts(broken) == ["Basil: Noted."]
