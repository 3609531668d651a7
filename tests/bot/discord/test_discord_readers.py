"""A place whose readers Discord hides hears only itself, and informs nothing."""

from tests.support.discord.state import ADMINISTRATOR, VIEW
from tests.support.world import eventually

WORDS = ("boathouse", "florins", "quokkas")


async def recalled(stage, channel, who="Lee"):
    await stage.settle()
    answer = await stage.command(who, channel, "recall", query="party")
    return [word for word in WORDS if word in answer]


async def test_a_channel_that_the_bot_cannot_view_hears_only_itself(connected, discord):
    await connected.tell("Lee", connected.hall, "The party is at the boathouse.")
    await connected.tell("Sam", connected.channel("staff", staff=True), "The party budget is in florins.")
    public = discord.channel("no-bots", overwrites=[(discord.bot_role, 0, VIEW)])
    await connected.settle()
    await connected.command("Lee", public, "remember", text="The party needs quokkas.")
    assert await recalled(connected, public) == ["quokkas"]
    assert await recalled(connected, discord.thread(public)) == []

    discord.overwrite(public, [])
    assert await recalled(connected, public) == ["boathouse", "quokkas"]


async def test_a_channel_that_becomes_hidden_informs_nothing(connected, discord):
    admin = connected.people["Ann"] = discord.user("Ann", discord.role("Admins", ADMINISTRATOR))
    vault = discord.channel("vault", overwrites=[(discord.guild, 0, VIEW), (discord.bot_role, VIEW, 0)])
    await connected.tell("Lee", connected.hall, "The party is at the boathouse.")
    await connected.tell("Lee", discord.thread(connected.hall), "The party needs quokkas.")
    assert await recalled(connected, vault, "Ann") == ["boathouse", "quokkas"]
    discord.overwrite(connected.hall, [(discord.bot_role, 0, VIEW)])
    assert await recalled(connected, vault, "Ann") == []
    assert await recalled(connected, discord.dm(admin), "Ann") == []


async def test_the_flag_counts_whatever_the_overwrites_say(connected, discord):
    await connected.tell("Lee", connected.hall, "The party is at the boathouse.")
    assert await recalled(connected, discord.channel("flagged", flags=1 << 17)) == []


async def test_a_channel_or_a_parent_that_was_never_announced_hears_only_itself(connected, discord, world):
    await connected.tell("Lee", connected.hall, "The party is at the boathouse.")
    unknown = discord.new_id()
    discord.channels[unknown] = discord.channels[connected.hall] | {"id": unknown, "name": "unknown"}
    await connected.tell("Lee", unknown, "The party needs quokkas.")
    assert await recalled(connected, unknown) == ["quokkas"]
    assert await recalled(connected, discord.thread(unknown)) == []
    assert await recalled(connected, connected.hall) == ["boathouse"]


async def test_a_message_from_an_unknown_server_is_not_taken_for_a_dm(connected, discord, world):
    elsewhere = discord.new_id()
    discord.channels[elsewhere] = discord.channels[connected.hall] | {"id": elsewhere, "guild_id": discord.new_id()}
    await connected.tell("Lee", elsewhere, "Ada, hello")
    assert await world.stored() == []


async def test_group_dms_and_other_peoples_dms_are_not_served(connected, discord):
    lee, sam = connected.people["Lee"], connected.people["Sam"]
    group = discord.new_id()
    discord.channels[group] = {"id": group, "type": 3, "recipients": [lee, sam], "owner_id": lee["id"]}
    for channel in (group, discord.dm(sam)):
        asked = discord.interact(lee, channel, {"name": "agents"}, context=2)
        assert "does not serve" in (await eventually(lambda: asked["answers"]))[0]["content"]  # noqa: B023


async def test_a_private_thread_hears_what_its_whole_channel_may_and_informs_nothing(connected, discord):
    await connected.tell("Lee", connected.hall, "The party is at the boathouse.")
    await connected.tell("Sam", connected.channel("staff", staff=True), "The party budget is in florins.")
    await connected.tell("Sam", thread := discord.thread(connected.hall, private=True), "The party needs quokkas.")
    assert await recalled(connected, thread, "Sam") == ["boathouse", "quokkas"]
    assert await recalled(connected, connected.dm("Sam"), "Sam") == ["boathouse", "florins"]
