"""A whole Coterie in this process, on a scripted model and a clock that tests move."""

import asyncio
import itertools
import time
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime

from bot.requests import Say, perform
from bot.terminal.gateway import Seat, Shown
from bot.wiring import open_app
from config.loader import load_settings
from engine.chat.gateway import Attachment, Incoming, Refused
from engine.chat.people import Author
from engine.chat.threads import Place, open_thread
from engine.memory.memories import add_memory
from engine.memory.scope import make_scope
from engine.models.pool import make_model
from engine.retrieval.query import Query
from tests.support.scripted import ScriptedModel, WordEmbedder

CONFIG = """
timezone = "UTC"
[forum]
burst_seconds = 0
[memory]
rerank = false
[reflection]
sub_models = false
[limits]
requests_per_minute = 0
commands_per_minute = 0
[agents.ada]
model = "main"
persona = "You are Ada, a calm engineer who mends engines and bicycles."
[agents.basil]
model = "main"
persona = "You are Basil, a hot-tempered cook who knows soup and bread."
[agents.cleo]
model = "main"
persona = "You are Cleo, a sly historian who studies Rome and castles."
[models.main]
backend = "openai"
model = "scripted"
base_url = "http://127.0.0.1:9/v1"
transcript_tokens = 120
"""
LOCAL = CONFIG.replace('"openai"', '"llama.cpp"').replace("base_url", "#")
CAPABLE = CONFIG + 'strength = "capable"\n'


async def eventually(check, seconds=30):
    """The first true value of `check`, which may be a coroutine function."""
    async with asyncio.timeout(seconds):
        while True:
            value = check()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.02)


class Platform:
    """A gateway like a chat service's: it answers only when asked, and tests set who may hear what."""

    command_prefix = "/"
    on_host = False

    def __init__(self):
        self.moderators = {}
        """By channel. Mo moderates every channel that is not listed."""
        self.shared = ["hall", "tavern", "cellar"]
        self.hears = {}
        self.gone = set()
        self.opens_dms = False
        """Off, a personal answer stays where it was asked for, as it does at a terminal."""
        self.posts = {}
        """What is on the platform, by id: the place and the post."""
        self.drafts = []
        self.failures = []
        """Raised, one for each send. Unless it is a refusal, the platform has taken the post by then."""
        self.limit = 2000
        self.files = {}
        """By address: bytes, or a coroutine function that gives them."""

    def attach(self, name, data, **details):
        self.files[address := f"file {len(self.files)}"] = data.encode() if isinstance(data, str) else data
        return Attachment(name, address, **details)

    async def download(self, address, most_bytes):
        return await found() if callable(found := self.files[address]) else found

    async def recognise(self, platform_id, name):
        return None if platform_id in self.gone else Author(platform_id, name, operator=name == "Op")

    def reaches(self, place):
        return True

    async def channels(self, server):
        return [Place("platform", server, name, name) for name in self.shared]

    def moderates(self, place, platform_id):
        return platform_id in self.moderators.get(place.platform_id, ["mo"])

    async def private_place(self, place, author):
        name = f"dm-{author.platform_id}"
        return Place("platform", place.server, name, name, private=True) if self.opens_dms else place

    async def visible_places(self, place):
        return self.hears.get(place.platform_id, ())

    def link(self, place, platform_id):
        return f"link:{place.platform_id}/{platform_id}"

    def fits(self, post):
        return len(post.text) <= self.limit

    @asynccontextmanager
    async def typing(self, place, speaker):
        yield

    def draft(self, place, post):
        self.drafts.append(post.text)

    async def send(self, place, post, transaction_id):
        if self.failures and isinstance(self.failures[0], Refused):
            raise self.failures.pop(0)
        self.posts.setdefault(transaction_id, (place, post))
        if self.failures:
            raise self.failures.pop(0)
        return transaction_id

    async def edit(self, place, platform_id, post, transaction_id):
        assert platform_id in self.posts
        self.posts[platform_id] = place, post

    async def delete(self, place, platform_id, transaction_id):
        del self.posts[platform_id]

    def lines(self, channel=None):
        posts = [post for place, post in self.posts.values() if channel in (None, place.platform_id)]
        return [f"{post.speaker or 'Coterie'}: {post.text}" for post in posts]


class World:
    def __init__(self, home):
        self.home = home
        self.model = ScriptedModel()
        self.models = {}
        """By key, for models that are not to be `model`."""
        self.embedder = WordEmbedder()
        self.platform = Platform()
        self.web = None
        self._offset = datetime(2026, 3, 4, 9, 30, tzinfo=UTC).timestamp() - time.monotonic()
        self._ids = itertools.count()
        self._stack = AsyncExitStack()

    def _model(self, key, settings, home, budget):
        if settings.model == "served":  # on a test's model server
            return make_model(key, settings, home, budget)
        model = self.models.get(key, self.model)
        model.window = settings.context_tokens
        return model

    def clock(self):
        return time.monotonic() + self._offset

    def pass_time(self, seconds):
        self._offset += seconds
        self.app.jobs.wake()

    async def start(self, config=None):
        """Also restarts."""
        await self.stop()
        if config:
            (self.home / "coterie.toml").write_text(config, "utf-8")
        opening = open_app(
            self.home,
            load_settings(self.home),
            clock=self.clock,
            models=self._model,
            embedder=self.embedder,
            web=self.web,
        )
        # A task of its own, because fixtures and tests do not run in the same one.
        opened = asyncio.get_running_loop().create_future()

        async def hold():
            async with opening as services:
                services.gateways["platform"] = self.platform
                services.jobs.wake()
                opened.set_result(services)
                await asyncio.Future()

        task = asyncio.create_task(hold())
        self._stack.push_async_callback(asyncio.wait, [task])
        self._stack.callback(task.cancel)
        await asyncio.wait([opened, task], return_when=asyncio.FIRST_COMPLETED)
        self.app = opened.result() if opened.done() else task.result()

    async def stop(self):
        await self._stack.aclose()

    async def type(self, text, name="Sam", channel="general", seconds=30):
        """At the terminal. Returns the lines that come back."""
        async with asyncio.timeout(seconds):
            events = [event async for event in perform(self.app, Say(Seat(name, channel), text))]
        posts = [event for event in events if isinstance(event, Shown) and event.kind == "post"]
        return [f"{post.speaker or 'Coterie'}: {post.text}" for post in posts]

    def place(self, channel="hall", server="one"):
        return Place("platform", server, channel, channel, private=channel.startswith("dm"))

    async def thread(self, channel="hall", server="one"):
        async with self.app.db.transaction() as tx:
            return await open_thread(tx, self.place(channel, server))

    async def send(self, text, name="Sam", channel="hall", server="one", *, author=None, id=None, time=None, **details):
        """On the platform, without waiting for an answer."""
        author = author or Author(name.lower(), name, operator=name == "Op", bot=name.endswith("Bot"))
        id = id or f"m{next(self._ids)}"
        await self.app.inbox.receive(
            Incoming(self.place(channel, server), author, id, text, time or self.clock(), **details)
        )

    async def settle(self, channel="hall", server="one", seconds=60):
        async with asyncio.timeout(seconds):
            await self.app.inbox.settled((await self.thread(channel, server)).id)

    async def say(self, text, name="Sam", channel="hall", server="one", **details):
        """On the platform. Returns the new posts there."""
        before = set(self.platform.posts)
        await self.send(text, name, channel, server, **details)
        await self.settle(channel, server)
        new = [post for id, (place, post) in self.platform.posts.items() if id not in before and place.name == channel]
        return [f"{post.speaker or 'Coterie'}: {post.text}" for post in new]

    async def upload(self, file_name, data, text="", name="Sam", channel="hall", **details):
        return await self.say(text, name, channel, attachments=(self.platform.attach(file_name, data),), **details)

    async def shown(self, question, name="Sam", channel="hall", agent="Ada"):
        """The part of the prompt for that question that comes from documents."""
        await self.say(f"{agent}, {question}", name, channel)
        return self.model.prompts[-1].partition("## From the documents")[2].partition("## Message for you")[0]

    async def chatter(self, count=40, channel="hall"):
        """Enough unrelated talk to push what came before out of the transcript."""
        for number in range(count):
            await self.send(f"the weather report number {number} says drizzle", "Lee", channel)
        await self.indexed()

    async def indexed(self):
        async def idle():
            return not await self.app.jobs.queued("keywords", "index", "feed")

        await eventually(idle)

    async def scope(self, channel="hall", agent=0, server="one"):
        services, thread = self.app, await self.thread(channel, server)
        return await make_scope(services.db, services.roster, self.platform, thread, services.roster.everyone[agent])

    async def found(self, query, channel="hall", agent=0):
        """What that agent would recall there, best first."""
        asked = Query(query, datetime.fromtimestamp(self.clock(), UTC))
        hits = await self.app.memory.recall.search(await self.scope(channel, agent), asked, 10, hurried=True)
        return [hit.memory.text for hit in hits]

    async def derive(self, layer, text, *origins, channel="hall", server="one"):
        """A memory of a higher layer, made from those with these texts."""
        thread, db = await self.thread(channel, server), self.app.db
        sources = [("origin", await db.value("SELECT id FROM memories WHERE text = ?", (one,))) for one in origins]
        assert all(id for _, id in sources)
        async with db.transaction() as tx:
            await add_memory(tx, self.app.jobs, layer, thread.id, "Summary", text, self.clock(), sources=sources)

    def traces(self, *words):
        """The home's files that hold any of these. A word that random bytes or ids could spell by chance is refused."""
        for word in words:
            assert len(word) >= (4 if word.strip("0123456789abcdef-:.") else 10), f"{word} can turn up by chance"
        files = [path for path in self.home.rglob("*") if path.is_file()]
        return [path.name for path in files if any(word.encode() in path.read_bytes().lower() for word in words)]

    async def stored(self):
        return [row[0] for row in await self.app.db.all("SELECT text FROM messages ORDER BY id")]


def speakers(lines):
    return [line.partition(":")[0] for line in lines]


async def hold_a_turn(world, name="Sam", channel="hall", then="done."):
    """Returns the event that lets Ada finish her sentence."""
    release = asyncio.Event()
    world.model.started.clear()
    world.model.replies.append(["Nearly ", release, then])
    await world.send("Ada, go", name, channel)
    await world.model.started.wait()
    return release
