"""Each page's main job, in Chromium, against the real server."""

import asyncio
import io
import json
import zipfile

import pytest

from engine.retrieval.open_questions import file_question
from tests.support import exports
from tests.support.dashboard import add_relations, all_addresses, link_for, logged_in, populate, press
from tests.support.marks import extended
from tests.support.model_server import whole
from tests.support.world import eventually

expect = pytest.importorskip("playwright.async_api").expect
expect.set_options(timeout=20_000)

HOSTILE = "\"'><img src=//127.0.0.1:9/a onerror=alert(1)><script>alert(2)</script>"
HOSTILE += "![b](//127.0.0.1:9/b)[c](javascript:alert(3))"


def file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


async def shows(page, text):
    await expect(page.locator("main")).to_contain_text(text)


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message", exact=True)).to_have_value("")


async def test_from_a_new_home_to_a_first_reply(page, world, model_server, monkeypatch):
    model_server.pages["/v1/models"] = {"data": [{"id": "served"}]}
    model_server.answer = lambda body: whole("Welcome to the inn.")
    monkeypatch.setattr("bot.cli.setup.model.SERVERS", {"Ollama": model_server.url})
    await press(page, "Set up")
    await expect(page.get_by_label("served running on Ollama")).to_be_checked()
    await press(page, "Check and go on")
    await page.get_by_label("A party of NPCs").check()
    await press(page, "Go on")
    await press(page, "Skip for now")
    await press(page, "Start chatting")
    await say(page, "Brannoc, good evening!")
    await expect(page.locator("#transcript")).to_contain_text("Welcome to the inn.")
    await press(page, "Home")
    await shows(page, "1 model calls")
    await expect(page.get_by_role("img", name="Tokens a day")).to_be_visible()


async def test_chat_streams_stops_retries_reads_files_and_explains(page, world):
    await press(page, "Chat")
    world.model.replies.append(["Never ", "ending ", asyncio.Event()])
    await page.get_by_label("To").select_option(label="Basil")
    await say(page, "Tell me a story.")
    await expect(page.locator("#drafts")).to_contain_text("BasilNever")
    await page.get_by_role("button", name="Stop").click()
    await expect(page.locator("#drafts")).to_be_empty()
    world.model.replies += ["First try.", "Bees need **water**. Enjoy!"]
    await page.get_by_label("Files").set_input_files(file("hives.txt", "Bees need water."))
    await say(page, "What do bees need?")
    await expect(page.locator("#transcript")).to_contain_text("First try.")
    await page.get_by_role("button", name="Retry").click()
    await expect(page.locator("#transcript strong")).to_have_text("water")
    await expect(page.locator("#transcript")).not_to_contain_text("First try.")
    assert not [*(world.home / "imports").glob("*")]
    await say(page, "/roll 1d1")
    await expect(page.locator("#notices")).to_contain_text("Dana rolled")
    await press(page, "Why?")
    await expect(page.locator(".pair").first).to_contain_text("hives.txt")
    await expect(page.locator(".pair").last).to_contain_text("No memory has its words.")
    await shows(page, "Token budget")


async def test_a_reply_outlasts_a_lost_connection(page, served, browser):
    """The browser reaches the dashboard through a relay, which can be cut."""
    port, ends, is_up = int(served.app.logins.address.rpartition(":")[2]), [], [True]

    async def copy(reader, writer):
        ends.append(writer)
        try:
            while is_up[0] and (data := await reader.read(2**16)):
                writer.write(data)
        finally:
            writer.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    link = (await link_for(served)).replace(f":{port}/", f":{server.sockets[0].getsockname()[1]}/")
    page = await logged_in(browser, link)
    await press(page, "Chat")
    served.model.replies.append(["Half ", "way ", release := asyncio.Event(), "and the rest."])
    await say(page, "Ada, go on.")
    await expect(page.locator("#drafts")).to_contain_text("Half")
    is_up[0] = False
    for end in ends:
        end.transport.abort()
    await expect(page.locator("#lost")).to_be_visible()
    await page.get_by_label("Message", exact=True).fill("Still there?")
    await page.keyboard.press("Enter")
    await shows(page, "Coterie cannot be reached.")
    release.set()
    is_up[0] = True
    await expect(page.locator("#lost")).to_be_hidden()
    await expect(page.get_by_text("Half way and the rest.")).to_have_count(1)
    await expect(page.get_by_label("Message", exact=True)).to_have_value("Still there?")
    await page.context.close()
    server.close()


async def test_a_fact_is_followed_to_its_message_and_put_right(page, world, taker):
    await populate(world, taker)
    await press(page, "Memory")
    await page.get_by_label("Words").fill("Oslo")
    await page.get_by_label("Layer").select_option("fact")
    await page.get_by_label("Person").select_option(label="Sam")
    await press(page, "Search")
    await expect(page.locator(".rows li")).to_have_count(1)
    await press(page, "Sam lives in Oslo.")
    await expect(page.locator(".chosen mark")).to_contain_text("I moved to Oslo")
    await expect(page.locator("h2:text('Its history') + ul")).to_contain_text("Sam lives in Porto.")
    await press(page, "Pin")
    await page.get_by_label("What is true instead").fill("Sam lives in Bergen.")
    await press(page, "Correct")
    assert "Sam lives in Bergen." in await taker.prompt_for("any plans?")
    await page.goto("/memory/recall")
    await page.get_by_label("Question").fill("Who moved to Oslo?")
    await page.get_by_role("combobox", name="In", exact=True).select_option(label="hall · Platform")
    await press(page, "Recall")
    await page.locator("main summary").first.click()
    await expect(page.locator("details[open] dd").first).to_contain_text(".")
    await press(page, "I moved to Oslo.")
    await press(page, "Forget…")
    await expect(page.locator("h2:text('This goes with it') + ul")).to_contain_text("Sam lives in Oslo.")
    assert "I moved to Oslo." in str(await world.stored())
    await press(page, "Forget for good")
    assert "I moved to Oslo." not in str(await world.stored())


async def test_people_are_read_merged_split_exported_and_erased(page, world, taker):
    await populate(world, taker)
    await add_relations(world, "hall", [("Sam", "feeds", "the kitten")])
    await press(page, "People")
    await press(page, "Sam")
    await shows(page, "Sam lives in Oslo.")
    await press(page, "Miso", page.locator(".network"))
    await page.get_by_label("also known as").fill("kitten")
    await press(page, "Find")
    await press(page, "Merge with the kitten")
    await expect(page.locator("ol.rows li")).to_have_count(2)
    await page.get_by_label("Choose: Sam feeds the kitten.").check()
    await press(page, "Split off the ticked ones")
    await expect(page.locator("h1")).to_have_text("the kitten")
    await press(page, "Sam", page.locator(".network"))
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Export as JSON").click()
    assert "I moved to Oslo." in (await (await download.value).path()).read_text()
    await page.get_by_label("type their name").fill("sam")
    await press(page, "Erase for good")
    assert "Porto" not in str(await world.stored())


async def test_an_agent_is_made_tried_given_lore_and_carried_in_a_card(page, world, taker):
    await populate(world, taker)
    await page.goto("/agents/new")
    await page.get_by_label("Name").fill("Ada")
    await page.get_by_label("Character").fill("You are Borin.\nYou forge axes.")
    await page.get_by_role("button", name="Create").click()
    await expect(page.get_by_role("alert")).to_contain_text("There is already an agent called Ada.")
    await page.get_by_label("Name").fill("Borin")
    await page.get_by_label("dice").check()
    await press(page, "Create")
    assert world.app.settings.agents["borin"].tools == ["dice"]
    await page.get_by_label("dice").uncheck()
    await press(page, "Save")
    await press(page, "Lore")
    await page.get_by_label("Keywords").fill("anvil, forge")
    await page.get_by_label("Text").fill("The anvil is cursed.")
    await press(page, "Add")
    await press(page, "Character")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Export as JSON").click()
    card = (await (await download.value).path()).read_text()
    await press(page, "Trial chat")
    await say(page, "What of the anvil?")
    await expect(page.locator("#transcript")).to_contain_text("Why?")
    assert [text in world.model.prompts[-1] for text in ("You forge axes.", "is cursed", "Oslo")] == [True, True, False]
    await page.goto("/agents")
    await page.get_by_label("The card").set_input_files(file("borin.json", card))
    await page.get_by_label("Another name").fill("Dorin")
    await press(page, "Import")
    assert world.app.roster.everyone[-1].card.character_book.entries[0].keys == ["anvil", "forge"]
    await page.goto("/agents/1/self")
    await expect(page.locator("ins").first).to_contain_text("funny")
    await press(page, "Go back to this")
    await shows(page, "undone")


async def test_the_library_reads_documents_and_exports_and_takes_answers(page, world):
    await press(page, "Library")
    await page.get_by_label("Files").set_input_files(file("hives.txt", "Bees need water."))
    await page.get_by_label("Known in").select_option("everywhere")
    await press(page, "Upload")
    await shows(page, "Read hives.txt")
    assert "Bees need water." in await world.shown("what do bees need?")
    await page.goto("/library/imports")
    await page.get_by_label("An export").set_input_files(file("chat.txt", exports.WHATSAPP))
    await page.get_by_role("button", name="Preview").click()
    await shows(page, "Destination: Dana's DM, which is private.")
    async with page.expect_navigation():
        await page.get_by_role("combobox", name="Into").select_option(label="hall · Platform")
    await shows(page, "Destination: hall.")
    assert exports.TOLD not in str(await world.stored())
    await press(page, "Import")
    await shows(page, "Imported 2 messages into hall.")
    await press(page, "Go on")
    await press(page, "Undo")
    await shows(page, "undone")
    assert exports.TOLD not in str(await world.stored())

    await world.say("When does the pool open?")
    async with world.app.db.transaction() as tx:
        await file_question(tx, await tx.value("SELECT max(id) FROM memories"), ())
    await press(page, "Open questions")
    await page.get_by_label("Answer").fill("At nine.")
    await press(page, "Answer")
    await eventually(lambda: "At nine." in world.platform.lines()[-1])


async def test_settings_apply_at_once_and_keep_comments_and_secrets(page, world):
    path = world.home / "coterie.toml"
    path.write_text(f'# my note\n{path.read_text()}api_key = "sk-first-secret"\n')
    await page.goto("/settings?table=agents&name=ada")
    await page.get_by_label("talkativeness").fill("7")
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("agents.ada.talkativeness: must be less than or equal to 1")
    await page.get_by_label("talkativeness").fill("")
    await page.get_by_label("persona").fill("You are Ada, a pirate.")
    await press(page, "Save")
    await world.say("Ada, ahoy!")
    assert "a pirate" in world.model.prompts[-1]
    await press(page, "The file")
    assert "sk-first" not in await page.content()
    editor = page.get_by_label("coterie.toml")
    await editor.fill((await editor.input_value()).replace('"UTC"', '"Europe/Oslo"'))
    await press(page, "Save")
    await shows(page, "Restart Coterie to apply timezone.")
    assert [one in path.read_text() for one in ("# my note", "sk-first-secret", "Europe/Oslo")] == [True] * 3

    async with world.app.db.transaction() as tx:
        await tx.run(
            """INSERT INTO jobs (kind, key, lane, ids, priority, due, set_aside)
               VALUES ('stems', 'k', 'l', '{}', 5, 0, 1)"""
        )
    await press(page, "Home")
    await press(page, "See why, and retry")
    await press(page, "Retry")
    await shows(page, "None has failed.")
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Download a backup").click()
    archive = zipfile.ZipFile(io.BytesIO((await (await download.value).path()).read_bytes()))
    assert b"a pirate" in archive.read("coterie.toml")
    await press(page, "Training")
    await press(page, "Plan a training")
    await expect(page.locator(".error")).to_contain_text("trainable")


async def test_a_member_who_asks_for_anothers_memory_by_its_address_gets_nothing(served, taker, browser):
    await populate(served, taker)
    served.platform.hears["dm-sam"] = ["hall"]
    [answer] = await served.say("/web", "Sam", "dm-sam")
    page = await logged_in(browser, answer.split()[-1])
    await shows(page, "Sam lives in Oslo.")
    response = await page.goto("/memory/" + (await taker.id_of("Lee's secret is Smarch."))[1:])
    assert (response.status, "Smarch" in await page.content()) == (404, False)


async def test_hostile_text_stays_text_on_every_page(page, world, taker):
    await populate(world, taker, HOSTILE)
    card = {"name": "Eve \"'&", "description": HOSTILE, "first_mes": HOSTILE}
    card["character_book"] = {"entries": [{"keys": [HOSTILE], "content": f"</textarea>{HOSTILE}"}]}
    await page.goto("/agents")
    await page.get_by_label("The card").set_input_files(file("eve.json", json.dumps(card)))
    await press(page, "Import")
    await exports.imported(world, "<b onclick=alert(4)>.txt", exports.WHATSAPP.replace("Lee", "<i>Lee") + HOSTILE)

    async def check(address):
        assert (
            await page.locator("main :is(img, script:not([src]), [onerror], [onclick], [href^=javascript])").count()
            == 0
        ), address

    for address in [
        *await all_addresses(world),
        "/agents/4",
        "/agents/4/lore",
        f"/memory?q={HOSTILE}",
        f"/people?q={HOSTILE}",
    ]:
        assert (await page.goto(address)).status == 200, address
        await check(address)
    await page.goto("/chat")
    world.model.replies.append([f"Look at this. {HOSTILE}.\n", "And then some more ", release := asyncio.Event()])
    await say(page, "Ada, go")
    await expect(page.locator("#drafts")).to_contain_text("<script>")
    await say(page, f"/recall {HOSTILE}")
    await expect(page.locator("#notices")).to_contain_text("Ada recalls")
    await check("streamed")
    release.set()


@pytest.mark.parametrize(("scheme", "width"), [extended("light", 1280), ("dark", 360)])
async def test_every_page_is_accessible_and_fits(served, taker, browser, scheme, width):
    from axe_playwright_python.async_playwright import Axe

    await populate(served, taker)
    page = await logged_in(
        browser, await link_for(served), color_scheme=scheme, viewport={"width": width, "height": 800}
    )
    found = {}
    for address in ["/setup/model", *await all_addresses(served)]:
        await page.goto(address)
        violations = (await Axe().run(page)).response["violations"]
        found[address] = [(one["id"], one["nodes"][0]["html"]) for one in violations]
        found[address] += ["too wide"] * (await page.evaluate("document.documentElement.scrollWidth") > width)
    assert {address: faults for address, faults in found.items() if faults} == {}
