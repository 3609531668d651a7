"""The sub-context in which a model picks a tool and its arguments. It sees no persona and no recalled memories."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from config.models import Sampling
from engine.chat.threads import Thread
from engine.context.prompt import clip, wording
from engine.context.subcontext import parse
from engine.models.grammar import Grammar
from engine.models.pool import Lease
from engine.models.request import ChatMessage, ModelError, Output, Request, ToolsRefused, no_answer
from engine.models.usage import Meter
from engine.tools.tool import Arguments, Schema, Tool, ToolContext, brief
from engine.work.priority_lock import Priority

NONE = "none"
_EXACT = Sampling(temperature=0, repeat_penalty=1)
_CALL_TOKENS = 700
_DESCRIPTION_CHARACTERS = 300


class Pick(NamedTuple):
    """A tool that a model has picked, with its arguments."""

    tool: Tool
    arguments: Arguments


# A tool call as a model writes it.
class _Written(BaseModel):
    name: str
    arguments: dict[str, Any] = Field(default={}, validation_alias=AliasChoices("arguments", "parameters"))


def call_schema(tools: Sequence[Tool]) -> str:
    """Return a JSON schema that allows a call to one of these tools, or to none."""

    def call(name: str, **more: Schema) -> Schema:
        properties = {"name": {"const": name}, **more}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    options = [call(NONE)]
    for tool in tools:  # a server's schema refers to its own parts from its own root
        moved = json.dumps(tool.schema).replace('"#/', f'"#/anyOf/{len(options)}/properties/arguments/')
        own = {key: value for key, value in json.loads(moved).items() if key not in ("$schema", "$id")}
        options.append(call(tool.name, arguments={"additionalProperties": not own.get("properties"), **own}))
    return json.dumps({"anyOf": options, "x-guidance": {"lenient": True}})


def _listed(tool: Tool) -> str:
    """Describe a tool in text, for a model that is asked for JSON."""
    properties: Schema = tool.schema.get("properties", {})
    names = ", ".join(name + "?" * (name not in tool.schema.get("required", ())) for name in properties)
    lines = [f"{tool.name}({names}): {brief(tool.description, _DESCRIPTION_CHARACTERS)}"]
    for message, arguments in tool.examples:
        lines += [f"Message: {message}", json.dumps({"name": tool.name, "arguments": arguments}, ensure_ascii=False)]
    for name, field in () if tool.examples else properties.items():
        if isinstance(field, dict) and (told := field.get("description") or field.get("enum")):
            lines.append(f"  {name}: {brief(str(told))}")
    return "\n".join(lines)


def _declared(tool: Tool) -> Schema:
    """Describe a tool in the form that OpenAI-compatible servers take."""
    function = {"name": tool.name, "description": tool.description[:1000], "parameters": tool.schema}
    return {"type": "function", "function": function}


class Task(NamedTuple):
    """What a model is shown in order to pick a tool."""

    thread: Thread
    now: datetime
    text: str
    before: str = ""
    """What led up to the message."""
    done: str = ""
    """What earlier steps gave."""


class ToolSelector:
    """Asks an agent's model which tool to call."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    async def pick(self, context: ToolContext, tools: Sequence[Tool], before: str, done: str) -> Pick | None:
        """Return the tool that the agent's model picks for the message, if any. Raises `ModelError`."""
        # The agent's LoRA is no help here. Hosted reasoning models refuse any temperature.
        is_paid = self._meter.pool.settings[context.agent.model].is_paid
        choice = replace(context.agent.choice, lora=None, sampling=Sampling() if is_paid else _EXACT)
        work = partial(ask_for_call, self._meter, tools, Task(context.thread, context.now, context.text, before, done))
        return read_call(await self._meter.pool.use(choice, Priority.REPLY, work), tools)


def read_call(output: Output, tools: Sequence[Tool]) -> Pick | None:
    """Return the call in a model's output, if it has one. Raises `ModelError` for a broken one."""
    if "{" not in output.text:
        return None
    try:
        written = parse(output.text, _Written)
    except ValueError:
        raise ModelError("The model's call was unfinished or malformed.") from None
    arguments = {name: value for name, value in written.arguments.items() if value is not None}
    return next((Pick(tool, arguments) for tool in tools if tool.name == written.name), None)


async def ask_for_call(meter: Meter, tools: Sequence[Tool], task: Task, lease: Lease) -> Output:
    """Ask through the server's own tool calls where it has them, and otherwise for JSON."""
    if not lease.settings.is_local and lease.settings.native_tools:
        with suppress(ToolsRefused):
            return await _ask(meter, tools, task, lease, native=True)
    return await _ask(meter, tools, task, lease, native=False)


async def _ask(meter: Meter, tools: Sequence[Tool], task: Task, lease: Lease, *, native: bool) -> Output:
    window = lease.settings.context_tokens
    cap = max(min(_CALL_TOKENS, window // 4), lease.settings.reply_tokens * (not lease.settings.is_local))
    lease = replace(lease, settings=lease.settings.model_copy(update={"reply_tokens": cap}))
    text, before, done = [await clip(lease.model, one, window // 6) for one in (task.text, task.before, task.done)]
    asked = wording("pick_task", before=before, text=text) + (wording("pick_again", text=done) if done else ())
    for count in range(len(tools), 0, -1):
        offered = tools[:count]
        listing = () if native else wording("pick_tools", text="\n".join(map(_listed, offered[::-1])))
        role = ChatMessage("system", wording("pick_native" if native else "pick_tool"))
        request = Request(
            (role, ChatMessage("user", listing + asked)), task.now,
            grammar=None if native else Grammar(schema=call_schema(offered)),
            tools=json.dumps([*map(_declared, offered)]) if native else "",
        )  # fmt: skip
        if await lease.model.count_request(request) <= window - cap:
            output = await meter.complete(lease, task.thread, request)
            if output.cut_off and not output.text.strip():
                raise ModelError(no_answer(lease.route.key, output))
            return output
    raise ModelError(f"No tool fits in the window of models.{lease.route.key}.")
