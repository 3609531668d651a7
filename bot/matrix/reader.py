"""Handing one Matrix event to the engine."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bot.matrix import content, media
from bot.matrix.account import ask, edits_of
from bot.matrix.gateway import MATRIX, MatrixGateway, listed_user
from bot.matrix.rooms import Event, Room
from bot.wiring import App
from config.schema import MatrixSettings
from config.text import storable
from engine.chat.addressing import addressed
from engine.chat.gateway import Attachment, Incoming, Refused, Unreachable, load_state, save_state
from engine.chat.matrix_events import AGENT_MARK, as_message, field, reply_target, spoken_text, thread_root
from engine.chat.messages import copies_of
from engine.chat.people import Author, plain_name
from engine.chat.threads import Place, get_thread, open_thread
from engine.memory.layers.feedback import react, withdraw_reaction
from engine.storage.database import DiskFull

log = logging.getLogger(__name__)

_REACTION_SECONDS = 120


@dataclass(frozen=True)
class Reader:
    """Passes Matrix messages, edits, redactions and reactions to the engine."""

    client: Any
    gateway: MatrixGateway
    settings: MatrixSettings
    app: App

    def is_person(self, user_id: str) -> bool:
        """Return True if the user is an allowed user or an operator."""
        return listed_user(user_id, self.settings.allowed_users + self.settings.operators)

    def accepts(self, room: Room, sender: str) -> bool:
        """Return True if Coterie accepts this sender's events in this room."""
        # Clients send a DM's first message before its invitation can have been accepted.
        present = room.my_membership == "join" or (room.my_membership == "invite" and room.partner)
        served = room.partner or not self.settings.allowed_rooms or room.id in self.settings.allowed_rooms
        known = self.is_person(sender) or listed_user(sender, self.settings.bots)
        return bool(present and served and known and sender not in room.ours)

    async def read(self, room: Room, event: Any) -> None:
        """Handle one event. One that hits a bug is skipped, or it would recur at every start and block later ones."""
        try:
            await self._read(room, event)
        except (Unreachable, Refused, DiskFull):
            raise
        except Exception:
            log.exception("A Matrix event in %s could not be handled, and is skipped.", room.id)

    async def _read(self, room: Room, event: Any) -> None:
        source: Event = event.source
        sender, body = source.get("sender", ""), source.get("content")
        if source.get("type") == "m.room.redaction" and sender not in room.ours:
            # From anyone: the server has checked that they may. Its edits went with it, being the same message.
            target = source.get("redacts") or field(body, "redacts")
            if isinstance(target, str) and await self._is_in(room, target):
                await self.app.revisions.delete(MATRIX, target)
            elif original := await load_state(self.app.db, f"matrix edit {room.id} {target}"):
                await self._undo_edit(room, original)
            else:
                await withdraw_reaction(self.app.db, f"{room.id} {target}")
        elif source.get("type") == "m.reaction" and self.accepts(room, sender) and self.is_person(sender):
            target, emoji = (field(body, "m.relates_to", name) for name in ("event_id", "key"))
            if isinstance(target, str) and isinstance(emoji, str) and await self._is_in(room, target):
                author = Author(sender, room.display_name(sender), listed_user(sender, self.settings.operators))
                await react(self.app.db, MATRIX, target, author, emoji, f"{room.id} {source['event_id']}")
                if (
                    self.app.clock() - source.get("origin_server_ts", 0) / 1000 < _REACTION_SECONDS
                ):  # not after downtime
                    await self.app.inbox.receive_reaction(MATRIX, target, author, emoji)
        elif as_message(source) and self.accepts(room, sender):
            if field(body, "m.relates_to", "rel_type") == "m.replace":
                await self._edit(room, source)
            elif incoming := self.incoming(room, source):
                room.meant_as_dm |= incoming.place.private  # so that giving it a name later does not end it
                await self._fetch_unknown(room, incoming.place, incoming.starter)
                await self._fetch_unknown(room, incoming.place, incoming.reply_to)
                await self.app.inbox.receive(incoming)

    async def _is_in(self, room: Room, event_id: str) -> bool:
        """Return True if the stored message belongs to this room. An event can name any id, even another room's."""
        copies = await copies_of(self.app.db, MATRIX, event_id)
        threads = [await get_thread(self.app.db, message.thread_id) for message in copies]
        line = [room.id]  # after an upgrade, its messages are filed under its successor
        while (later := self.gateway.rooms.get(room.successor or "")) and later.predecessor == room.id:
            if later.id in line:
                break
            line.append((room := later).id)
        return any(thread.place.platform_id.partition(" ")[0] in line for thread in threads)

    async def _edit(self, room: Room, source: Event) -> None:
        target = field(source, "content", "m.relates_to", "event_id")
        new = field(source, "content", "m.new_content")
        edited = isinstance(new, dict) and self.incoming(room, {**source, "content": new})
        if edited and isinstance(target, str) and await self._is_in(room, target):
            await self.app.revisions.edit(MATRIX, target, source["sender"], edited.whole_text)
            await save_state(self.app.db, f"matrix edit {room.id} {source['event_id']}", target)
            await self.app.inbox.receive_edit(replace(edited, platform_id=target))

    async def _undo_edit(self, room: Room, event_id: str) -> None:
        """Restore a message's text from its original and its remaining edits, after one edit was redacted."""
        with suppress(Refused):
            source = (await ask(self.client.room_get_event(room.id, event_id))).event.source
            if original := self.incoming(room, source, notices=True):
                await self.app.revisions.edit(MATRIX, event_id, source["sender"], original.whole_text)
            for edit in reversed(await edits_of(self.client, room.id, event_id, source["sender"])):
                await self._edit(room, (await ask(self.client.room_get_event(room.id, edit))).event.source)

    async def _fetch_unknown(self, room: Room, place: Place, event_id: str | None) -> None:
        """Fetch and store a message that is referred to but is not stored yet."""
        if event_id and not await copies_of(self.app.db, MATRIX, event_id):
            with suppress(Refused):
                source = (await ask(self.client.room_get_event(room.id, event_id))).event.source
                if self.accepts(room, source.get("sender", "")) and (old := self.incoming(room, source, notices=True)):
                    await self.app.inbox.receive(replace(old, place=place, starter=None, context_only=True))

    def incoming(self, room: Room, source: Event, *, notices: bool = False) -> Incoming | None:
        """Return an event as the engine takes it, or None if it is no message."""
        if not (body := as_message(source, notices=notices)):
            return None
        sender = source["sender"]
        text, file = spoken_text(body), media.attachment(body)
        if text is None and not file:
            return None
        text, reply_to, root = text or "", reply_target(body), thread_root(body)
        if mentions_us := content.mentions(body, room.me):
            text = content.without_pill(text, room.me, room.display_name(room.me))
        for key, own in self.gateway.accounts.items():  # a pill holds only a display name, which may be any
            agent = next((a for a in self.app.roster.available(self.gateway.place(room)) if a.key == key), None)
            if agent and not reply_to and content.mentions(body, own.client.user_id) and not addressed(text, [agent]):
                text = f"@{agent.name} {text}"
        bot = listed_user(sender, self.settings.bots) or AGENT_MARK in body
        return Incoming(
            self.gateway.place(room, root),
            Author(sender, room.display_name(sender), listed_user(sender, self.settings.operators), bot),
            source["event_id"],
            storable(text),
            min(max(source["origin_server_ts"] / 1000, 0), self.app.clock()),  # its server's clock can say anything
            reply_to=reply_to,
            mentions_us=mentions_us,
            mentions_others=content.mentions_others(body, room.ours),
            starter=root,
            attachments=(file,) if file else (),
            replied_attachment=partial(self._attachment_of, room.id, reply_to) if reply_to else None,
        )

    async def _attachment_of(self, room_id: str, event_id: str) -> Attachment | None:
        with suppress(Refused, Unreachable):
            source = (await ask(self.client.room_get_event(room_id, event_id))).event.source
            return media.attachment(source.get("content"))
        return None

    async def report_unreadable(self, room: Room, event: Any) -> None:
        """Tell a sender that their message could not be decrypted."""
        log.warning("A message from %s in %s came without its key and cannot be read.", event.sender, room.id)
        name = plain_name(room.display_name(event.sender))
        notice = f"{name}, your message came without its encryption key, so it cannot be read. Please send it again."
        async with self.app.db.transaction() as tx:
            thread = await open_thread(tx, self.gateway.place(room))
            if thread.channel.on:  # once for each key, however many messages it locks
                await self.app.outbox.put(tx, thread.id, f"no key:{thread.id}:{event.session_id}", notice)
