"""`coterie doctor`'s trial of one model: a reply, a tool call and a reflection call, made as in real use."""

from dataclasses import replace
from datetime import UTC, datetime

from bot.cli.findings import FAULT, NOTE, OK, Finding, Findings
from bot.wiring import App
from config.models import Sampling
from config.shipped import prompts
from engine.chat.agents import ModelChoice
from engine.chat.threads import Thread
from engine.context.prompt import wording
from engine.context.subcontext import SubContext
from engine.models.pool import Lease, Route
from engine.models.request import ChatMessage, ModelError, Request, no_answer
from engine.models.usage import Meter
from engine.reflection.extraction.notes import one_message_in
from engine.reflection.extraction.reader import ANSWER_TOKENS, instructions
from engine.tools.builtin.dice import DICE
from engine.tools.selection import Task, ask_for_call, read_call
from engine.work.priority_lock import Priority


async def check_model(app: App, route: Route, thread: Thread) -> Findings:
    """Try the model afresh. Raises `ModelError` if it cannot be reached or loaded at all."""
    route.model.relearn()
    # With every agent's sampling settings at once, so that each one which the host refuses or ignores is found.
    chosen = [agent.sampling.chosen() for agent in app.roster.everyone if agent.model == route.key]
    sampling = Sampling.model_validate({name: value for own in chosen for name, value in own.items()})
    meter = app.meter
    async with app.pool.lease(route, ModelChoice(route.key, sampling=sampling), Priority.REPLY) as lease:
        findings = [await _reply(meter, lease, thread)]
        exact = replace(lease, sampling=Sampling(temperature=None if lease.settings.is_paid else 0))
        for what, trial in (("call a tool", _tool_call), ("reflect", _reflection)):
            try:
                findings.append(await trial(meter, exact, thread))
            except ModelError as error:
                findings.append((FAULT, f"{route.key} cannot {what}. {error}"))
    for finding in findings:
        yield finding


async def _reply(meter: Meter, lease: Lease, thread: Thread) -> Finding:
    key, window, wanted = lease.route.key, lease.settings.context_tokens, lease.route.settings.context_tokens
    request = Request((ChatMessage("user", wording("trial_reply")),), datetime.now(UTC))
    output = await meter.complete(lease, thread, request)
    if not output.text.strip():
        return FAULT, f"{key} gives no reply. {no_answer(key, output)}"
    if output.cut_off:
        return FAULT, f"{key}'s reply to a greeting was cut off. Raise models.{key}.reply_tokens."
    narrow = f" That is less than context_tokens, {wanted:,}." * (window < wanted)
    longest = lease.settings.reply_tokens
    return OK, f"{key} answers, with a window of {window:,} tokens and replies of up to {longest:,}.{narrow}"


async def _tool_call(meter: Meter, lease: Lease, thread: Thread) -> Finding:
    key = lease.route.key
    output = await ask_for_call(meter, [DICE], Task(thread, datetime.now(UTC), prompts()["trial_call"]), lease)
    if read_call(output, [DICE]):
        return OK, f"{key} calls tools."
    if output.cut_off or not output.text.strip():
        raise ModelError("Its answer was cut off." if output.cut_off else no_answer(key, output))
    cure = "try a larger model" if lease.settings.is_local else f"try models.{key}.native_tools = false"
    return NOTE, f"{key} called no tool when asked to roll dice. If its agents have tools, {cure}."


async def _reflection(meter: Meter, lease: Lease, thread: Thread) -> Finding:
    key = lease.route.key
    role, examples = instructions(lease.settings.context_tokens)
    context = SubContext(meter, ModelChoice(key), thread, role, Priority.REPLY, lease, examples)
    answer = await context.data(wording("trial_notes"), one_message_in("English"), shown=True, max_tokens=ANSWER_TOKENS)
    if not answer.reading().notes:
        return NOTE, f"{key} reflects in the right form, but noted nothing of a plain statement."
    return OK, f"{key} reflects."
