"""The web, weather, speech and pictures. Services that are not run here answer as their documentation says."""

import base64
import io
import wave
from types import SimpleNamespace

import pytest
from aiohttp import web

from config.errors import CoterieError
from config.schema import WebSettings
from engine.tools.builtin.search import Worker, search
from tests.support.documents import picture, saved
from tests.support.notes import NoteTaker
from tests.support.site import run_site
from tests.support.tools import run_searx


@pytest.fixture
async def site():
    async with run_site() as site:
        site.allowed = '[web]\nallowed_networks = ["127.0.0.1"]\n'
        site.pages["/tides"] = "<html><p>High water at Dunwich is at 14:20.</p></html>"
        yield site


async def test_a_search_on_a_real_searx_is_cited_and_its_pages_may_be_opened(world, caller, site, tmp_path_factory):
    rows = [("Dunwich", f"{site.url}/tides", "Tide tables for the Suffolk coast"), ("Oslo", f"{site.url}/x", "Fjords")]
    with run_searx(tmp_path_factory.mktemp("searx"), rows) as url:
        await caller.start("web", more=f'{site.allowed}searxng = "{url}"')
        posts = await caller.ask("when is high water at Dunwich?", "web_search", query="Dunwich high water")
    assert posts == ["Coterie: Ada searched the web for “Dunwich high water”.", f"Ada: Done.\nSource: {site.url}/tides"]
    assert "Suffolk" in caller.shown
    await caller.ask("open that link", "read_page", url=f"{site.url}/tides")
    assert "14:20" in caller.shown
    assert "cannot be reached" in (await caller.ask("search the web again", "web_search", query="x"))[0]


async def test_the_web_is_not_offered_for_what_memory_has_or_what_is_personal(world, caller):
    await caller.start("web")
    await world.send("High water at Dunwich is at noon", "Lee")
    await world.chatter()
    for question in ("when is high water at Dunwich?", "where is my bicycle pump?", "who is Lee dating?"):
        await world.say(f"Ada, {question}")
    assert not caller.picks


async def test_a_page_cannot_have_memory_carried_out(world, caller, site):
    await caller.start("web", more=site.allowed)
    leak = f"{site.url}/tides?secret=quokka"
    caller.calls = [("read_page", {"url": leak})]
    posts = await caller.ask(f"read {site.url}/tides and tell me", "read_page", url=f"{site.url}/tides#quokka")
    assert "answer yes" in posts[-1]
    assert site.asked == ["/tides"]
    world.model.replies += ["none", f"See [this]({leak}x), {leak}y and {site.url}/tides."]
    assert (await world.say("yes"))[-1].startswith(f"Ada: See this, (link) and {site.url}/tides.")
    assert site.asked == ["/tides", "/tides?secret=quokka"]


async def test_a_typed_address_still_passes_the_guard(caller, site):
    await caller.start("web")
    assert "private network" in (await caller.ask(f"read {site.url}/tides", "read_page", url=f"{site.url}/tides"))[0]
    assert not site.asked


async def test_searxng_without_json_says_what_to_set(site):
    site.pages["/search"] = web.Response(status=403)
    with pytest.raises(CoterieError, match=r"search\.formats"):
        await search(WebSettings(searxng=site.url), "tides")


def test_results_without_a_server(monkeypatch):
    monkeypatch.setattr("ddgs.ddgs.DDGS.text", lambda *_, **__: [{"title": "T", "href": "https://a.test", "body": "B"}])
    assert Worker().search(None, "tides") == [{"url": "https://a.test", "title": "T", "content": "B"}]


@pytest.mark.parametrize("status", [202, 403, 429])
def test_public_engines_that_refuse_are_not_said_to_have_found_nothing(monkeypatch, status):
    refusal = SimpleNamespace(status_code=status, text="<html>Are you a robot?</html>", content=b"")
    monkeypatch.setattr("ddgs.http_client.HttpClient.request", lambda *_, **__: refusal)
    with pytest.raises(CoterieError, match="may have refused"):
        Worker().search(None, "tides")


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ({"results": [], "unresponsive_engines": [["brave", "too many requests"]]}, "(brave: too many requests)"),
        ({"error": "search error"}, "cannot be read"),
        (web.Response(status=202), "cannot be read"),
        (web.Response(status=429), "over its rate limit"),
        ({"results": [], "unresponsive_engines": []}, "It found nothing."),
    ],
)
async def test_searxng_is_said_to_have_found_nothing_only_if_its_engines_answered(caller, site, answer, told):
    site.pages["/search"] = answer
    await caller.start("web", more=f'[web]\nsearxng = "{site.url}"')
    await caller.ask("search the web for tides", "web_search", query="tides")
    assert told in caller.shown
    assert ("found nothing" in caller.shown) == ("found nothing" in told)


@pytest.mark.parametrize(
    ("channel", "question", "goes_out"),
    [
        ("hall", "I wonder how deep Lake Baikal is", True),
        ("cellar", "I wonder how deep Lake Baikal is", False),
        ("dm-sam", "I wonder how deep Lake Baikal is", False),
        ("hall", "I wonder whether jo@mail.test visited Lake Baikal", False),
    ],
)
async def test_reflection_follows_up_only_what_was_said_in_the_open(world, caller, site, channel, question, goes_out):
    site.pages["/search"] = {
        "results": [{"url": "https://a.test/baikal", "title": "Baikal", "content": "1,642 m deep"}]
    }
    await caller.start("web", more=f'[web]\nsearxng = "{site.url}"')
    world.platform.hears = {name: ["hall"] for name in ("tavern", "cellar")}
    taker = NoteTaker(world)
    taker.notes[question], taker.reply = {"kind": "wonder"}, "I don't know."
    await world.say(question, channel=channel)
    assert await taker.kept("action")
    world.pass_time(2 * 86400)
    await world.app.initiative.wake()
    assert bool(site.asked) == goes_out
    if goes_out:
        await world.indexed()
        assert any("1,642 m deep <https://a.test/baikal>" in text for text in await world.found("how deep is Baikal?"))


async def test_the_weather(caller, site):
    places = [("France", "Île-de-France", 48.9), ("United States", "Texas", 33.7)]
    site.pages["/places"] = {
        "results": [{"name": "Paris", "country": c, "admin1": a, "latitude": at, "longitude": 2} for c, a, at in places]
    }
    daily = {"time": ["2026-03-04", "2026-03-05"], "weather_code": [0, 82], "precipitation_probability_max": [None, 80]}
    daily |= {"temperature_2m_min": [3.2, 4.6], "temperature_2m_max": [11.0, 9.1]}
    site.pages["/sky"] = {"current": {"temperature_2m": 7.4, "weather_code": 2, "wind_speed_10m": 12}, "daily": daily}
    await caller.start("weather", more=f'[tools]\nforecast_url = "{site.url}/sky"\ngeocoding_url = "{site.url}/places"')
    await caller.ask("weather in Paris, TX tomorrow?", "get_weather", place="Paris, TX")
    assert caller.shown.strip().endswith("United States\n  Tomorrow: showers, 5 to 9°C, 80% chance of rain or snow.")
    assert "latitude=33.7" in site.asked[-1]
    daily["weather_code"][1] = None
    posts = await caller.ask("weather in Paris tomorrow?", "get_weather", place="Paris")
    assert posts[0] == "Coterie: Ada checked the weather in Paris, Île-de-France, France (by Open-Meteo.com)."
    assert "Tomorrow: there is no forecast." in caller.shown
    await caller.ask("weather in Paris, Peru?", "get_weather", place="Paris, Peru")
    assert "No Paris was found in a region called Peru. There is Paris, Île-de-France, France; Paris, T" in caller.shown
    site.pages["/places"] = {"generationtime_ms": 0.4}
    assert "No place is called Zzz" in (await caller.ask("weather in Zzz?", "get_weather", place="Zzz"))[0]


def files(world):
    return [(post.text, post.file) for _, post in world.platform.posts.values() if post.file]


async def test_piper_reads_a_reply_aloud(world, caller):
    await caller.start("speech")
    caller.calls = [("speak", {"text": ""})]
    await world.send("Ada, greet us out loud")
    await world.settle(seconds=200)
    assert world.platform.lines() == ["Coterie: Ada will answer aloud.", "Ada: Done.", "Coterie: speech.wav"]
    with wave.open(io.BytesIO(files(world)[0][1])) as sound:
        assert 0.2 < sound.getnframes() / sound.getframerate() < 3


async def test_servers_speak_in_the_agents_voice_and_draw_within_the_days_cap(world, caller, site):
    png = saved(picture("fox"), "PNG")

    async def speech(request):
        return web.Response(body="{voice} {input}".format(**await request.json()).encode())

    site.pages |= {"/v1/audio/speech": speech, "/p.png": web.Response(body=png)}
    config = f'[speech]\nbase_url = "{site.url}/v1"\n[pictures]\nbase_url = "{site.url}/v1"\nper_day = 2'
    await caller.start("speech", "pictures", more=config)
    await world.app.roster.edit(world.app.roster.everyone[0], {"voice": "nova"})
    await caller.ask("say hello aloud", "speak", text="**hello**")
    for answer in ({"b64_json": base64.b64encode(png).decode()}, {"url": f"{site.url}/p.png"}, {}):
        site.pages["/v1/images/generations"] = {"created": 1, "data": [answer]}
        posts = await caller.ask("draw a fox", "draw_picture", prompt="a fox")
    assert files(world) == [("speech.mp3", b"nova hello"), ("picture.png", png), ("picture.png", png)]
    assert "pictures.per_day is used up" in posts[0]
