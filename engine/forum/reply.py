"""Streams one agent's reply from the model, shows the draft as it grows, and keeps only that agent's words."""

import logging
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from config.models import Sampling
from config.shipped import headings
from engine.chat.addressing import addressed
from engine.chat.agents import ModelChoice
from engine.chat.cleaning import AmbiguousLines, Cleaned, clean
from engine.chat.outbox import Outbox
from engine.chat.splitting import close_fence
from engine.chat.threads import Thread
from engine.context.lookups import may_become_lookup
from engine.context.prompt import TurnContext, wording
from engine.context.subcontext import SubContext
from engine.forum.endings import new_part, unfinished_end, until_short, until_stop
from engine.language.en.questions import is_question
from engine.models.pool import Lease
from engine.models.request import ModelError, Output, Request, no_answer
from engine.models.usage import Meter

log = logging.getLogger(__name__)

CUT_OFF_NOTE = "\n(Cut off at the length limit.)"
_VERDICT_TOKENS = 30
_JUDGED_CHARACTERS = 400


@dataclass(frozen=True)
class Reply:
    """An agent's finished reply. Its text is empty if the agent chose to stay silent."""

    text: str
    reasoning: str
    footer: str = ""


class _Verdict(BaseModel):
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})

    kind: Literal["list", "chat"]


async def write_reply(
    meter: Meter, outbox: Outbox, lease: Lease, context: TurnContext, request: Request, key: str
) -> Reply:
    """Return the agent's reply, whose draft is shown under `key` meanwhile. Raises `ModelError` if there is none."""
    name, continued = context.agent.name, _continued(context)
    request = replace(request, max_tokens=context.thread.channel.options.max_tokens, opening=unfinished_end(continued))
    # A small model now and then writes only someone else's line. The second try begins with the agent's name.
    for attempt in (request, replace(request, opening=f"{name}:")):
        output, cleaned = await _write(meter, outbox, lease, context, attempt, key)
        for what in cleaned.dropped:
            log.info("Dropped from %s's reply: %s.", name, what)
        if cleaned.text and output.cut_off and not cleaned.ended:
            log.info("%s's reply was cut off. For longer ones, raise models.%s.reply_tokens.", name, lease.route.key)
            return Reply(
                cleaned.text if request.max_tokens else close_fence(cleaned.text), output.reasoning, CUT_OFF_NOTE
            )
        if cleaned.text or cleaned.silent:
            return Reply(cleaned.text, output.reasoning)
        if output.cut_off and not output.text.strip():
            break
    if continued:
        raise ModelError(f"{name} has nothing to add.")
    if output.text.strip() or output.dropped:
        raise ModelError(f"The model wrote nothing as {name}: only lines for others, or tool calls.")
    raise ModelError(no_answer(lease.route.key, output))


def _continued(context: TurnContext) -> str:
    """Return the line that the turn is to go on with, or an empty string."""
    return context.trigger.text if context.task == "continue" and context.trigger else ""


def _echo(context: TurnContext) -> str:
    """Return the message's line as the prompt has it, or an empty string if a list could rightly begin with that."""
    if context.task != "answer" or not (trigger := context.trigger):
        return ""
    is_request = addressed(trigger.text, [context.agent]) or is_question(trigger.text)
    return context.speakers.line(trigger) if is_request else ""


async def _write(
    meter: Meter, outbox: Outbox, lease: Lease, context: TurnContext, request: Request, key: str
) -> tuple[Output, Cleaned]:
    """Stream one attempt at the reply, and return the raw output with its cleaned text."""
    agent, prompt = context.agent, "\n".join(message.text for message in request.messages)
    others = [name for name in context.speakers.names if name != agent.name]
    # "## Keep in mind" is a heading that any reply may have, unless this prompt has it too.
    notes = [heading for heading in headings() if f"\n{heading}" in f"\n{prompt}"]

    def cleaned(text: str, *, final: bool = True, doubt_is_list: bool | None = None) -> Cleaned:
        text, has_stopped = until_stop(text.lstrip(), context.thread.channel.options.stop, final=final)
        own = clean(text, agent.name, others, headings=notes, final=final or has_stopped, doubt_is_list=doubt_is_list)
        if line := _continued(context):
            own = replace(own, text=new_part(line, own.text, final=final or has_stopped))
        if context.thread.channel.length == "short":  # a small model goes on, whatever it is told
            text, is_long = until_short(own.text)
            own, has_stopped = replace(own, text=text), has_stopped or is_long
        return replace(own, ended=True, silent=not own.text) if has_stopped else own

    # After an echo, a model mostly goes on as the asker. A local one has the prompt cached, so a second try is quicker.
    echo = _echo(context) if lease.settings.is_local and not request.opening else ""
    output, shown = Output(), ""
    async with outbox.drafting(context.thread, key, agent) as show:
        async with aclosing(meter.stream(lease, context.thread, request)) as outputs:
            async for output in outputs:
                if (so_far := cleaned(output.text, final=False)).ended:
                    break
                if echo and not output.reasoning and output.text.lstrip().startswith(echo):
                    return output, Cleaned("", dropped=("a first try, since it began by repeating the message",))
                if so_far.text != shown and not may_become_lookup(context, so_far.text):
                    show(shown := so_far.text)
        if doubt := cleaned(output.text).doubt:
            verdict = await is_list(meter, lease, context.thread, doubt)
            return output, cleaned(output.text, doubt_is_list=verdict)
    return output, cleaned(output.text)


async def is_list(meter: Meter, lease: Lease, thread: Thread, doubt: AmbiguousLines) -> bool | None:
    """Ask the model whether ambiguous lines are a list rather than dialogue. Return None if it cannot say."""
    plain = replace(lease, lora=None, sampling=Sampling(temperature=0))
    judge = SubContext(meter, ModelChoice(lease.route.key), thread, wording("list_or_chat"), lease.priority, plain)
    task = wording(
        "list_or_chat_task", message=doubt.before[-_JUDGED_CHARACTERS:], text=doubt.lines[:_JUDGED_CHARACTERS]
    )
    try:
        return (await judge.data(task, _Verdict, shown=True, max_tokens=_VERDICT_TOKENS)).kind == "list"
    except ModelError as error:
        log.info("The model could not say whether lines in a reply are a list: %s", error)
        return None
