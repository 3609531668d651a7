"""The tool phase of a turn. It comes before the reply, and holds no model's lease while a tool runs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from config.errors import CoterieError
from engine.chat.outbox import Outbox
from engine.context.dates import day
from engine.language.en.guards import is_personal
from engine.language.en.questions import is_question
from engine.language.en.tool_requests import goes_on, refers_back
from engine.language.terms import is_content_word, may_be_foreign, plain, terms, word_count
from engine.memory.layers.announcements import record_announcement
from engine.memory.memories import all_exist
from engine.models.request import ModelError
from engine.retrieval.needs_memory import Concern, concern, question_in
from engine.retrieval.query import Query
from engine.retrieval.recall import Recall
from engine.storage.database import Database, Transaction
from engine.tools.calls import Call, add_call, calls_for, calls_for_unscoped, end_call, move_call
from engine.tools.selection import Pick
from engine.tools.steps import Steps, is_finished, report
from engine.tools.tool import Result, Tool, ToolContext, brief, check, run_tool, shown_call, to_confirm, with_inner
from engine.tools.toolbox import Toolbox
from engine.work.download import links_in
from engine.work.jobs import Jobs

log = logging.getLogger(__name__)

_EARLIER_MESSAGES = 3
_SAME_TALK_SECONDS = 1800
_FOLLOW_UP_WORDS = 9
_ASKED_CHARACTERS = 1500


@dataclass(frozen=True)
class Plan:
    """The tools to offer for a message, the calls already made for it, and any call that was just approved."""

    context: ToolContext
    offered: Sequence[Tool]
    made: Sequence[Call]
    """The calls already made for this message and the rest of its burst."""
    before: str
    approved: Call | None


@dataclass(frozen=True)
class ToolExecutor:
    """Decides which tools a message calls for, and calls them."""

    db: Database
    jobs: Jobs
    outbox: Outbox
    recall: Recall
    toolbox: Toolbox
    steps: Steps

    async def plan(self, context: ToolContext, burst: Sequence[int]) -> Plan | None:
        """Return the plan for a message, or None if it calls for no tool. No language model is asked."""
        made = await calls_for_unscoped(self.db, context.agent.id, burst)
        # After a restart or a /retry, it answers from what it has.
        own = [call for call in made if call.message_id == context.said.message_id]
        if own and own[-1].stage != "approved":
            return None
        context = replace(context, tools=await self.toolbox.of(context))
        talk = [said for said in context.talk if context.said.time - said.time < _SAME_TALK_SECONDS]
        earlier = await calls_for(
            self.db, context.scope, context.agent.id, [said.message_id or 0 for said in context.talk]
        )
        context.links.update(
            link for said in (*context.talk, context.said) if said.person_id for link in links_in(said.text)
        )
        context.links.update(address for call in (*earlier, *made) for address, _ in call.pages)
        asked = [said.message_id for said in talk if said.person_id][-1:]
        last = next((call for call in reversed(earlier) if call.message_id in asked), None)
        also = [last.tool, *["read_page"] * bool(last.pages)] if last and _may_follow_up(context.text) else []
        offered = await self.steps.offered(context, [*also, *(call.tool for call in own)])
        if not offered and "web_search" in context.tools and await self._memory_has_nothing(context):
            offered = [context.tools["web_search"]]
        before = self._before(replace(context, talk=talk), last if also or _sees_background(context) else None)
        return Plan(context, offered, made, before, own[-1] if own else None) if offered or own else None

    async def _memory_has_nothing(self, context: ToolContext) -> bool:
        """Return True if the message is a question about the world that no message or document answers."""
        people = {said.speaker for said in (*context.talk, context.said) if said.person_id}
        if context.thread.channel.roleplay or not (asked := question_in(context.text, ())):
            return False
        if concern(asked, (), people) == Concern.SURELY or is_personal(asked):
            return False
        query = Query(asked, context.now)
        found = await self.recall.search(context.scope, query, 5, [context.said.id], hurried=True)
        told = [one for one in found if not one.memory.agent_id and not is_question(one.memory.text)]
        return not told and not await self.recall.passages(context.scope, query, 1, hurried=True)

    def _before(self, context: ToolContext, last: Call | None) -> str:
        """Return the background that the model sees when it picks a tool: the time, recent messages and last call."""
        lines = [] if context.is_small else [f"It is {day(context.now)}, {context.now:%H:%M}."]
        if _sees_background(context) or last or refers_back(context.text):
            lines += [f"Earlier, {said.speaker}: {brief(said.text, 240)}" for said in context.talk[-_EARLIER_MESSAGES:]]
        if last:
            pages = " ".join(address for address, _ in last.pages)
            lines.append(f"Earlier call: {brief(shown_call(last.tool, last.arguments), 600)} {pages}".strip())
        return "".join(f"{line}\n" for line in lines)

    async def act(self, plan: Plan) -> bool:
        """Make the plan's tool calls.

        Return False if a call is waiting for confirmation, so that the reply must wait.
        """
        context, asked = plan.context, list[int]()
        made = [Pick(context.tools[call.tool], call.arguments) for call in plan.made if call.tool in context.tools]
        shown = await calls_for(self.db, context.scope, context.agent.id, [context.said.message_id or 0])
        done = [report(call.tool, call.arguments, Result(call.outcome, "")) for call in shown if call != plan.approved]
        if call := plan.approved:
            if not (result := await self._run_approved(context, call)) or result.failed or is_finished(context, result):
                return True
            done.append(report(call.tool, call.arguments, result))
        try:
            await self.steps.take(
                context, plan.offered, partial(self._perform, context, asked), plan.before, made, done
            )
        except ModelError as error:  # if the model is broken, the reply will fail too, and report it
            if error.is_transient:  # the turn waits, so that the reply is not written without its tool
                raise
            log.info("%s picked no tool: %s", context.agent.name, error)
        return not asked

    async def _perform(self, context: ToolContext, asked: list[int], pick: Pick) -> Result | None:
        """Store a call and run it. Return None if it needs confirmation, or if its sources have been forgotten."""
        unconfirmed = to_confirm(context, *pick) if _is_askable(pick) else []
        async with self.db.transaction() as tx:
            if not await all_exist(tx, {context.said.id, *context.drawn_on}):
                return None
            call_id = await add_call(
                tx, self.jobs, context, pick.tool.name, pick.arguments, "asked" if unconfirmed else "started"
            )
            if unconfirmed:
                asked.append(call_id)
                await self._ask(tx, context, call_id, pick, unconfirmed)
                return None
        return await self._run(context, call_id, pick)

    async def _ask(
        self, tx: Transaction, context: ToolContext, call_id: int, pick: Pick, unconfirmed: Sequence[str]
    ) -> None:
        call = shown_call(pick.tool.name, pick.arguments).replace("`", "\\u0060")
        through = "".join(f" It uses {name}." for name in unconfirmed if name != pick.tool.name)
        question = (
            f"{context.agent.name} wants to run `{call}`.{through} {context.said.speaker}, answer yes to go ahead."
        )
        await self._announce(tx, context, call_id, "asked", question, reply_to=context.said.platform_id)

    async def _announce(
        self, tx: Transaction, context: ToolContext, call_id: int, key: str, text: str, *,
        reply_to: str | None = None, file: bytes | None = None,
    ) -> None:  # fmt: skip
        """Post something about a call, and keep it in the transcript for as long as the call is remembered."""
        shown = text if file is None else f"{context.agent.name} posted the file {text}."
        line = await record_announcement(
            tx, self.jobs, context.thread.id, shown, context.now.timestamp(), sources=[("origin", call_id)]
        )
        await self.outbox.put(
            tx, context.thread.id, f"call:{call_id}:{key}", text, message_id=line.id, reply_to=reply_to, file=file
        )

    async def _run_approved(self, context: ToolContext, call: Call) -> Result | None:
        tool = context.tools.get(call.tool)
        async with self.db.transaction() as tx:
            if not await move_call(tx, call.id, "approved", "started" if tool else "refused") or not tool:
                return None
        return await self._run(
            replace(context, approved=to_confirm(context, tool, call.arguments)), call.id, Pick(tool, call.arguments)
        )

    async def _run(self, context: ToolContext, call_id: int, pick: Pick) -> Result | None:
        known = len(context.inner)
        result = with_inner(await run_tool(context, *pick), context.inner[known:])
        context.links.update(address for address, _ in result.pages)
        async with self.db.transaction() as tx:
            if not await all_exist(tx, context.drawn_on):
                result = Result("What it found has been forgotten since.", "found nothing.")
            if not await end_call(tx, call_id, context, result):
                return None
            await self._announce(tx, context, call_id, "line", f"{context.agent.name} {result.line}")
            for number, file in enumerate(result.files):
                await self._announce(tx, context, call_id, str(number), file.name, file=file.data)
        return result


def _is_askable(pick: Pick) -> bool:
    """Return True if a call is valid and short enough to be shown whole for confirmation.

    Otherwise nobody is asked, and a call that needs confirmation fails.
    """
    try:
        check(*pick)
    except CoterieError:
        return False
    return len(shown_call(pick.tool.name, pick.arguments)) <= _ASKED_CHARACTERS


def _sees_background(context: ToolContext) -> bool:
    """Return True if the model is shown what came before even without a hint that the message refers to it."""
    return not context.is_small or may_be_foreign(context.text)


def _may_follow_up(text: str) -> bool:
    """Return True if a message may follow up on the last call, as "and in Oslo?" does and "thanks" does not."""
    is_short = word_count(text) <= _FOLLOW_UP_WORDS
    return is_short and bool(goes_on(text) or ("?" in plain(text) and any(map(is_content_word, terms(text)))))
