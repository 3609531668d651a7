"""Post under an agent's name: through one webhook for each channel, or else as the bot with a name prefix."""

import asyncio
import hashlib
import re
import time
from contextlib import suppress
from io import BytesIO
from typing import Any

import discord

from bot.discord.places import ask, channel_id, code_of
from config.errors import CoterieError
from engine.chat.card_files import small_avatar
from engine.chat.gateway import Post, Refused, Unreachable, load_state, save_state
from engine.chat.outbox import is_delivered
from engine.chat.threads import Place
from engine.storage.database import Database

MAX_CHARACTERS = 2000
REFUSED_NAME = re.compile(r"(?i)clyde|discord")
_UNKNOWN_MESSAGE, _UNKNOWN_WEBHOOK, _BAD_FORM = 10008, 10015, 50035
_RETRY_SECONDS = 0.9  # discord.py waits at least a second before it repeats a request
_LOOK_BACK = 50
_FURTHEST_BACK = 2000


def prefixed(post: Post) -> str:
    """Return a post's text as the bot itself sends it, with the speaker's name and any ping in front."""
    text = f"<@{post.ping}> {post.text}" if post.ping else post.text
    return f"**{discord.utils.escape_markdown(post.speaker)}:** {_own_line(text)}" if post.speaker else text


def fits(text: str) -> bool:
    """Return True if the text fits in one message. It is counted in UTF-16 units, which is the stricter way."""
    return len(text.encode("utf-16-le")) // 2 <= MAX_CHARACTERS


def _own_line(text: str) -> str:
    return f"\n{text}" if text.startswith(("```", "#", ">", "- ")) else text


class Poster:
    """Sends, edits and deletes Coterie's messages on Discord."""

    def __init__(self, client: Any, db: Database) -> None:
        self._client = client
        self._db = db
        self._hooks: dict[int, Any] = {}
        self._finding = asyncio.Lock()
        self.deleted: dict[int, None] = {}
        """The ids of messages that we deleted lately. Their deletion events are not requests to forget them."""

    async def _hook(self, place: Place, *, create: bool = True) -> Any:
        """Return the channel's webhook, or None in a DM, without Manage Webhooks, or at Discord's limit of fifteen."""
        parent_id = int(place.parent or channel_id(place))
        channel = self._client.get_channel(parent_id)
        if place.private or not channel or not channel.permissions_for(channel.guild.me).manage_webhooks:
            return None
        async with self._finding:
            with suppress(Refused):
                if parent_id not in self._hooks:
                    hooks = await ask(channel.webhooks())
                    ours = (hook for hook in hooks if hook.token and hook.user and hook.user.id == self._client.user.id)
                    self._hooks[parent_id] = next(ours, None)
                if create and not self._hooks[parent_id]:
                    self._hooks[parent_id] = await ask(channel.create_webhook(name="Coterie"))
            return self._hooks.get(parent_id)

    async def is_ours(self, place: Place, message: Any) -> bool:
        """Return True if Coterie sent the message, as the bot or through its webhook."""
        if message.author.id == self._client.user.id or message.application_id == self._client.application_id:
            return True
        hook = message.webhook_id and await self._hook(place, create=False)
        return bool(hook and hook.id == message.webhook_id)

    def _channel(self, place: Place) -> Any:
        return self._client.get_partial_messageable(channel_id(place))

    @staticmethod
    def _thread(place: Place) -> dict[str, Any]:
        return {"thread": discord.Object(channel_id(place))} if place.parent else {}

    async def send(self, place: Place, post: Post) -> int:
        """Send a post and return its message id.

        Link previews are off, or Discord would fetch any address that a model has been talked into writing.
        """
        if not place.private and (channel := self._client.get_channel(int(place.parent or channel_id(place)))):
            rights = channel.permissions_for(channel.guild.me)  # a webhook would post all the same
            if not (rights.send_messages_in_threads if place.parent else rights.send_messages):
                raise Refused("the bot lacks Send Messages there")
        if post.file:
            return int((await ask(self._channel(place).send(file=discord.File(BytesIO(post.file), post.text)))).id)
        if post.ping:
            only = discord.AllowedMentions(everyone=False, roles=False, users=[discord.Object(int(post.ping))])
            return int((await ask(self._channel(place).send(prefixed(post), allowed_mentions=only))).id)
        for _ in range(2):
            if not post.speaker or REFUSED_NAME.search(post.speaker) or not (hook := await self._hook(place)):
                break
            avatar, started = await self._avatar_url(post.avatar), time.monotonic()
            try:
                sent = await ask(
                    hook.send(
                        post.text,
                        username=post.speaker,
                        avatar_url=avatar,
                        wait=True,
                        suppress_embeds=True,
                        **self._thread(place),
                    )
                )
            except Refused as refusal:
                if code_of(refusal) == _UNKNOWN_WEBHOOK:
                    self._hooks.pop(hook.channel_id, None)
                    continue
                if code_of(refusal) == _BAD_FORM:  # a name that Discord dislikes
                    break
                raise
            if time.monotonic() - started > _RETRY_SECONDS:
                # Webhooks take no nonce, so a post that was repeated after a 5xx may be there twice.
                with suppress(Refused, Unreachable):
                    for twin in set(await self.unrecorded(place, post)) - {sent.id}:
                        await self.delete(place, twin)
            return int(sent.id)
        return int((await ask(self._channel(place).send(prefixed(post), suppress_embeds=True))).id)

    async def _since_last_delivery(self, place: Place) -> list[Any]:
        """Return the recent messages, back to at least the last one that is known to be delivered.

        Posts go out in order, so an uncertain one comes after that. Its draft may be earlier, hence `_LOOK_BACK`.
        """
        found = []
        async for message in self._channel(place).history(limit=_FURTHEST_BACK):
            found.append(message)
            if len(found) > _LOOK_BACK and await is_delivered(self._db, str(message.id)):
                break
        return found

    async def unrecorded(self, place: Place, post: Post) -> list[int]:
        """Return the ids of our recent messages that match `post` and that the outbox does not know of."""

        def matches(message: Any) -> bool:
            if post.file:
                return any(file.size == len(post.file) for file in message.attachments)
            by_hook = message.author.name == post.speaker and message.content == post.text.strip()
            return bool(by_hook or message.content == prefixed(post).strip())

        return [
            message.id
            for message in await ask(self._since_last_delivery(place))
            if matches(message)
            and await self.is_ours(place, message)
            and not await is_delivered(self._db, str(message.id))
        ]

    async def edit(self, place: Place, message_id: int, post: Post) -> None:
        """Replace the text of one of our messages."""
        if post.speaker and (hook := await self._hook(place, create=False)):
            try:
                await ask(hook.edit_message(message_id, content=post.text, **self._thread(place)))
                return
            except Refused as refusal:  # unless it was posted as the bot
                self._forget_if_dead(hook, refusal)
        await ask(self._channel(place).get_partial_message(message_id).edit(content=prefixed(post)))

    async def delete(self, place: Place, message_id: int) -> None:
        """Delete one of our messages. One that is already gone is not an error."""
        self.deleted = dict.fromkeys([*list(self.deleted)[-200:], message_id])
        if hook := await self._hook(place, create=False):
            try:
                await ask(hook.delete_message(message_id, **self._thread(place)))
                return
            except Refused as refusal:
                self._forget_if_dead(hook, refusal)
        try:
            await ask(self._channel(place).get_partial_message(message_id).delete())
        except Refused as refusal:
            if code_of(refusal) != _UNKNOWN_MESSAGE:
                raise

    def _forget_if_dead(self, hook: Any, refusal: Refused) -> None:
        """Drop a webhook that has been deleted. Raise the refusal again unless that or the message is unknown."""
        if code_of(refusal) == _UNKNOWN_WEBHOOK:
            self._hooks.pop(hook.channel_id, None)
        elif code_of(refusal) != _UNKNOWN_MESSAGE:
            raise refusal

    async def _avatar_url(self, picture: bytes | None) -> str | None:
        """Return a URL for an avatar, or None if it has none or cannot be uploaded.

        A webhook takes only a URL, so it is uploaded as an application emoji, which lasts and shows in no channel.
        """
        if not picture:
            return None
        name = f"avatar_{hashlib.sha256(picture).hexdigest()[:20]}"
        key = f"discord {self._client.application_id} {name}"
        if (url := await load_state(self._db, key)) is None:
            try:
                emoji = await ask(self._client.create_application_emoji(name=name, image=await small_avatar(picture)))
                url = str(emoji.url)
            except (Refused, CoterieError):
                url = ""  # not tried again: the message matters more
            await save_state(self._db, key, url)
        return url or None
