"""Where every gateway hands in what people send. Commands run here, and are kept out of the transcript."""

import asyncio
import logging
import re
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from commands.framework.answers import Answers
from commands.framework.declare import Answer, Command, Confirmation, Context, Form, Reply
from commands.framework.error_handler import ErrorHandler
from commands.framework.parsing import UnknownCommand, check_options, command_text, find_command, parse_options
from commands.framework.registry import BY_NAME, COMMANDS
from commands.models.training import as_command
from config.errors import CoterieError
from engine.chat.addressing import addressed
from engine.chat.gateway import Gateway, Incoming
from engine.chat.messages import MAX_MESSAGE_CHARACTERS, mark_seen
from engine.chat.people import Author, identify
from engine.chat.profiles import find_person
from engine.chat.rate_limit import RateLimiter
from engine.chat.rights import rights_of
from engine.chat.threads import note_partner, open_thread
from engine.forum.forum import Forum
from engine.forum.tool_phase import ToolPhase
from engine.services import quizzes
from engine.services.base import Engine
from engine.services.lines import place_of_last_line
from engine.storage.database import DiskFull
from engine.tools.calls import Call
from engine.work.tasks import running

log = logging.getLogger(__name__)

FAILED = "Sorry, that command failed. The log has the details."
_CONFIRM_SECONDS = 120
_PATIENCE_SECONDS = 1
_LONGEST_ANSWER = 1000
_REACTIONS = {"🔄": "retry", "◀": "swipe back", "▶": "swipe next", "⏩": "continue"}


class Inbox:
    """Takes what people send from every gateway. It runs commands, and passes everything else to the forum."""

    def __init__(self, engine: Engine, forum: Forum, tool_phase: ToolPhase, gateways: Mapping[str, Gateway]) -> None:
        self._engine = engine
        self._forum = forum
        self._tool_phase = tool_phase
        self._errors = ErrorHandler(engine, gateways)
        self._answers = Answers(engine.db, engine.jobs, forum.outbox)
        self._gateways = gateways
        self._rate_limiter = RateLimiter(forum.clock, lambda: {60: engine.settings.limits.commands_per_minute})
        # Not in the record: after a restart, a stray "yes" must not delete anything.
        self._awaiting_confirmation: dict[tuple[str, ...], tuple[float, Confirmation]] = {}
        self._slow: defaultdict[int, set[asyncio.Task[None]]] = defaultdict(set)

    async def receive(self, incoming: Incoming) -> None:
        """Handle a typed message, which may be a command. Raises `DiskFull`."""
        self._engine.pool.metrics.messages.labels(incoming.place.gateway).inc()
        await self._errors.guard(incoming, self._take(incoming))

    async def receive_edit(self, incoming: Incoming) -> None:
        """Handle a message as it reads after an edit, dated by the edit. It is never run as a command."""
        await self._forum.hear_edit(incoming)

    async def _take(self, incoming: Incoming) -> None:
        text = command_text(incoming.text, self._gateways[incoming.place.gateway].command_prefix)
        if text is None and incoming.author.operator and not self._is_old(incoming):
            text = as_command(incoming.text, self._engine.roster.available(incoming.place))
        expires, asked = self._awaiting_confirmation.pop(_sender_key(incoming), (0, None))
        names = "|".join(re.escape(agent.name) for agent in self._engine.roster.available(incoming.place))
        verdict = re.fullmatch(
            rf"(?i)(?:@?(?:{names})[,:]? )?(yes|y|no|n)(?:,? (?:please|thanks))?", incoming.text.strip(" \n.!/")
        )
        word, is_verdict = verdict[1].lower() if verdict else "", bool(verdict)
        if asked and asked.undo and not (word.startswith("y") and self._forum.clock() < expires):
            await asked.undo()
        if asked and is_verdict:
            if context := await self._context(incoming):
                in_time = self._forum.clock() < expires
                work = asked.proceed(context) if word[0] == "y" and in_time else _unchanged(in_time)
                await self._answer(context, self._privately(context, work))
        elif (
            is_verdict
            and not incoming.author.bot
            and (call := await self._tool_phase.waiting(incoming.place, incoming.author))
        ):
            if not self._is_old(incoming) and (context := await self._context(incoming)):
                await self._answer(context, self._decide(context, call, yes=word[0] == "y"))
        elif text is None and await self._answers_a_quiz(incoming):
            if context := await self._context(incoming):
                await self._in_background(context, "Marking…", self._mark(context))
        elif text is None:
            await self._forum.hear(incoming)
        elif (context := await self._context(incoming)) and not (_is_bot(context) or self._is_old(incoming)):
            await self._answer(context, self._run(context, text))

    async def _answers_a_quiz(self, incoming: Incoming) -> bool:
        """A question, a file, or a message that calls someone is for the forum even then."""
        text, agents = incoming.text.strip(), self._engine.roster.available(incoming.place)
        if not 0 < len(text) <= _LONGEST_ANSWER or incoming.attachments or self._is_old(incoming):
            return False
        is_talk = text.endswith(("?", "？")) or incoming.mentions_others or addressed(text, agents)
        return not is_talk and await quizzes.awaits_answer(self._engine, incoming)

    async def _mark(self, context: Context) -> Reply:
        return Reply(await quizzes.answer(self._engine, context.viewer, context.incoming.text))

    async def receive_reaction(self, gateway: str, platform_id: str, author: Author, emoji: str) -> None:
        """Run the command that a reaction to an agent's last line stands for, if it stands for one."""
        command = _REACTIONS.get(emoji.rstrip("\ufe0f"))
        known = await find_person(self._engine.db, gateway, author.platform_id) if command else None
        if known and (place := await place_of_last_line(self._engine, gateway, platform_id)):
            text, id = f"{self._gateways[gateway].command_prefix}{command}", f"reaction {secrets.token_hex(8)}"
            await self.receive(
                Incoming(place, replace(author, name=known[1]), id, text, self._forum.clock(), is_reaction=True)
            )

    async def _decide(self, context: Context, call: Call, *, yes: bool) -> Reply:
        return Reply(await self._tool_phase.answer(context.thread, context.person, call, yes=yes))

    def _is_old(self, incoming: Incoming) -> bool:
        return incoming.context_only or self._forum.is_late(incoming)

    async def invoke(self, incoming: Incoming, command: Command, options: Mapping[str, str]) -> Answer:
        """Run a command that the platform has parsed, and return the answer for the platform to show."""

        async def run(context: Context) -> Answer:
            return self._refusal(context, command) or await command.handler(
                context, **check_options(context, command, options)
            )

        return await self._directly(incoming, run)

    async def confirm(self, incoming: Incoming, confirmation: Confirmation) -> Answer:
        """Go ahead with what a person has confirmed by pressing a button."""
        return await self._directly(incoming, lambda context: self._privately(context, confirmation.proceed(context)))

    async def submit(self, incoming: Incoming, form: Form, changes: Mapping[str, str]) -> Answer:
        """Apply the changes that a person has made in a form, one field at a time."""
        command, texts = BY_NAME[form.command], []
        # A form opens with the name, by which the other changes find their target.
        for field in reversed(list(changes)):
            options = {**form.values, "field": field, "value": changes[field].strip() or "reset"}
            one = replace(incoming, platform_id=f"{incoming.platform_id} {field}")
            texts.append((await self.invoke(one, command, options)).text)
        return Reply("\n".join(texts) or "Nothing was changed.")

    async def _directly(self, incoming: Incoming, run: Callable[[Context], Awaitable[Answer]]) -> Answer:
        try:
            context = await self._context(incoming)
        except DiskFull as error:
            return Reply(f"{error.strerror}, and try again.")
        return await _guarded(context, run(context)) if context else Reply()

    async def settled(self, thread_id: int) -> None:
        """Wait until all that has been sent to this thread has been answered."""
        while self._slow[thread_id]:
            await asyncio.wait(self._slow[thread_id])
        await self._forum.settled(thread_id)

    async def aclose(self) -> None:
        """Cancel the slow commands that are still running."""
        tasks = [task for tasks in self._slow.values() for task in tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _context(self, incoming: Incoming) -> Context | None:
        """None for a replay. A command is marked as seen before it runs, so that none can run twice."""
        async with self._engine.db.transaction() as tx:
            thread = await open_thread(tx, incoming.place)
            if not await mark_seen(tx, thread.id, incoming.platform_id):
                return None
            person = await identify(tx, thread.place.gateway, incoming.author)
            thread = await note_partner(tx, thread, person.id)
        gateway = self._gateways[thread.place.gateway]
        rights = await rights_of(gateway, thread.place, incoming.author, person.id)
        return Context(self._engine, gateway, incoming, thread, person, rights, COMMANDS)

    async def _run(self, context: Context, text: str) -> Answer:
        try:
            command, arguments = find_command(context, text)
        except UnknownCommand as unknown:
            worth_saying = (unknown.close or context.is_private) and not self._rate_limit_notice(context)
            return Reply(str(unknown) if worth_saying else "")
        if refusal := self._refusal(context, command):
            return refusal
        if len(text) > MAX_MESSAGE_CHARACTERS:
            raise CoterieError(f"That command is over {MAX_MESSAGE_CHARACTERS:,} characters, so it was not read.")
        work = command.handler(context, **parse_options(context, command, arguments))
        work = self._privately(context, work, is_personal=command.personal)
        return await (self._in_background(context, command.slow, work) if command.slow else work)

    async def _privately(self, context: Context, work: Awaitable[Answer], *, is_personal: bool = False) -> Answer:
        """Return the answer, or send it by DM if it is for the person alone and others would see it here."""
        answer = await work
        if context.is_private:
            return answer
        if isinstance(answer, Confirmation):
            return Reply("That is personal. Ask for it in a DM.") if context.personal_reads else answer
        if is_personal or context.personal_reads or isinstance(answer, Form):
            return await self._send_by_dm(context, answer if isinstance(answer, Reply) else Reply(answer.text))
        return answer

    def _refusal(self, context: Context, command: Command) -> Reply | None:
        """None if the command may run."""
        prefix = context.prefix
        if command.name != "stop" and (refusal := self._rate_limit_notice(context)):
            return refusal
        context.rights.require(command.rank, f"use {prefix}{command.name}", beyond_thread=command.beyond_thread)
        if not context.thread.channel.on and command.name not in ("channel", "help", "me", "forget"):
            raise CoterieError(f"Coterie is off in this channel. A moderator can use {prefix}channel on.")
        if command.confidential and not context.is_private:
            how = "as a slash command, which only you see" if prefix == "/" else "in a DM"
            raise CoterieError(
                f"Everyone here can read that, so it was not used. Delete it, and send {command.usage(prefix)} {how}."
            )
        return None

    async def _send_by_dm(self, context: Context, reply: Reply) -> Reply:
        place = await context.dm("That answer is personal, and no DM could be opened. Ask again in one.")
        if place == context.thread.place:
            return reply
        async with self._engine.db.transaction() as tx:
            dm = await open_thread(tx, place)
        await self._answers.post(context, reply, "answer", dm)
        return Reply("The answer is in your DMs.")

    def _rate_limit_notice(self, context: Context) -> Reply | None:
        if context.person.operator or not (too_fast := self._rate_limiter.take(context.person.id)):
            return None
        return Reply(f"That is too many commands. Try again in {too_fast.seconds} seconds." if too_fast.first else "")

    async def _in_background(self, context: Context, notice: str, work: Awaitable[Answer]) -> Reply:
        """So that a gateway goes on reading, and a /stop gets through, while a model or a download takes its time."""

        async def say_so() -> None:
            await asyncio.sleep(_PATIENCE_SECONDS)
            await self._answers.post(context, Reply(notice), "progress")

        async def watched() -> Answer:
            async with running(say_so()):
                return await work

        task = asyncio.create_task(self._answer(context, watched()))
        self._slow[context.thread.id].add(task)
        task.add_done_callback(self._slow[context.thread.id].discard)
        return Reply()

    async def _answer(self, context: Context, work: Awaitable[Answer]) -> None:
        answer = await _guarded(context, work)
        if isinstance(answer, Confirmation):
            self._awaiting_confirmation[_sender_key(context.incoming)] = self._forum.clock() + _CONFIRM_SECONDS, answer
        await self._answers.post(context, answer if isinstance(answer, Reply) else Reply(answer.text), "answer")


async def _guarded(context: Context, work: Awaitable[Answer]) -> Answer:
    try:
        return await work
    except CoterieError as error:
        return Reply(str(error))
    except DiskFull as error:
        return Reply(f"{error.strerror}, and try again.")
    except Exception:  # its text could hold a prompt or a memory
        log.exception("A command failed in %s.", context.thread.place.name)
        return Reply(FAILED)


def _is_bot(context: Context) -> bool:
    author = context.incoming.author
    return author.bot and not (author.proxy and context.thread.channel.proxies)


def _sender_key(incoming: Incoming) -> tuple[str, ...]:
    return incoming.place.realm, incoming.place.platform_id, incoming.author.platform_id


async def _unchanged(in_time: bool) -> Reply:
    return Reply("Nothing was changed." if in_time else "That question has expired, so nothing was changed.")
