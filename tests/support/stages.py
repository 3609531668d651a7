"""One way to act on every platform, so that one scenario runs on each. Sam moderates; Lee is a member."""

import asyncio
import json
import re
import tempfile
import time
from io import BytesIO

import nio

from benchmarks.synapse import wait_for
from tests.support.command_line import Server, query
from tests.support.discord.server import Refusal
from tests.support.discord.state import MANAGE_MESSAGES, TOKEN, VIEW
from tests.support.proxy import Proxy

_ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


class Stage:
    def tell(self, who, channel, text, **details):
        """Say it, and wait until all that it sets off is done."""
        id = self.say(who, channel, text, **details)
        self.bot.caught_up(id)
        return id

    def allow_rate_limits(self):
        pass

    def texts(self, channel):
        return list(self.lines(channel).values())

    def stored(self):
        return [row[0] for row in query(self.bot.home, "SELECT text FROM messages ORDER BY id")]


class DiscordStage(Stage):
    def __init__(self, home, discord):
        self.discord = discord
        self.bot = Server(home, None, discord.url)
        self._staff = discord.role("Staff", MANAGE_MESSAGES)
        self.people = {"Sam": discord.user("Sam", self._staff), "Lee": discord.user("Lee")}

    def configure(self, config, extra="", token=TOKEN):
        servers = f'[discord]\ntoken = "{token}"\nallowed_servers = [{self.discord.guild}]\n{extra}'
        self.bot.write_config(f"{config}\n{servers}\n")

    def channel(self, name, staff=False):
        closed = [(self.discord.guild, 0, VIEW), (self._staff, VIEW, 0), (self.discord.bot_role, VIEW, 0)]
        return self.discord.channel(name, overwrites=closed if staff else ())

    def dm(self, who):
        return self.discord.dm(self.people[who])

    def thread(self, channel, starter, archived=False):
        thread = self.discord.thread(channel, starter)
        self.discord.channels[thread]["thread_metadata"]["archived"] = archived
        return thread

    def channel_with_past(self, texts):
        self.bot.kill()
        channel = self.channel("old")
        for text in texts:
            self.say("Sam", channel, text)
        self.forget_the_downtime()
        self.bot.start()
        return channel

    def forget_the_downtime(self):
        """Have the stopped bot take what was said meanwhile for older than itself."""
        query(self.bot.home, "DELETE FROM gateway_state WHERE key GLOB '* progress'")
        query(self.bot.home, "INSERT INTO gateway_state VALUES (?, ?)", *self._read_up_to_now())

    def _read_up_to_now(self):
        return f"discord {self.discord.bot['id']} progress", json.dumps({"read_up_to": int(self.discord.new_id())})

    def limit_older_pages(self, is_limited):
        """`is_limited` is called for each request for history but the newest page, and may have it answered 429."""

        def check(asked):
            if "before" in asked and is_limited():
                raise Refusal(429, 0, retry_after=0.5)

        self.discord.before_history = check

    def confirm(self, who, channel, name, **options):
        """Send a command and agree to its question, which is returned."""
        asked = self.discord.slash(self.people[who], channel, name, **options)
        [message] = wait_for(lambda: asked["answers"])
        button = {"custom_id": message["components"][0]["components"][0]["custom_id"], "component_type": 2}
        time.sleep(0.2)  # discord.py listens for the button once it has read the answer to its request
        self.discord.interact(self.people[who], channel, button, 3, message)
        return message["content"]

    def say(self, who, channel, text, reply_to=None, file=None):
        files = [self.discord.attachment(*file)] if file else []
        return self.discord.post(self.people[who], channel, text, reply_to, attachments=files)

    def type(self, who, channel):
        typist = {"user_id": self.people[who]["id"], "guild_id": self.discord.guild, "timestamp": 1}
        self.discord.dispatch("TYPING_START", typist | {"channel_id": channel})

    def edit(self, who, channel, id, text):
        self.discord.edit(id, text)

    def delete(self, who, channel, id):
        self.discord.delete(id)

    def react(self, who, channel, id, emoji):
        """Returns what takes it back."""
        event = {"user_id": self.people[who]["id"], "guild_id": self.discord.guild, "channel_id": channel, "type": 0}
        event |= {"message_id": id, "emoji": {"id": None, "name": emoji}, "burst": False}
        self.discord.dispatch("MESSAGE_REACTION_ADD", event)
        return lambda: self.discord.dispatch("MESSAGE_REACTION_REMOVE", event)

    def command(self, who, channel, name, **options):
        interaction = self.discord.slash(self.people[who], channel, name, **options)
        wait_for(lambda: interaction["answers"])
        self.tell(who, channel, "")
        return (interaction["answers"][-1] or {}).get("content")

    def lines(self, channel):
        """What the bot has posted there, by id, as a reader sees it."""
        return {
            message["id"]: f"{message['author']['username']}: {message['content']}"
            if "webhook_id" in message
            else re.sub(r"\A\*\*(.*?):\*\*", r"\1:", message["content"])
            for message in self.discord.ours(channel)
        }


class MatrixStage(Stage):
    def __init__(self, bot, encrypted):
        self.bot = bot
        self.encrypted = encrypted
        self._proxy = None
        self.people = {name: bot.account.synapse.user(name) for name in ("Sam", "Lee")}
        self.run = (loop := asyncio.new_event_loop()).run_until_complete
        self._loop, self._folder, self.clients = loop, tempfile.TemporaryDirectory(), {}
        for name, user in self.people.items():
            client = self.clients[name] = nio.AsyncClient(user.synapse.url, user.id, store_path=self._folder.name)
            client.restore_login(user.id, user.device, user.token)
            self.run(client.keys_upload())

    def close(self):
        for client in self.clients.values():
            self.run(client.close())
        self._loop.close()
        if self._proxy:
            self._proxy.close()
        self._folder.cleanup()

    def configure(self, config, extra=""):
        self.bot.configure(config, self.people.values(), extra)

    def allow_rate_limits(self):
        """Call this before the bot's first start. Synapse has no limit of its own on reading history."""
        self._proxy, config = Proxy(self.bot.account.synapse.url), self.bot.home / "coterie.toml"
        config.write_text(config.read_text().replace(self.bot.account.synapse.url, self._proxy.url))

    def _room(self, *people, **options):
        room = self.bot.room_with(*people, initial_state=[_ENCRYPTION] * self.encrypted, **options)
        for name in self.clients:
            self.sync(name)
        return room

    def sync(self, who):
        client = self.clients[who]
        self.run(client.sync(0))
        if client.should_query_keys:
            self.run(client.keys_query())

    def channel(self, name, staff=False):
        return self._room(*list(self.people.values())[: 1 if staff else 2], name=name)

    def dm(self, who):
        return self._room(self.people[who], is_direct=True)

    def thread(self, channel, starter, archived=False):
        return f"{channel} {starter}"

    def channel_with_past(self, texts):
        sam = self.people["Sam"]
        room = sam.create_room(name="old", initial_state=[_ENCRYPTION] * self.encrypted)
        self.sync("Sam")
        for text in texts:
            self.say("Sam", room, text)
        sam.invite(room, self.bot.account)
        wait_for(lambda: sam.membership(room, self.bot) == "join")
        self.sync("Sam")
        return room

    def forget_the_downtime(self):
        """Have the stopped bot take what was said meanwhile for older than itself."""
        sql = "UPDATE gateway_state SET value = json_set(value, '$.since', NULL) WHERE key = ?"
        query(self.bot.home, sql, f"matrix {self.bot.id}")

    def limit_older_pages(self, is_limited):
        """`is_limited` is called for each request for history but the newest page, and may have it answered 429."""
        self._proxy.is_limited = lambda path: (
            "/messages?" in path and "from=" in path and "dir=b" in path and is_limited()
        )

    def confirm(self, who, channel, name, **options):
        """Send a command and agree to its question, which is returned."""
        self.say(who, channel, " ".join([f"!{name}", *options.values()]))
        question = wait_for(lambda: "".join(text for text in self.texts(channel)[-1:] if "Answer yes" in text))
        self.say(who, channel, "yes")
        return question

    def send(self, who, room, content):
        sending = self.clients[who].room_send(room, "m.room.message", content, ignore_unverified_devices=True)
        return self.run(sending).event_id

    def say(self, who, channel, text, reply_to=None, file=None):
        room, _, root = channel.partition(" ")
        content = {"msgtype": "m.text", "body": text}
        if root or reply_to:
            in_thread = {"rel_type": "m.thread", "event_id": root, "is_falling_back": not reply_to} if root else {}
            content["m.relates_to"] = in_thread | {"m.in_reply_to": {"event_id": reply_to or root}}
        if file:
            upload = self.clients[who].upload(BytesIO(file[1]), encrypt=self.encrypted, filesize=len(file[1]))
            response, keys = self.run(upload)
            url = {"url": response.content_uri}
            content |= {"msgtype": "m.file", "filename": file[0]} | ({"file": keys | url} if keys else url)
        return self.send(who, room, content)

    def type(self, who, channel):
        self.run(self.clients[who].room_typing(channel))

    def edit(self, who, channel, id, text):
        new = {"msgtype": "m.text", "body": text}
        relation = {"rel_type": "m.replace", "event_id": id}
        return self.send(who, channel, new | {"m.new_content": new, "m.relates_to": relation})

    def delete(self, who, channel, id):
        self.run(self.clients[who].room_redact(channel, id))

    def react(self, who, channel, id, emoji):
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": id, "key": emoji}}
        sent = self.run(self.clients[who].room_send(channel, "m.reaction", content, ignore_unverified_devices=True))
        return lambda: self.delete(who, channel, sent.event_id)

    def command(self, who, channel, name, **options):
        id = self.tell(who, channel, " ".join([f"!{name}", *options.values()]))
        self.tell(who, channel, " ")
        answers = [
            e
            for e in self.events(channel)
            if e.source["content"].get("m.relates_to") == {"m.in_reply_to": {"event_id": id}}
        ]
        return answers[-1].body if answers else None

    def events(self, room, who="Sam"):
        """The messages there that are not from these people, oldest first."""
        self.sync(who)
        events = self.run(self.clients[who].room_messages(room, limit=1000)).chunk[::-1]
        events = [event for event in events if event.sender not in {user.id for user in self.people.values()}]
        assert not any(isinstance(event, nio.MegolmEvent) for event in events)
        messages = [event for event in events if hasattr(event, "body")]
        assert all(event.decrypted == self.encrypted for event in messages), "never plaintext into an encrypted room"
        return messages

    def lines(self, channel):
        room, _, root = channel.partition(" ")
        lines = {}
        for event in self.events(room):
            relation = event.source["content"].get("m.relates_to", {})
            if relation.get("rel_type") == "m.replace":
                lines[relation["event_id"]] = event.source["content"]["m.new_content"]["body"]
            elif relation.get("event_id", "") == root:
                lines[event.event_id] = event.body
        return lines
