"""One contract for both vector indexes, and a home that moves between them."""

import asyncio
import secrets
import socket

import numpy as np
import pytest

from bot.cli.maintenance import Backup
from bot.cli.memory_requests import Reindex
from bot.requests import Result, perform
from config.errors import CoterieError
from config.schema import MemorySettings
from engine.chat.threads import BEGINNING
from engine.memory.index import Entry
from engine.memory.index.embedded import FILE_NAME, EmbeddedIndex
from engine.memory.index.indexing import collection_name
from engine.memory.scope import Scope, partition
from engine.storage.backup import restore
from tests.support.weaviate import control, memory_settings, with_memory
from tests.support.world import CONFIG, World, eventually


def on_weaviate(name, **changes):
    settings = MemorySettings(**memory_settings() | changes)
    from engine.memory.index.weaviate import WeaviateIndex

    return WeaviateIndex(settings, name)


async def drop_collection(world):
    """If it is on Weaviate. Jobs stop first, so that none makes the collection again."""
    if not (indexing := world.app.memory.indexing).is_in_home:
        await world.app.jobs.stop()
        await indexing.index.drop()


@pytest.fixture(params=["embedded", "weaviate"])
async def index(request, tmp_path):
    index = EmbeddedIndex(tmp_path) if request.param == "embedded" else on_weaviate(f"Test_{secrets.token_hex(6)}")
    assert await index.open() == 0
    yield index
    if request.param == "weaviate":
        await index.drop()
    await index.aclose()


@pytest.fixture(params=["embedded", "weaviate"])
async def home(request, world):
    """A world on each index."""
    await world.start(with_memory(CONFIG, memory_settings() if request.param == "weaviate" else {}))
    yield world
    await drop_collection(world)


def vectors(count, dimensions=96, seed=0):
    chance = np.random.default_rng(seed)
    rows = (
        1
        + chance.normal(size=(40, dimensions))[chance.integers(40, size=count)]
        + chance.normal(size=(count, dimensions))
    )
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("f4")


def entries(ids, thread=1):
    return [Entry(id, "episodic", partition(thread), float(id)) for id in ids]


def hearing(*threads):
    return Scope(frozenset([1]), threads[0], frozenset(threads), dict.fromkeys(threads, BEGINNING))


async def by_vector(world, text):
    """The texts that the vector index alone proposes."""
    [vector] = await world.embedder.embed([text])
    ids = await world.app.memory.indexing.search(await world.scope(), vector, 1000)
    return [await world.app.db.value("SELECT text FROM memories WHERE id = ?", (id,)) for id in ids]


async def test_the_nearest_are_found_and_a_huge_neighbour_hides_none_of_a_small_thread(index):
    rows = vectors(7020)
    await index.add(entries(range(1, 21), thread=2), rows[:20])
    for start in range(20, len(rows), 1000):
        await index.add(entries(range(start + 1, start + 1001)), rows[start : start + 1000])
    hits = 0
    for query in rows[20::350]:
        hits += len(set(np.argsort(-rows[20:] @ query)[:10] + 21) & set(await index.search(hearing(1), query, 10)))
    assert hits >= 0.95 * 200
    assert sorted(await index.search(hearing(2), rows[-1], 50)) == list(range(1, 21))


async def test_the_scope_is_a_filter_on_every_layer(index):
    held = {
        "group": Entry(1, "episodic", partition(1), 5), "summary": Entry(2, "summary", partition(1), 5),
        "own": Entry(3, "self", partition(2, 1), 5), "another's": Entry(4, "fact", partition(1, 2), 5),
        "briefing": Entry(5, "fact", partition(1, 1, briefing=True), 5),
        "briefing elsewhere": Entry(6, "fact", partition(2, 1, briefing=True), 5),
        "before arrival": Entry(7, "episodic", partition(2), 1.7e9),
        "after": Entry(8, "episodic", partition(2), 1.7e9 + 0.001),
        "not in the cast": Entry(9, "episodic", partition(3), 5), "unheard": Entry(10, "document", partition(11), 5),
    }  # fmt: skip
    await index.add(list(held.values()), vectors(10))
    scope = Scope(frozenset([1]), 1, frozenset([1, 2, 3]), {1: BEGINNING, 2: 1.7e9 + 0.0005})
    found = await index.search(scope, vectors(1)[0], 10)
    assert [name for name, entry in held.items() if entry.id in found] == [
        "group",
        "summary",
        "own",
        "briefing",
        "after",
    ]


async def test_adding_again_removing_reopening_and_clearing(index):
    rows = vectors(6)
    await index.add(entries([1, 2, 3, 4]), rows[:4])
    await index.add(entries([3, 4, 7, 9]), rows[2:])
    await index.remove([2, 5, 99])
    await index.aclose()
    assert await index.open() == 9
    found = await index.search(hearing(1), rows[4], 10)
    assert (found[0], sorted(found)) == (7, [1, 3, 4, 7, 9])
    await index.clear()
    await index.add(entries([1]), vectors(1, dimensions=1536))
    assert await index.search(hearing(1), vectors(1, dimensions=1536)[0], 10) == [1]


async def test_what_is_forgotten_leaves_the_index_and_a_lost_index_is_refilled(home):
    await home.say("red kites nest here", id="kites", context_only=True)
    await home.say("blue whales dive deep", context_only=True)
    await home.indexed()
    assert await by_vector(home, "kites") == ["red kites nest here", "blue whales dive deep"]
    await home.app.revisions.delete("platform", "kites")
    await home.indexed()
    assert await by_vector(home, "kites") == ["blue whales dive deep"]
    await home.app.memory.indexing.index.clear()
    await home.start()
    await home.indexed()
    assert await by_vector(home, "whales") == ["blue whales dive deep"]


@pytest.mark.parametrize("new_name", ["words", "other"])
async def test_another_embedder_is_noticed_and_memory_is_embedded_again(home, new_name, caplog, monkeypatch):
    home.embedder.dimensions = 1536
    await home.say("My locker is 4417.", context_only=True)
    await home.chatter(70)
    await home.stop()
    home.embedder.dimensions, home.embedder.name = 384, new_name
    embed, batches = home.embedder.embed, []

    async def stalling(texts, query=False):
        if len(texts) == 32:
            batches.append(texts)
            await asyncio.sleep(len(batches) == 2 and 600)
        return await embed(texts)

    monkeypatch.setattr(home.embedder, "embed", stalling)
    await home.start()
    assert await home.found("locker") == ["My locker is 4417."]
    await eventually(lambda: len(batches) == 2)
    assert (await home.found("69"))[0] == "the weather report number 69 says drizzle"
    await home.start()
    await home.indexed()
    assert (len(batches), batches[2]) == (3, batches[1]), "it goes on where it was stopped"
    assert caplog.text.count("The embedder has changed") == 1
    assert (len(found := await by_vector(home, "locker")), found[0]) == (71, "My locker is 4417.")


@pytest.mark.parametrize("damage", [lambda data: data[:-7], lambda data: b"junk" * 50, lambda data: data + bytes(2000)])
async def test_a_damaged_embedded_index_is_mended(world, damage):
    await world.chatter(3)
    await world.stop()
    (world.home / FILE_NAME).write_bytes(damage((world.home / FILE_NAME).read_bytes()))
    await world.start()
    await world.indexed()
    assert len(await by_vector(world, "weather")) == 3


async def reindex(world):
    return [event.text async for event in perform(world.app, Reindex()) if isinstance(event, Result)]


async def test_replies_go_on_while_weaviate_cannot_be_reached(world, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        await world.start(with_memory(CONFIG, {"weaviate": url, "weaviate_grpc": url}))
        await world.say("My locker is 4417.", channel="tavern")
        world.platform.hears["hall"] = ["tavern"]
        assert await world.say("Ada, which locker is mine?") == ["Ada: Reply 1."]
        assert "4417" in world.model.prompts[-1]
        assert "Weaviate does not answer" in (await world.say("/status", "Op"))[0]
        assert caplog.text.count("Recall goes on with keywords") == 1
        with pytest.raises(CoterieError, match="not complete"):
            await reindex(world)
        await world.start(CONFIG)
        await world.indexed()
    assert "My locker is 4417." in await by_vector(world, "locker")


async def test_reindex_moves_a_home_to_weaviate_and_back(world):
    settings = memory_settings()
    await world.chatter(5)
    before, name = await world.found("drizzle"), await collection_name(world.app.db)
    await world.start(with_memory(CONFIG, settings))
    assert await reindex(world) == [f"Indexed 5 memories in Weaviate, as {name}."]
    assert (await world.found("drizzle"), len(await by_vector(world, "drizzle"))) == (before, 5)
    assert not (world.home / FILE_NAME).exists()
    del settings["weaviate"]
    await world.start(with_memory(CONFIG, settings))
    assert await reindex(world) == ["Indexed 5 memories in the embedded index."]
    assert (await world.found("drizzle"), len(await by_vector(world, "drizzle"))) == (before, 5)
    left = on_weaviate(name)
    assert await left.open() == 0
    await left.drop()
    await left.aclose()


async def test_a_restored_home_recalls_the_same_and_leaves_the_first_alone(home, tmp_path_factory):
    await home.say("My locker is 4417.", id="locker", context_only=True)
    await home.indexed()
    backup, copy = tmp_path_factory.mktemp("backups") / "home.zip", World(tmp_path_factory.mktemp("copy"))
    async for _ in perform(home.app, Backup(backup)):
        pass
    await home.app.revisions.delete("platform", "locker")
    await home.say("My bike is green.", context_only=True)
    await home.indexed()
    restore(backup, copy.home)
    await copy.start()
    try:
        await copy.indexed()
        assert await by_vector(copy, "locker") == ["My locker is 4417."]
        assert await by_vector(home, "locker") == ["My bike is green."]
    finally:
        await drop_collection(copy)
        await copy.stop()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"weaviate_api_key": "wrong", "weaviate_api_key_env": None}, "rejected the key"),
        ({"weaviate_api_key_env": None}, "rejected the key"),
        ({"weaviate_replicas": 9}, "fewer nodes"),
    ],
)
async def test_weaviates_refusals_name_the_setting(changes, cause):
    if "key" in cause and "weaviate_api_key_env" not in memory_settings():
        pytest.skip("the server wants no key")
    index = on_weaviate("Test_refused", **changes)
    with pytest.raises(CoterieError, match=cause):
        await index.open()
    await index.aclose()


async def test_nothing_is_lost_when_weaviate_stops_and_starts_under_writes(world):
    stop, start = control("STOP"), control("START")
    await world.start(with_memory(CONFIG, memory_settings()))
    await world.say("doomed words", id="doomed", context_only=True)
    await world.indexed()
    written, writing = [], True

    async def write():
        while writing:
            written.append(f"note number {len(written)}")
            await world.send(written[-1], "Lee", context_only=True)
            await asyncio.sleep(0.05)

    writer = asyncio.create_task(write())
    await asyncio.sleep(1)
    await asyncio.to_thread(stop)
    await world.app.revisions.delete("platform", "doomed")
    assert (await world.found("number 3"))[0] == "note number 3"
    assert world.app.memory.indexing.failure
    await asyncio.to_thread(start)
    await asyncio.sleep(1)
    writing = False
    await writer

    async def caught_up():
        world.pass_time(20)
        await asyncio.sleep(0.5)
        return not await world.app.jobs.queued("index", "feed")

    await eventually(caught_up, 180)
    assert sorted(await by_vector(world, "note"), key=str) == sorted(written)
    await drop_collection(world)
