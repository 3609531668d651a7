"""The sync loop and nio against a scripted homeserver, for what Synapse does not do."""

from itertools import takewhile

import nio
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.matrix.gateway import MATRIX, MatrixGateway
from bot.matrix.sync import Sync
from config.schema import MatrixSettings
from engine.chat.threads import threads_of
from engine.memory.scope import make_scope

ME, SAM, LEE, MONITOR = (f"@{name}:test" for name in ("coterie", "sam", "lee", "monitor"))


class Homeserver:
    """Like Continuwuity, it counts events across rooms, and stops paging at `to` only on an exact match."""

    def __init__(self, world):
        self.world, self.events, self.sent = world, [], []
        self.withheld = set()
        """Ids of events that no sync or page shows."""
        self.gives_state = True

    def add(self, room, kind, content, sender=SAM, **fields):
        event = {"event_id": f"${len(self.events)}", "room_id": room, "type": kind, "content": content}
        self.events.append(event | {"sender": sender, "origin_server_ts": int(self.world.clock() * 1000)} | fields)
        return event["event_id"]

    def say(self, room, text, sender=SAM, **more):
        return self.add(room, "m.room.message", {"msgtype": "m.text", "body": text, **more}, sender)

    def join(self, room, user):
        return self.add(room, "m.room.member", {"membership": "join"}, user, state_key=user)

    def room(self, name, *users):
        self.add(room := f"!{name}:test", "m.room.create", {"creator": SAM}, state_key="")
        self.add(room, "m.room.name", {"name": name if users[1:] else ""}, state_key="")
        for user in (ME, *users):
            self.join(room, user)
        return room

    def _of(self, room):
        return [(count, event) for count, event in enumerate(self.events) if event["room_id"] == room]

    def _shown(self, entries):
        return [event for _, event in entries if event["event_id"] not in self.withheld]

    async def sync(self, request):
        since, rooms = int(request.query.get("since", -1)), {}
        for room in {event["room_id"] for event in self.events[since + 1 :]}:
            new = [entry for entry in self._of(room) if entry[0] > since]
            timeline = {"events": self._shown(new[-3:]), "limited": len(new) > 3, "prev_batch": str(new[-3:][0][0])}
            state = [event for event in self._shown(new[:-3]) if "state_key" in event]
            joined = sum(event["type"] == "m.room.member" for _, event in self._of(room))
            rooms[room] = {
                "timeline": timeline,
                "state": {"events": state},
                "summary": {"m.joined_member_count": joined},
            }
        return web.json_response({"next_batch": str(len(self.events) - 1), "rooms": {"join": rooms}})

    async def messages(self, request):
        start, entries = int(request.query["from"]), self._of(request.match_info["room"])
        forwards = request.query["dir"] == "f"
        ahead = (
            [one for one in entries if one[0] > start] if forwards else [one for one in entries if one[0] < start][::-1]
        )
        page = list(takewhile(lambda entry: str(entry[0]) != request.query.get("to"), ahead))[:2]
        return web.json_response(
            {"start": str(start), "chunk": self._shown(page)} | ({"end": str(page[-1][0])} if page else {})
        )

    async def state(self, request):
        if not self.gives_state:
            return web.json_response({"errcode": "M_FORBIDDEN", "error": "No"}, status=403)
        return web.json_response([event for _, event in self._of(request.match_info["room"]) if "state_key" in event])

    async def event(self, request):
        return web.json_response(self.events[int(request.match_info["id"][1:])])

    async def put(self, request):
        if "body" in (content := await request.json()):
            self.sent.append(content["body"].partition(":")[0])
        return web.json_response({"event_id": f"$sent{len(self.sent)}"})

    async def catch_up(self):
        await self.loop.step()
        self.gateway.online = True
        self.world.app.jobs.wake()
        for thread in await threads_of(self.world.app.db, MATRIX, None):
            await self.world.app.inbox.settled(thread.id)

    async def heard_in(self, name):
        services = self.world.app
        threads = {thread.place.name: thread for thread in await threads_of(services.db, MATRIX, None)}
        scope = await make_scope(services.db, services.roster, self.gateway, threads[name], None)
        return {other for other, thread in threads.items() if thread.id in scope.visible_threads}


@pytest.fixture
async def server(world):
    server, app, rooms = Homeserver(world), web.Application(), "/_matrix/client/v3/rooms/{room}"
    app.add_routes([web.get("/_matrix/client/v3/sync", server.sync), web.get(f"{rooms}/messages", server.messages)])
    app.add_routes([web.get(f"{rooms}/state", server.state), web.get(rooms + "/event/{id}", server.event)])
    app.add_routes([web.put(rooms + "/{rest:.*}", server.put)])
    async with TestServer(app) as running:
        url = str(running.make_url("")).rstrip("/")
        client = nio.AsyncClient(url, ME)
        client.user_id, client.access_token = ME, "token"
        settings = MatrixSettings(user_id=ME, homeserver=url, allowed_users=[SAM, LEE], bots=[MONITOR])
        server.gateway = world.app.gateways[MATRIX] = MatrixGateway(client, {}, world.app.db, settings)
        server.loop = Sync(client, server.gateway, settings, world.app)
        yield server
        await world.stop()
        await client.close()


async def test_a_gap_is_filled_without_replaying_the_rooms_past(server, world):
    hall = server.room("hall", SAM, LEE)
    server.say(hall, "Ada, this is from before Coterie's time")
    server.room("other", SAM, LEE)  # so that the sync token is not one of the hall's events
    await server.catch_up()
    for number in range(9):
        server.say(hall, f"missed {number}")
    await server.catch_up()
    assert await world.stored() == [f"missed {number}" for number in range(9)]


async def test_an_empty_page_does_not_end_a_gap(server, world):
    hall = server.room("hall", SAM, LEE)
    await server.catch_up()
    ids = [server.say(hall, f"missed {number}") for number in range(9)]
    server.withheld = set(ids[2:4])
    await server.catch_up()
    assert await world.stored() == [f"missed {number}" for number in (0, 1, 4, 5, 6, 7, 8)]


@pytest.mark.parametrize(("gives_state", "staff_hears"), [(True, {"staff", "hall"}), (False, {"staff"})])
async def test_a_member_whom_the_sync_leaves_out_is_still_a_reader(server, gives_state, staff_hears):
    server.gives_state = gives_state
    staff, hall = server.room("staff", SAM, MONITOR), server.room("hall", SAM, MONITOR)
    server.withheld.add(server.join(hall, LEE))
    await server.catch_up()
    for room in (staff, hall):
        server.say(room, "hello")
    await server.catch_up()
    assert (await server.heard_in("hall"), await server.heard_in("staff")) == ({"hall"}, staff_hears)


async def test_a_bridged_room_hears_only_itself_and_informs_nothing(server):
    rooms = [server.room(name, SAM, LEE) for name in ("hall", "tavern", "irc")]
    server.add(rooms[2], "uk.half-shot.bridge", {"protocol": {"id": "irc"}}, state_key="irc://net/#irc")
    await server.catch_up()
    for room in rooms:
        server.say(room, "hello")
    await server.catch_up()
    assert (await server.heard_in("irc"), await server.heard_in("hall")) == ({"irc"}, {"hall", "tavern"})


async def test_stickers_locations_polls_and_notices_are_read(server, world):
    dm, hall = server.room("dm", SAM), server.room("hall", SAM, LEE, MONITOR)
    text = "org.matrix.msc1767.text"
    poll = {"question": {text: "Lunch?"}, "answers": [{"id": "1", text: "Soup"}, {"id": "2", text: "@Basil"}]}
    old_poll = server.add(hall, "org.matrix.msc3381.poll.start", {"org.matrix.msc3381.poll.start": poll}, LEE)
    await server.catch_up()
    server.add(dm, "m.sticker", {"body": "A waving cat", "url": "mxc://test/cat", "info": {}})
    await server.catch_up()
    assert (server.sent, "Sam: > (sticker: A waving cat)".lower() in world.model.prompts[-1].lower()) == (["Ada"], True)

    server.say(hall, "The boathouse", LEE, msgtype="m.location", geo_uri="geo:51.5,-0.1")
    notice = server.say(hall, "Basil, the disk is full", MONITOR, msgtype="m.notice")
    for target, shown in [
        (old_poll, "> Poll: Lunch?\n  > - Soup\n  > - @Basil"),
        (notice, "> Basil, the disk is full"),
    ]:
        server.say(hall, "Ada, what is this?", **{"m.relates_to": {"m.in_reply_to": {"event_id": target}}})
        await server.catch_up()
        assert shown in world.model.prompts[-1]
    assert ("(location: The boathouse, geo:51.5,-0.1)" in world.model.prompts[-1], server.sent) == (True, ["Ada"] * 3)


async def test_its_authors_edit_that_calls_an_agent_gets_one_answer_also_in_a_gap(server):
    def edit(text, sender):
        change = {"m.new_content": {"msgtype": "m.text", "body": text}}
        server.say(
            hall, f"* {text}", sender, **change, **{"m.relates_to": {"rel_type": "m.replace", "event_id": asked}}
        )

    hall = server.room("hall", SAM, LEE)
    await server.catch_up()
    asked = server.say(hall, "what is a quokka?")
    edit("@Cleo what is a quokka?", LEE)
    edit("@Basil what is a quokka?", SAM)
    for number in range(4):
        server.say(hall, f"Sam, filler {number}", LEE)
    await server.catch_up()
    edit("@Ada what is a quokka?", SAM)
    await server.catch_up()
    assert server.sent == ["Basil"]
