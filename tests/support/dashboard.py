"""The dashboard of a test's world, with a browser or a plain client that is logged in to it."""

import re
import shutil
from contextlib import asynccontextmanager

import aiohttp
import pytest

from engine.chat import terminal
from engine.chat.people import Author
from engine.memory.layers.agent_state import add_agent_state
from engine.memory.layers.claims import Parts, add_claim
from engine.memory.layers.entities import Entity, person_entity, store_entity
from engine.memory.memories import add_memory
from engine.services.logins import new_link
from tests.support.notes import fact

_OFFLINE = [f"--disable-{one}" for one in ("background-networking", "component-update", "sync", "quic")]


async def link_for(world, member=None):
    """For Dana at the terminal, or for a member of the platform."""
    if member:
        return await new_link(world.app, Author(member.lower(), member), world.place(f"dm-{member.lower()}"))
    return await new_link(world.app, terminal.person("Dana"), terminal.dm("Dana"))


@asynccontextmanager
async def chromium():
    from playwright.async_api import async_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        await browser.close()


async def logged_in(browser, link, **options):
    """A page. Its `faults` are script errors, breaches of the content policy, and requests to other hosts."""
    address = link.partition("/login")[0]
    page = await (await browser.new_context(base_url=address, **options)).new_page()
    page.faults = []
    page.on("pageerror", page.faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and page.faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(address) or page.faults.append(request.url))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else page.faults.append(dialog))
    page.set_default_timeout(20_000)
    await page.goto(link)
    await press(page, "Log in")
    return page


async def press(page, name, within=None):
    """Press a button or follow a link that leads to a page."""
    scope = within or page
    async with page.expect_navigation():
        await (
            scope.get_by_role("button", name=name, exact=True)
            .or_(scope.get_by_role("link", name=name, exact=True))
            .first.click()
        )


class Client:
    """A session without a browser. Requests return the status and the text."""

    def __init__(self, session):
        self.session, self.proof = session, ""

    async def get(self, path, **options):
        async with self.session.get(path, **options) as response:
            return response.status, await response.text(errors="replace")

    async def post(self, path, data=None, **options):
        async with self.session.post(path, data={"proof": self.proof} | (data or {}), **options) as response:
            return response.status, await response.text(errors="replace")


@asynccontextmanager
async def client_at(link):
    address, _, token = link.partition("/login?token=")
    async with aiohttp.ClientSession(address, cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
        client = Client(session)
        client.proof = re.search(r'name="proof" value="(\w+)"', (await client.post("/login", {"token": token}))[1])[1]
        yield client


async def populate(world, taker, extra=""):
    """Some of everything. `extra` is put into each text that a person or a model chooses."""
    sam, hall = f"Sam{extra}", f"hall{extra}"
    world.platform.shared.append(hall)
    taker.verdicts["Porto", "Oslo"] = "no longer"
    told = [
        ("I live in Porto.", fact(f"{sam} lives in Porto.{extra}", "home")),
        (f"I moved to Oslo.{extra}", fact(f"{sam} lives in Oslo.{extra}", "home")),
    ]
    for text, noted in told:
        await taker.tell(text, noted, name=sam, channel=hall)
    await taker.tell("My secret is Smarch.", "Lee's secret is Smarch.", name="Lee", channel="dm-lee")
    await taker.reflect()
    await world.say(f"/remember The gate is green.{extra}", sam, hall)
    await world.upload(f"hives{extra.replace('/', '')}.txt", f"Bees need water.{extra}", name=sam, channel=hall)
    await world.indexed()
    taker.reply = f"You live in Oslo. Lucky you!{extra}"
    await world.say("Ada, where do I live?", sam, hall)
    await add_relations(world, hall, [(sam, f"owns{extra}", f"Miso{extra}"), (sam, "works at", "the harbour")])
    await add_selves(world, hall, f"I am patient.{extra}", f"I am patient and funny.{extra}")


async def add_relations(world, channel, triples):
    """Each object is a new entity, and each subject is the channel's first speaker. Returns the objects' ids."""

    app, thread, ids = world.app, await world.thread(channel), []
    said, person = await app.db.one("SELECT id, author_id FROM memories WHERE thread_id = ? ORDER BY id", (thread.id,))
    async with app.db.transaction() as tx:
        for subject, predicate, object in triples:
            id = await add_memory(
                tx, app.jobs, "graph", thread.id, subject, f"{subject} {predicate} {object}.", world.clock(),
                author_id=person, kind="relation", sources=[("origin", said)],
            )  # fmt: skip
            own = await store_entity(tx, await person_entity(tx, person))
            ids.append(await store_entity(tx, Entity()))
            await add_claim(tx, id, Parts(person, world.clock(), subject, own, predicate, object, ids[-1], said))
    return ids


async def add_selves(world, channel, *texts):

    thread = await world.thread(channel)
    async with world.app.db.transaction() as tx:
        for text in texts:
            await add_agent_state(tx, world.app.jobs, "self", text, (), thread.id, world.clock(), owner_id=1)


async def all_addresses(world):
    """One address of each view."""
    db = world.app.db
    newest = "SELECT max(memories.id) FROM memories LEFT JOIN messages ON message_id = messages.id"
    reply, claim, file = [
        await db.value(f"{newest} WHERE {one}")
        for one in ("agent_id", "memories.text GLOB '*lives in Oslo*'", "kind = 'file'")
    ]
    thread, person = await db.one("SELECT thread_id, author_id FROM memories WHERE id = ?", (claim,)) or (0, 0)
    fixed = [
        "/", "/setup/cast", "/setup/platform", "/setup/history", "/chat", "/memory", "/memory/recall", "/people",
        "/agents", "/agents/new", "/agents/1", "/agents/1/lore", "/agents/1/self", "/library", "/library/imports",
        "/library/questions", "/settings?table=models&name=main", "/settings/file", "/settings/training",
        "/settings/upkeep", "/settings",
    ]  # fmt: skip
    full = [
        f"/chat/{thread}", f"/memory/{reply}", f"/memory/{claim}", f"/memory/{claim}/forget",
        f"/people/{person}?q=Miso",
        f"/memory/recall?q=Oslo&agent=1&thread={thread}", f"/library/documents/{file}",
    ]  # fmt: skip
    return fixed + full * bool(claim)
