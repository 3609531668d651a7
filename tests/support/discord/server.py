"""A stand-in for Discord on loopback. It speaks REST and the gateway, and enforces the documented limits."""

import asyncio
import json
import re
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

from aiohttp import web

from benchmarks.synapse import free_port
from tests.support.discord import spec
from tests.support.discord.state import INVITED_WITH, TOKEN, State

_NEEDED_INTENTS = 1 | 1 << 9 | 1 << 11 | 1 << 12 | 1 << 14 | 1 << 15
_NEEDED_INTENTS |= 1 << 10 | 1 << 13  # reactions


class Refusal(Exception):
    def __init__(self, status, code, **more):
        self.status, self.body = status, {"code": code, "message": "Refused", **more}


def _json(body, status=200):
    # With a charset, as aiohttp would add, discord.py takes the body for text. Without Via, it takes a 429 for a ban.
    headers = {"Content-Type": "application/json", "Via": "1.1 google"}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class StandIn(State):
    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{free_port()}"
        self.faults, self.requests, self.sessions = [], [], []
        self.close_code = None
        self.reconnect = False
        self.guild_delay = 0
        self.failing = set()
        """Channels whose history answers 503."""
        self.closed_dms = set()
        """Users who take no DM from the bot."""
        self.posts_per_two_seconds = 1000
        self.after_post = lambda: None
        """May raise, to fail a request that has already taken effect."""
        self.before_history = lambda query: None
        """May raise, to refuse a request for a page of messages."""
        self._posted, self._nonces = defaultdict(list), {}
        self._sent = 0

    async def gateway(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        pump = None
        async for frame in socket:
            message = frame.json()
            if message["op"] == 1:
                await socket.send_json({"op": 11})
            elif message["op"] in (2, 6):
                self.sessions.append(message["op"])
                if self.close_code:
                    await socket.close(code=self.close_code)
                    break
                self._begin(message["op"], message["d"])
                pump = asyncio.create_task(self._pump(socket))
        if pump:
            pump.cancel()
        return socket

    def _begin(self, op, data):
        with self.lock:
            if op == 6:
                self._sent = data["seq"]
                self.dispatch("RESUMED", {})
                return
            if data["intents"] != _NEEDED_INTENTS:
                self.faults.append(f"intents {data['intents']}")
            self._sent = len(self.events)  # a fresh session replays nothing
            ready = {"user": self.bot, "guilds": [{"id": self.guild, "unavailable": True}], "session_id": "s"}
            ready |= {"application": {"id": self.bot["id"], "flags": 0}}
            self.dispatch("READY", ready | {"resume_gateway_url": f"{self.url.replace('http', 'ws')}/gateway"})
            guild = json.loads(json.dumps(self.guild_data()))
            if self.guild_delay:
                threading.Timer(self.guild_delay, self.dispatch, ("GUILD_CREATE", guild)).start()
            else:
                self.dispatch("GUILD_CREATE", guild)

    async def _pump(self, socket):
        with suppress(ConnectionError):
            while not self.reconnect:
                if self._sent == len(self.events):
                    await asyncio.sleep(0.005)
                    continue
                kind, data = self.events[self._sent]
                self._sent += 1
                await socket.send_json({"op": 0, "t": kind, "s": self._sent, "d": data})
            self.reconnect = False
            await socket.send_json({"op": 7, "d": None})

    async def file(self, request):
        return web.Response(body=self.files[request.match_info["id"]])

    def attachment(self, name, data):
        self.files[id := self.new_id()] = data
        return {"id": id, "filename": name, "size": len(data), "url": f"{self.url}/files/{id}", "proxy_url": ""}

    async def rest(self, request):
        path, body, files = "/" + request.match_info["path"], None, []
        if request.content_type == "multipart/form-data":
            form = await request.post()
            body = json.loads(form["payload_json"])
            files = [self.attachment(f.filename, f.file.read()) for f in form.values() if isinstance(f, web.FileField)]
        elif request.can_read_body:
            body = await request.json()
        self.requests.append((request.method, path, body))
        if fault := spec.fault(request.method, path, request.query, body):
            self.faults.append(fault)
        try:
            by_token = path.startswith(("/webhooks/", "/interactions/"))
            if not by_token and request.headers.get("Authorization") != f"Bot {TOKEN}":
                raise Refusal(401, 0)
            with self.lock:
                answer = self._route([request.method, *path.split("/")[1:]], request.query, body, files)
        except Refusal as refusal:
            return _json(refusal.body, refusal.status)
        return web.Response(status=204) if answer is None else _json(answer)

    def _route(self, route, query, body, files):
        match route:
            case ["GET", "users", "@me"]:
                return self.bot
            case ["GET", "oauth2", "applications", "@me"]:
                fields = {"description": "", "icon": None, "bot_public": False, "bot_require_code_grant": False}
                fields["flags"] = self.application_flags
                return fields | {"id": self.bot["id"], "name": "Coterie", "owner": self.owner, "verify_key": ""}
            case ["GET", "users", "@me", "guilds"]:
                return [{"id": self.guild, "name": "Tavern", "permissions": str(INVITED_WITH)}]
            case ["PUT", "applications", _, "commands"]:
                self.commands = body
                return []
            case ["POST", "applications", _, "emojis"]:
                if len(body["image"]) * 3 / 4 > 256 * 1024:
                    raise Refusal(400, 50035)
                return {"id": self.new_id(), "name": body["name"], "animated": False}
            case ["POST", "users", "@me", "channels"]:
                if str(body["recipient_id"]) in self.closed_dms:
                    raise Refusal(403, 50007)
                return self.channels[self.dm(self.users[str(body["recipient_id"])])]
            case ["GET", "guilds", _, "members", user]:
                return self._find(self.members, user, 10007)
            case ["GET", "guilds", _, "roles"]:
                return list(self.roles.values())
            case ["POST", "guilds", _, "roles"]:
                return self.roles[self.role(body["name"], body["permissions"], mentionable=body["mentionable"])]
            case ["PATCH", "guilds", _, "roles", role]:
                self.roles[role] |= body
                return self.roles[role]
            case ["DELETE", "guilds", _, "roles", role]:
                del self.roles[role]
                return None
            case [method, "channels", channel, *rest]:
                return self._in_channel([method, *rest], self._find(self.channels, channel, 10003), query, body, files)
            case ["POST", "interactions", id, token, "callback"]:
                interaction = self.interactions[token]
                if interaction["callback"] or time.monotonic() - interaction["opened"] > 3:
                    raise Refusal(404, 10062)
                interaction["callback"] = body
                return {"interaction": {"id": id, "type": 2}}
            case [method, "webhooks", _, token, *_] if token in self.interactions:
                return self._follow_up(method, self.interactions[token], body, files)
            case [method, "webhooks", id, _, *rest]:
                return self._by_webhook([method, *rest], self._find(self.webhooks, id, 10015), query, body)
        self.faults.append(f"the stand-in does not know {route}")
        raise Refusal(404, 0)

    def _in_channel(self, route, channel, query, body, files):
        if not self.can_view(channel):
            raise Refusal(403, 50001)
        match route:
            case ["GET"]:
                return channel
            case ["POST", "typing"]:
                return None
            case ["GET", "webhooks"]:
                return [hook for hook in self.webhooks.values() if hook["channel_id"] == channel["id"]]
            case ["POST", "webhooks"]:
                if len(self._in_channel(["GET", "webhooks"], channel, {}, None, [])) >= 15:
                    raise Refusal(400, 30007)
                hook = {"id": self.new_id(), "type": 1, "token": "hook-secret", "channel_id": channel["id"]}
                self.webhooks[hook["id"]] = hook | {"guild_id": self.guild, "user": self.bot}
                return self.webhooks[hook["id"]]
            case ["GET", "messages"]:
                if channel["id"] in self.failing:
                    raise Refusal(503, 0)
                self.before_history(query)
                found, limit = self.history(channel["id"]), int(query["limit"])
                if "after" in query:
                    return [m for m in found if int(m["id"]) > int(query["after"])][:limit][::-1]
                return [m for m in found if int(m["id"]) < int(query.get("before", 2**64))][::-1][:limit]
            case ["GET", "threads", "archived", "public"]:
                own = [one for one in self.channels.values() if one.get("parent_id") == channel["id"]]
                archived = [one for one in own if one["type"] == 11 and one["thread_metadata"]["archived"]]
                return {"threads": archived, "members": [], "has_more": False}
            case ["POST", "messages"]:
                if body["nonce"] not in self._nonces:
                    self._check(body, channel["id"], files)
                    self._nonces[body["nonce"]] = self.post(
                        self.bot, channel["id"], body.get("content") or "", attachments=files
                    )
                    self.after_post()
                return self.messages[self._nonces[body["nonce"]]]
            case [method, "messages", id]:
                message = self._find(self.messages, id, 10008)
                if message["channel_id"] != channel["id"]:
                    raise Refusal(404, 10008)
                if method != "GET" and message["author"] != self.bot:
                    raise Refusal(403, 50005)
                return self._change(method, id, body, channel["id"])

    def _by_webhook(self, route, hook, query, body):
        channel = query.get("thread_id", hook["channel_id"])
        if self.channels[channel]["type"] == 15:
            raise Refusal(400, 220001)
        if route != ["POST"]:
            message = self._find(self.messages, route[2], 10008)
            if (message.get("webhook_id"), message["channel_id"]) != (hook["id"], channel):
                raise Refusal(404, 10008)
            return self._change(route[0], route[2], body, hook["id"])
        if re.search(r"(?i)clyde|discord|^(everyone|here)$", body["username"]):
            raise Refusal(400, 50035)
        self._check(body, hook["id"])
        id = self.post_by_webhook(
            body["username"], channel, body["content"], hook["id"], avatar_url=body.get("avatar_url")
        )
        self.after_post()
        return self.messages[id] if query.get("wait") == "1" else None

    def _change(self, method, id, body, bucket):
        if method == "DELETE":
            return self.delete(id)
        if method == "PATCH":
            self._check(body, bucket)
            self.edit(id, body["content"])
        return self.messages[id]

    def _follow_up(self, method, interaction, body, files):
        if not interaction["callback"]:
            raise Refusal(404, 10015)
        if interaction.get("expired"):
            raise Refusal(401, 50027)
        if method == "DELETE":
            interaction["answers"].append(None)
            return None
        self._check(body, "interactions", files)
        message = {"id": self.new_id(), "channel_id": interaction["channel"], "author": self.bot, "type": 20}
        message |= {"content": body["content"], "components": body.get("components", []), "attachments": files}
        message |= {"flags": (interaction["callback"].get("data") or {}).get("flags", 0) | body.get("flags", 0)}
        interaction["answers"].append(message)
        return message

    def _check(self, body, bucket, files=()):
        content = body.get("content") or ""
        if body.get("allowed_mentions") != {"parse": []}:
            self.faults.append(f"this could ping: {body}")
        if len(content) > 2000 or not (content.strip() or files):
            self.faults.append(f"a message of {len(content)} characters")
            raise Refusal(400, 50035 if content else 50006)
        if "AUTOMOD" in content:
            raise Refusal(400, 200000)
        recent = self._posted[bucket] = [when for when in self._posted[bucket] if time.monotonic() - when < 2]
        if len(recent) >= self.posts_per_two_seconds:
            raise Refusal(429, 0, retry_after=2.05 - (time.monotonic() - recent[0]))
        recent.append(time.monotonic())

    @staticmethod
    def _find(things, id, code):
        if id not in things:
            raise Refusal(404, code)
        return things[id]


@contextmanager
def run_stand_in():
    stand_in, loop = StandIn(), asyncio.new_event_loop()
    app = web.Application(client_max_size=25 * 2**20)
    app.add_routes([web.get("/gateway", stand_in.gateway), web.get("/files/{id}", stand_in.file)])
    app.router.add_route("*", "/api/v10/{path:.*}", stand_in.rest)
    runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", int(stand_in.url.rpartition(":")[2])).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield stand_in
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(30)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    assert not stand_in.faults, stand_in.faults
