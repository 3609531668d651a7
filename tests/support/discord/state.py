"""One Discord server as the stand-in keeps it, and what people do there."""

import itertools
import threading
import time
from datetime import UTC, datetime

VIEW, HISTORY, MANAGE_MESSAGES, MANAGE_ROLES, MANAGE_WEBHOOKS = 1 << 10, 1 << 16, 1 << 13, 1 << 28, 1 << 29
ADMINISTRATOR, OBFUSCATED = 1 << 3, 1 << 17
INVITED_WITH = 275414895680
TOKEN = "a-bot-token"


class State:
    def __init__(self):
        self.lock = threading.RLock()
        self._counter = itertools.count()
        self.users, self.members, self.roles, self.channels = {}, {}, {}, {}
        self.messages, self.webhooks, self.files, self.interactions = {}, {}, {}, {}
        self.commands, self.events = [], []
        self.guild = self.new_id()
        self.application_flags = 1 << 19  # the Message Content intent is on
        self.owner = self.user("Owner")
        self.role("@everyone", INVITED_WITH - MANAGE_WEBHOOKS, id=self.guild)
        self.bot = self.user("Coterie", bot=True)
        self.bot_role = self.role("Coterie", INVITED_WITH | MANAGE_ROLES, tags={"bot_id": self.bot["id"]}, managed=True)
        self.members[self.bot["id"]]["roles"] = [self.bot_role]

    def new_id(self, seconds_ago=0):
        return str((int((time.time() - seconds_ago) * 1000) - 1420070400000 << 22) + next(self._counter) % 2**22)

    def dispatch(self, kind, data):
        with self.lock:
            self.events.append((kind, data))

    def user(self, name, *roles, bot=False, member=True):
        user = {"id": self.new_id(), "username": name, "discriminator": "0", "avatar": None, "bot": bot}
        self.users[user["id"]] = user
        if member:
            self.members[user["id"]] = {"user": user, "roles": list(roles), "flags": 0, "joined_at": None}
        return user

    def role(self, name, permissions=0, id=None, **fields):
        role = {"id": id or self.new_id(), "name": name, "permissions": str(permissions), **fields}
        self.roles[role["id"]] = role
        self.dispatch("GUILD_ROLE_CREATE", {"guild_id": self.guild, "role": role})
        return role["id"]

    def channel(self, name, type=0, overwrites=(), **fields):
        """Each overwrite is an id, the bits allowed and the bits denied."""
        channel = {"id": self.new_id(), "guild_id": self.guild, "type": type, "name": name, "position": 0}
        self.channels[channel["id"]] = channel | fields
        self.overwrite(channel["id"], overwrites, "CHANNEL_CREATE")
        return channel["id"]

    def overwrite(self, channel, overwrites, event="CHANNEL_UPDATE"):
        self.channels[channel]["permission_overwrites"] = [
            {"id": id, "type": int(id in self.users), "allow": str(allow), "deny": str(deny)}
            for id, allow, deny in overwrites
        ]
        self.dispatch(event, self._as_shown(self.channels[channel]))

    def can_view(self, channel):
        """Whether the bot can. A thread goes by its channel."""
        if "thread_metadata" in channel:
            channel = self.channels[channel["parent_id"]]
        roles = self.members[self.bot["id"]]["roles"]
        held = [int(self.roles[role]["permissions"]) for role in (self.guild, *roles)]
        granted = any(bits & VIEW for bits in held)
        for targets in ([self.guild], roles, [self.bot["id"]]):
            own = [one for one in channel.get("permission_overwrites", ()) if one["id"] in targets]
            denied, allowed = (any(int(one[side]) & VIEW for one in own) for side in ("deny", "allow"))
            granted = allowed or (granted and not denied)
        return granted or any(bits & ADMINISTRATOR for bits in held)

    def _as_shown(self, channel):
        """The gateway obfuscates a channel that the bot cannot view."""
        if self.can_view(channel):
            return dict(channel)
        closed = {"id": self.guild, "type": 0, "allow": "0", "deny": str(VIEW)}
        made_up = {"name": "___hidden___", "flags": OBFUSCATED, "permission_overwrites": [closed]}
        return channel | made_up | {"nsfw": False, "last_message_id": None}

    def thread(self, parent, starter=None, private=False):
        now = datetime.now(UTC).isoformat()
        thread = {"id": starter or self.new_id(), "guild_id": self.guild, "parent_id": parent, "name": "A thread"}
        thread |= {"type": 12 if private else 11, "owner_id": self.owner["id"], "message_count": 0, "member_count": 1}
        thread["thread_metadata"] = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": now}
        self.channels[thread["id"]] = thread
        if self.can_view(thread):
            self.dispatch("THREAD_CREATE", thread)
        return thread["id"]

    def dm(self, user):
        with self.lock:
            for channel in self.channels.values():
                if channel.get("recipients") == [user]:
                    return channel["id"]
            id = self.new_id()
            self.channels[id] = {"id": id, "type": 1, "recipients": [user]}
            return id

    def guild_data(self):
        inside = [channel for channel in self.channels.values() if "guild_id" in channel]
        active = [channel for channel in inside if channel.get("thread_metadata", {}).get("archived") is False]
        return {
            "id": self.guild, "name": "The Server", "unavailable": False, "owner_id": self.owner["id"],
            "member_count": len(self.members), "roles": list(self.roles.values()),
            "members": [self.members[self.bot["id"]]],
            "channels": [self._as_shown(channel) for channel in inside if "thread_metadata" not in channel],
            "threads": list(filter(self.can_view, active)),
        }  # fmt: skip

    def post(self, author, channel, content="", reply_to=None, id=None, **fields):
        with self.lock:
            message = {
                "id": id or self.new_id(), "channel_id": channel, "author": author, "content": content.strip(),
                "timestamp": datetime.now(UTC).isoformat(), "edited_timestamp": None, "type": 0, "tts": False,
                "pinned": False, "mention_everyone": False, "mention_roles": [], "attachments": [], "embeds": [],
                "mentions": [user for user in self.users.values() if f"<@{user['id']}>" in content], **fields,
            }  # fmt: skip
            if reply_to:
                message |= {"type": 19, "message_reference": {"message_id": reply_to, "channel_id": channel}}
                message["referenced_message"] = self.messages[reply_to]
            self.messages[message["id"]] = message
            self.channels[channel]["last_message_id"] = message["id"]
            self._announce("MESSAGE_CREATE", message)
            return message["id"]

    def post_by_webhook(self, name, channel, content="", webhook="4242424242424242", **fields):
        author = {"id": webhook, "username": name, "discriminator": "0000", "avatar": None, "bot": True}
        return self.post(author, channel, content, webhook_id=webhook, **fields)

    def _announce(self, kind, message):
        """Only live events say which server and member a message belongs to."""
        if not self.can_view(self.channels[message["channel_id"]]):
            return
        live = dict(message)
        if guild := self.channels[message["channel_id"]].get("guild_id"):
            live["guild_id"] = guild
            live |= {"member": self.members[id]} if (id := message["author"]["id"]) in self.members else {}
        self.dispatch(kind, live)

    def edit(self, id, content):
        self.messages[id] |= {"content": content.strip(), "edited_timestamp": datetime.now(UTC).isoformat()}
        self._announce("MESSAGE_UPDATE", self.messages[id])

    def delete(self, id):
        with self.lock:
            self.dispatch("MESSAGE_DELETE", {"id": id, "channel_id": self.messages.pop(id)["channel_id"]})

    def history(self, channel):
        with self.lock:
            found = [message for message in self.messages.values() if message["channel_id"] == channel]
        return sorted(found, key=lambda message: int(message["id"]))

    def ours(self, channel):
        return [m for m in self.history(channel) if m.get("webhook_id") in self.webhooks or m["author"] == self.bot]

    def interact(self, user, channel, data, type=2, message=None, **fields):
        """Returns what Discord knows of the interaction, which fills in as the bot answers."""
        token = f"interaction-{self.new_id()}"
        event = {"id": self.new_id(), "application_id": self.bot["id"], "type": type, "token": token, "version": 1}
        event |= {"channel": self.channels[channel], "attachment_size_limit": 10 * 2**20, "data": data}
        if "guild_id" in self.channels[channel]:
            event |= {"guild_id": self.guild, "member": self.members[user["id"]] | {"permissions": "0"}}
        else:
            event["user"] = user
        self.interactions[token] = {"channel": channel, "opened": time.monotonic(), "callback": None, "answers": []}
        self.dispatch("INTERACTION_CREATE", event | fields | ({"message": message} if message else {}))
        return self.interactions[token]

    def slash(self, user, channel, name, type=2, resolved=None, **values):
        """Refuses, as the client would, what the registered command does not have."""
        group, _, word = name.partition(" ")
        [definition] = [command for command in self.commands if command["name"] == group]
        [definition] = [option for option in definition["options"] if option["name"] == word] if word else [definition]
        types = {option["name"]: option["type"] for option in definition["options"]}
        options = [
            {"name": key, "type": types[key], "value": value, "focused": type == 4} for key, value in values.items()
        ]
        options = [{"name": word, "type": 1, "options": options}] if word else options
        return self.interact(user, channel, {"name": group, "options": options, "resolved": resolved or {}}, type)
