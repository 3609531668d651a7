"""Applies later changes on the platform: edited messages, deleted messages and deleted channels."""

from dataclasses import dataclass

from config.text import storable
from engine.chat.addressing import in_character
from engine.chat.gateway import ATTACHED
from engine.chat.messages import MAX_MESSAGE_CHARACTERS, copies_of
from engine.chat.threads import get_thread, threads_of
from engine.documents.uploads import drop_voice_message, plain_file_name, uploads_with
from engine.forum.agent_messages import AgentMessages
from engine.forum.proxies import Proxies
from engine.forum.rounds import Rounds
from engine.memory.shared_knowledge import server_key
from engine.storage.database import Database


@dataclass(frozen=True)
class Revisions:
    """Applies the edits and deletions that a platform reports."""

    db: Database
    lines: AgentMessages
    rounds: Rounds
    proxies: Proxies

    async def edit(self, gateway: str, platform_id: str, author_id: str, text: str) -> None:
        """Apply an edit if the message's author made it, since Matrix delivers anyone's.

        `Forum.hear_edit` may then answer it.
        """
        async with self.db.transaction() as tx:
            for message in await copies_of(tx, gateway, platform_id):
                sql = "SELECT 1 FROM people WHERE id = ? AND platform_id = ?"
                if not await tx.one(sql, (message.person_id, author_id)):
                    continue
                new = storable(text)[:MAX_MESSAGE_CHARACTERS]
                new = in_character(new) if (await get_thread(tx, message.thread_id)).channel.roleplay else new
                if not new.strip():
                    await self.lines.remove(tx, message, with_leaked_replies=True)
                elif new != message.text:  # pins and link previews arrive as edits too
                    await self.lines.rewrite(tx, message, new)
                    detached = [one for one in await uploads_with(tx, [message.id]) if one.state in ("read", "waiting")]
                    kept = {plain_file_name(name) for name in ATTACHED.findall(new)}
                    ids = [one.document_id for one in detached if one.document_id and one.name[:100] not in kept]
                    await self.lines.forgetting.forget(tx, ids, remake=False)

    async def delete(self, gateway: str, platform_id: str) -> None:
        """Forget a deleted message. Its id stays among those seen, so catching up does not bring it back."""
        async with self.db.transaction() as tx:
            await drop_voice_message(tx, platform_id=platform_id)
            for message in await copies_of(tx, gateway, platform_id):
                await self.lines.remove(tx, message, with_leaked_replies=True)
                if (await get_thread(tx, message.thread_id)).channel.proxies:
                    self.proxies.note_deleted(message, self.lines.clock())

    async def purge(self, gateway: str, server: str, platform_id: str | None = None) -> None:
        """Forget a deleted channel with its threads, or a whole server."""
        async with self.db.transaction() as tx:
            threads = [
                thread
                for thread in await threads_of(tx, gateway, server)
                if platform_id in (None, thread.place.platform_id, thread.place.parent)
            ]
            for thread in threads:
                await self.rounds.stop_all(tx, thread.id)
            await self.lines.forgetting.forget_threads(
                tx, threads, [] if platform_id else [server_key(gateway, server)]
            )
