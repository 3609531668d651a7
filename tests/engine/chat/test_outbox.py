from engine.chat.gateway import Refused, Unreachable
from tests.support.world import eventually


async def put(world, key, text):
    thread = await world.thread()
    async with world.app.db.transaction() as tx:
        await world.app.outbox.put(tx, thread.id, key, text)


async def test_a_revision_edits_adds_and_removes_parts(world):
    world.platform.limit = 10
    for text, parts in [("10%", ["10%"]), ("one two three", ["one two", "three"]), ("done", ["done"]), ("", [])]:
        await put(world, "progress", text)
        await world.settle()
        assert world.platform.lines() == [f"Coterie: {part}" for part in parts]


async def test_an_uncertain_send_is_not_doubled_across_a_restart_and_a_revision(world):
    world.platform.failures = [Unreachable("timed out", retry_seconds=600)]
    await put(world, "key", "first")
    await eventually(lambda: world.app.db.value("SELECT 1 FROM jobs WHERE due > 0"))
    await put(world, "key", "second")
    await world.start()
    world.pass_time(600)
    await world.settle()
    assert world.platform.lines() == ["Coterie: second"]


async def test_a_refused_message_blocks_no_other(world):
    world.platform.failures = [Refused("never")]
    await put(world, "one", "refused")
    await put(world, "two", "@everyone next")
    await world.settle()
    assert world.platform.lines() == ["Coterie: @\u200beveryone next"]
