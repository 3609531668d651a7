"""One request: its message goes in as any other, and all that is posted meanwhile is its answer."""

import asyncio
import base64
import mimetypes
import re
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field, replace

from bot.api.gateway import ApiGateway, Heard
from bot.api.history import History, talk_of
from bot.api.wire import ApiError, Completion
from engine.chat.agents import Agent
from engine.chat.gateway import Attachment, Incoming, Post
from engine.chat.messages import find_message, get_message, last_line
from engine.chat.people import get_person
from engine.chat.threads import Thread, get_thread
from engine.forum.rounds import Declined, Turn
from engine.work.tasks import running

_AGAIN_SECONDS = 3600
_TOO_MANY = "There is no answer: the agent chose silence, or that is more requests than it may answer."
_FAILURES = {"failed": 502, "heard": 429, "withheld": 502}
"""By the key of the notice that comes in place of a reply."""
_HELD_BACK = re.compile(
    r"(?i)(?:[(\[][^()\[\]\n]{0,80})?(?:\b(?:pages?|pp?\.|slides?) ?(?:\d|\Z)|(?<!\S)\S*\Z)"  # or an unfinished end
    r"|[(\[][^()\[\]\n]{0,80}(?:\blines? ?\d|\S*\Z)|(?:\[[^\[\]\n]{0,200}\]\()?https?:"
    r"|[*_(\[]*\b(?:sources?|citations?|references?)[*_]*:"
)


def _shown(post: Post) -> str:
    if not post.file:
        return post.text
    kind = mimetypes.guess_type(post.text)[0] or "application/octet-stream"
    return f"{'!' * kind.startswith('image/')}[{post.text}](data:{kind};base64,{base64.b64encode(post.file).decode()})"


def _safe_to_send(draft: str) -> str:
    """A stream cannot be revised, so what may yet be taken out of a reply is held back."""
    return _HELD_BACK.split(draft, maxsplit=1)[0]


def _shared(one: str, other: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


@dataclass
class Client:
    """One person. Their requests run one at a time."""

    history: History
    gateway: ApiGateway
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def _again(self, agent: Agent, asked: Completion) -> tuple[Thread, str] | None:
        """The same request once more is a retry or a "regenerate", and is not stored again."""
        services = self.history.services
        async with services.db.transaction() as tx:
            known = await self.history.find(tx, _identity(asked))
            if not known or services.clock() - known["time"] > _AGAIN_SECONDS:
                return None
            thread_id, said = known["thread_id"], await get_message(tx, known["message_id"])
            later = "SELECT 1 FROM messages WHERE thread_id = ? AND person_id AND +id > ?"
            if not said or await tx.one(later, (thread_id, said.id)):
                return None
            if (line := await last_line(tx, thread_id)) and line.reply_to == said.id:
                await services.levers.lines.remove(tx, line)
                # It is not forgotten: a client that goes on with it after all brings it back.
                await tx.run("DELETE FROM api_history WHERE thread_id = ? AND message_id = ?", (thread_id, line.id))
            thread, person = await get_thread(tx, thread_id), await get_person(tx, said.person_id or 0)
            try:
                person = replace(person, operator=self.history.author.operator)
                await services.levers.rounds.open(tx, thread, person, [Turn(agent.id, said.id)], 1)
            except Declined as declined:
                raise ApiError(429, str(declined) or _TOO_MANY) from None
        return thread, said.platform_id or ""

    async def _hand_in(self, agent: Agent, asked: Completion) -> tuple[Thread, str]:
        """Its thread, and its platform id."""
        services, platform_id = self.history.services, secrets.token_hex(8)
        last, attached = talk_of(asked.messages)[-1], []
        for file in last.files():
            attached.append(
                Attachment(file.name, f"{self.history.author.platform_id} {secrets.token_hex(8)}", len(file.data))
            )
            self.gateway.files[attached[-1].address] = file.data
        async with services.db.transaction() as tx:
            thread = await self.history.take_up(tx, agent, asked.messages)
            await services.levers.rounds.stop_all(tx, thread.id)  # whatever a kill has left, nobody waits for
        incoming = Incoming(
            thread.place, self.history.author, platform_id, last.text, services.clock(), expects_answer=True,
            unseen=True, addressee=agent.id, attachments=tuple(attached),
        )  # fmt: skip
        await services.inbox.receive(incoming)
        async with services.db.transaction() as tx:
            if said := await find_message(tx, thread.id, platform_id):
                for texts in ([last.text], [_identity(asked)], [one.text for one in talk_of(asked.messages)[-2:]]):
                    await self.history.note(tx, thread, said.id, *texts)
        return thread, platform_id

    async def answer(self, agent: Agent, asked: Completion) -> AsyncGenerator[str]:
        """Piece by piece. Closing this stops the agent. Raises `ApiError`."""
        services, name, text = self.history.services, self.history.author.platform_id, ""
        async with self._turn:
            with self.gateway.listening(name) as heard:
                services.jobs.wake()
                # Shielded, or a hang-up could leave a message stored that is not known to be.
                thread, platform_id = await self._again(agent, asked) or await asyncio.shield(
                    self._hand_in(agent, asked)
                )

                async def end() -> None:
                    await services.inbox.settled(thread.id)
                    heard.put_nowait(None)

                try:
                    async with running(end()):
                        async for piece in _pieces(heard, thread, is_streamed=bool(asked.stream)):
                            text += piece
                            yield piece
                finally:
                    self.gateway.files = {
                        key: one for key, one in self.gateway.files.items() if key.rpartition(" ")[0] != name
                    }
                    await asyncio.shield(self._close(thread, platform_id, asked, text))

    async def _close(self, thread: Thread, platform_id: str, asked: Completion, text: str) -> None:
        async with self.history.services.db.transaction() as tx:
            await self.history.services.levers.rounds.stop_all(tx, thread.id)
            said, line = await find_message(tx, thread.id, platform_id), await last_line(tx, thread.id)
            if not text:
                return
            # An answer that is no line, such as a command's, is known under an id that no message has.
            await self.history.note(tx, thread, line.id if line and said and line.id > said.id else 0, text)
            end = await tx.value("SELECT coalesce(max(id), 0) FROM messages WHERE thread_id = ?", (thread.id,))
            await self.history.note(tx, thread, end, talk_of(asked.messages)[-1].text, text)


def _identity(asked: Completion) -> str:
    return asked.model_dump_json(include={"model", "messages"})


async def _pieces(heard: asyncio.Queue[Heard | None], thread: Thread, *, is_streamed: bool) -> AsyncGenerator[str]:
    joint, sent, failure, is_answered = "", "", ApiError(429, _TOO_MANY), False
    while event := await heard.get():
        place, post, is_draft = event
        kind = post.key.partition(":")[0]
        is_progress = (
            kind == "place" or post.key.endswith(":progress") or (kind == "reading" and post.text.endswith("…"))
        )
        # A reminder comes with the next answer, wherever it was set.
        if is_progress or (place != thread.place and kind != "reminder") or (is_draft and not is_streamed):
            continue
        if kind in _FAILURES:
            failure, is_answered = ApiError(_FAILURES[kind], post.text), False
            continue
        if is_draft or kind == "line":
            so_far = _safe_to_send(post.text) if is_draft else post.text
            new = so_far[_shared(sent, so_far) :] * (so_far.startswith(sent) or not is_draft)
            piece, sent = (joint if not sent else "") + new if new else "", sent + new if is_draft else ""
        else:
            piece = ("\n\n" if sent else joint) + _shown(post)
        is_answered = is_answered or not (is_draft or kind == "reminder")
        if piece:
            joint = "\n\n"
            yield piece
    if not is_answered:
        raise failure
