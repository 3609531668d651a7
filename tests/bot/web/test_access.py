"""Who gets in, and what they can see and change."""

import re

import aiohttp
import pytest

from bot.web.service import _PARTS
from tests.support.dashboard import client_at, link_for, populate

ROUTES = [route for part in _PARTS for route in part.routes.all]


def address(route, number=1):
    return re.sub(r"\{\w+(?::(\w+)[^}]*)?\}", lambda found: found[1] or str(number), route.path)


async def test_a_link_works_once_and_a_session_ends(served, owner):
    link = await link_for(served)
    token = {"token": link.partition("=")[2]}
    assert (await owner.get(link.removeprefix(served.app.logins.address)))[0] == 200  # as a chat's preview does
    async with client_at(link) as second:
        assert (await owner.post("/login", token))[0] == 401
        await owner.post("/settings/sessions/4/revoke")
        assert [(await one.get("/memory"))[0] for one in (owner, second)] == [200, 401]
    token = {"token": (await link_for(served)).partition("=")[2]}
    served.pass_time(601)
    assert [(await owner.post("/login", token))[0], (await owner.get("/"))[0]] == [401, 200]
    served.pass_time(14 * 86400)
    assert (await owner.get("/"))[0] == 401


async def test_every_route_needs_a_login_and_every_change_its_proof_and_origin(served, owner):
    async with aiohttp.ClientSession(served.app.logins.address) as stranger:
        assert {(await stranger.request(one.method, address(one))).status for one in ROUTES} == {401}
        policy = (await stranger.get("/")).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';")
    for path in (address(one) for one in ROUTES if one.method == "POST"):
        assert (await owner.post(path, {"proof": "é"}))[0] == 403
        for origin in ("http://127.0.0.1:1", "null"):
            assert (await owner.post(path, headers={"Origin": origin}))[0] == 403
    assert (await owner.get("/", headers={"Host": "rebound.example"}))[0] == 403


async def test_no_empty_or_odd_request_crashes(served, owner):
    odd = dict.fromkeys(("q", "agent", "thread", "before", "from", "table", "layer", "name"), "\0é²-1e999")
    for route in (one for one in ROUTES if not re.search("logout|revoke|events|doctor|backup|delete", one.path)):
        for number, values in ((1, {}), (10**30, {}), (1, odd)):
            send = owner.get if route.method == "GET" else owner.post
            assert (await send(address(route, number), params=values))[0] < 500, route.path


@pytest.mark.parametrize("who", [None, "Sam", "Op"])
async def test_nobody_else_sees_or_changes_a_dm(served, taker, who, monkeypatch):
    monkeypatch.setattr("bot.web.access._MEMBER_REQUESTS", {})
    await populate(served, taker)
    await served.say("/whisper Ada The butler did it.", "Mo", unseen=True)
    await served.say("I am here too.", "Lee")
    served.platform.hears = {"dm-sam": ["hall"], "dm-op": ["hall"]}
    db, dm = served.app.db, await served.thread("dm-lee")
    before = await db.column("SELECT id FROM memories WHERE thread_id = ?", (dm.id,))
    async with client_at(await link_for(served, who)) as client:
        pages = [
            "/memory",
            "/memory?q=secret",
            f"/memory?thread={dm.id}",
            f"/memory?person={dm.partner_id}",
            "/memory?agent=1",
            "/people",
        ]
        pages += [f"/memory/recall?q=secret&agent=1&thread={id}" for id in (dm.id, "")]
        for number in range(1, await db.value("SELECT max(id) FROM memories") + 1):
            pages += [f"{kind}/{number}" for kind in ("/memory", "/chat", "/people", "/people/entities")]
        seen = (
            "".join([(await client.get(page))[1] for page in pages])
            + (await client.post(f"/people/{dm.partner_id}/export"))[1]
        )
        assert [word in seen for word in ("Oslo", "Smarch", "dm-lee", "butler")] == [True, False, False, False]
        for id in before:
            assert {(await client.post(f"/memory/{id}/{verb}"))[0] for verb in ("forget", "pin", "correct")} == {404}
    assert await db.column("SELECT id FROM memories WHERE thread_id = ?", (dm.id,)) == before


async def test_a_member_has_the_rights_that_they_have_now(served, taker):
    await populate(served, taker)
    served.platform.hears["dm-lee"] = ["hall"]
    fact = "/memory/" + (await taker.id_of("Sam lives in Oslo."))[1:]
    async with client_at(await link_for(served, "Lee")) as lee:
        for route in (one for one in ROUTES if one.for_owner):
            assert (await (lee.get if route.method == "GET" else lee.post)(address(route)))[0] == 403
        assert "Smarch" in (await lee.get("/memory"))[1]
        assert [(await lee.post(f"{fact}/{verb}"))[0] for verb in ("forget", "pin", "correct")] == [403] * 3
        assert (await lee.post("/people/1/erase", {"name": "Sam"}))[0] == 403
        served.platform.moderators["hall"] = ["lee"]
        assert (await lee.post(f"{fact}/pin"))[0] == 200
        served.platform.hears["dm-lee"] = []
        assert (await lee.get(fact))[0] == 404
        served.platform.gone.add("lee")
        assert (await lee.get("/memory"))[0] == 403
        await served.say("/web logout", "Lee", "dm-lee")
        assert (await lee.get("/memory"))[0] == 401


async def test_a_link_that_is_asked_for_in_a_channel_goes_to_the_dm(served):
    served.platform.opens_dms = True
    assert await served.say("/web") == ["Coterie: The answer is in your DMs."]
    await served.settle("dm-sam")
    assert "/login?token=" in served.platform.lines("dm-sam")[-1]


async def test_a_player_is_listed_under_their_own_name(served, owner):
    for line in ("/channel role-play on", "/persona Thorn", "I ride."):
        await served.say(line, "Mo")
    page = (await owner.get("/people"))[1]
    assert [">Mo<" in page, "Thorn" in page] == [True, False]


async def test_paging_and_dates_lose_and_double_nothing(served, owner):
    start = served.clock()
    for number in reversed(range(70)):
        await served.send(f"note{number}x", channel=("hall", "tavern")[number % 2], time=start - 86400 * (number // 35))
    for query, count in (("", 70), ("?person=2", 70), ("?from=2026-03-04", 35), ("?to=2026-03-03&layer=episodic", 35)):
        found, path = [], f"/memory{query}"
        while path:
            text = (await owner.get(path))[1]
            found += re.findall(r"note(\d+)x", text)
            path = (older := re.search(r'href="([^"]+)">Older', text)) and older[1].replace("&amp;", "&")
        assert len(found) == len(set(found)) == count
