"""The sub-context in which a model picks a tool and its arguments. It sees no character and no recall."""

import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from config.models import Sampling
from engine.chat.cleaning import reasoning_in
from engine.context.prompt import clip, wording
from engine.context.subcontext import parse
from engine.models.grammar import Grammar
from engine.models.pool import Lease
from engine.models.request import ChatMessage, ModelError, Request, ToolsRefused
from engine.models.usage import Meter
from engine.tools.tool import Arguments, Schema, Tool, Use, brief
from engine.work.gate import Priority

NONE = "none"
_EXACT = Sampling(temperature=0, repeat_penalty=1)
_CALL_TOKENS = 700
_DESCRIPTION_CHARACTERS = 300


class Pick(NamedTuple):
    tool: Tool
    arguments: Arguments


class _Written(BaseModel):
    name: str
    arguments: dict[str, Any] = Field(default={}, validation_alias=AliasChoices("arguments", "parameters"))


def call_schema(tools: Sequence[Tool]) -> str:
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
    function = {"name": tool.name, "description": tool.description[:1000], "parameters": tool.schema}
    return {"type": "function", "function": function}


class Picker:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._without_native: set[str] = set()

    async def pick(self, use: Use, tools: Sequence[Tool], before: str, done: str) -> Pick | None:
        """`before` is what led up to the message, and `done` what earlier steps gave. Raises `ModelError`."""

        async def work(lease: Lease) -> str:
            limits = lease.settings
            if not limits.is_local and limits.native_tools and lease.route.key not in self._without_native:
                try:
                    return await self._ask(lease, use, tools, before, done, native=True)
                except ToolsRefused:
                    self._without_native.add(lease.route.key)
            return await self._ask(lease, use, tools, before, done, native=False)

        # A voice is no help here. Hosted reasoning models refuse any temperature.
        is_paid = self._meter.pool.settings[use.agent.model].is_paid
        choice = replace(use.agent.choice, lora=None, sampling=Sampling() if is_paid else _EXACT)
        text = await self._meter.pool.use(choice, Priority.REPLY, work)
        if "{" not in (text := text.replace(reasoning_in(text), "", 1)):
            return None
        try:
            written = parse(text, _Written)
        except ValueError:
            raise ModelError("The model's call was unfinished or malformed.") from None
        arguments = {name: value for name, value in written.arguments.items() if value is not None}
        return next((Pick(tool, arguments) for tool in tools if tool.name == written.name), None)

    async def _ask(self, lease: Lease, use: Use, tools: Sequence[Tool], before: str, done: str, *, native: bool) -> str:
        window = lease.settings.context_tokens
        cap = max(min(_CALL_TOKENS, window // 4), lease.settings.reply_tokens * (not lease.settings.is_local))
        lease = replace(lease, settings=lease.settings.model_copy(update={"reply_tokens": cap}))
        text, before, done = [await clip(lease.model, one, window // 6) for one in (use.text, before, done)]
        task = wording("pick_task", before=before, text=text) + (wording("pick_again", text=done) if done else ())
        for count in range(len(tools), 0, -1):
            offered = tools[:count]
            listing = () if native else wording("pick_tools", text="\n".join(map(_listed, offered[::-1])))
            role = ChatMessage("system", wording("pick_native" if native else "pick_tool"))
            request = Request(
                (role, ChatMessage("user", listing + task)), use.now,
                grammar=None if native else Grammar(schema=call_schema(offered)),
                tools=json.dumps([*map(_declared, offered)]) if native else "",
            )  # fmt: skip
            if await lease.model.count_request(request) <= window - cap:
                async with aclosing(self._meter.stream(lease, use.thread, request)) as pieces:
                    return "".join([piece async for piece in pieces])
        raise ModelError(f"No tool fits in the window of models.{lease.route.key}.")
