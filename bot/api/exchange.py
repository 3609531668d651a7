"""One request: its message goes in as any other, and all that is posted meanwhile is its answer."""

import asyncio
import base64
import mimetypes
import re
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field, replace

from bot.api.gateway import ApiGateway, Heard
from bot.api.history import History
from bot.api.wire import ApiError, Completion
from engine.chat.agents import Agent
from engine.chat.gateway import Attachment, Incoming, Post
from engine.chat.messages import find_message, last_line
from engine.chat.people import get_person
from engine.chat.threads import Thread, get_thread
from engine.forum.rounds import Declined, Turn
from engine.work.tasks import running

_AGAIN_SECONDS = 600
_TOO_MANY = "There is no answer: the agent chose silence, or that is more requests than it may answer."
_FAILURES = {"failed": 502, "heard": 429, "withheld": 502}
"""By the key of the notice that comes in place of a reply."""


def _shown(post: Post) -> str:
    if not post.file:
        return post.text
    kind = mimetypes.guess_type(post.text)[0] or "application/octet-stream"
    return f"{'!' * kind.startswith('image/')}[{post.text}](data:{kind};base64,{base64.b64encode(post.file).decode()})"


def _safe_to_send(draft: str) -> str:
    """A stream cannot be revised, so what may yet be taken out of a reply is held back."""
    return re.split(
        r"(?i)https?:|[\[(]|\b(?:sources?|citations?|references?|pages?|pp?\.|slides?)|\S*\Z", draft, maxsplit=1
    )[0]


def _shared(one: str, other: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


@dataclass
class Client:
    """One person. Their requests run one at a time."""

    history: History
    gateway: ApiGateway
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _last: tuple[int, int, str, float] = (0, 0, "", 0)
    """The hash, thread, platform id and time of their last request."""

    async def _again(self, agent: Agent, asked: int) -> Thread | None:
        """The same request once more is a retry or a "regenerate", and is not stored again."""
        services, (last, thread_id, platform_id, time) = self.history.services, self._last
        if asked != last or services.clock() - time > _AGAIN_SECONDS:
            return None
        async with services.db.transaction() as tx:
            if not (said := await find_message(tx, thread_id, platform_id)):
                return None
            if (line := await last_line(tx, thread_id)) and line.reply_to == said.id:
                await services.levers.lines.remove(tx, line)
            thread, person = await get_thread(tx, thread_id), await get_person(tx, said.person_id or 0)
            try:
                person = replace(person, operator=self.history.author.operator)
                await services.levers.rounds.open(tx, thread, person, [Turn(agent.id, said.id)], 1)
            except Declined as declined:
                raise ApiError(429, str(declined) or _TOO_MANY) from None
        return thread

    async def _hand_in(self, agent: Agent, asked: Completion) -> Thread:
        services, identity = self.history.services, hash(asked.model_dump_json(include={"model", "messages"}))
        if thread := await self._again(agent, identity):
            return thread
        last, attached = next(one for one in reversed(asked.messages) if one.role == "user"), []
        for file in last.files():
            attached.append(
                Attachment(file.name, f"{self.history.author.platform_id} {secrets.token_hex(8)}", len(file.data))
            )
            self.gateway.files[attached[-1].address] = file.data
        async with services.db.transaction() as tx:
            thread = await self.history.take_up(tx, agent, asked.messages)
            await services.levers.rounds.stop_all(tx, thread.id)  # whatever a kill has left, nobody waits for
            await self.history.note(tx, thread, last.text)
        self._last = identity, thread.id, secrets.token_hex(8), services.clock()
        incoming = Incoming(
            thread.place, self.history.author, self._last[2], last.text, services.clock(), expects_answer=True,
            unseen=True, addressee=agent.id, attachments=tuple(attached),
        )  # fmt: skip
        await services.inbox.receive(incoming)
        return thread

    async def answer(self, agent: Agent, asked: Completion) -> AsyncGenerator[str]:
        """Piece by piece. Closing this stops the agent. Raises `ApiError`."""
        services, name, text = self.history.services, self.history.author.platform_id, ""
        async with self._turn:
            with self.gateway.listening(name) as heard:
                services.jobs.wake()
                thread = await self._hand_in(agent, asked)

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
                    await asyncio.shield(self._close(thread, asked, text))

    async def _close(self, thread: Thread, asked: Completion, text: str) -> None:
        question = next(one for one in reversed(asked.messages) if one.role == "user").text
        async with self.history.services.db.transaction() as tx:
            await self.history.services.levers.rounds.stop_all(tx, thread.id)
            for texts in ([text], [question, text]):
                await self.history.note(tx, thread, *texts)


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
