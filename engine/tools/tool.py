"""What a tool is, what it is given, and what it gives back."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from config.errors import CoterieError
from config.text import storable
from engine.chat.agents import Agent
from engine.chat.gateway import File
from engine.chat.threads import Thread
from engine.memory.memories import Memory
from engine.memory.scope import Scope

log = logging.getLogger(__name__)

Arguments = Mapping[str, Any]
Schema = dict[str, Any]

RESULT_CHARACTERS = 8000
FILE_BYTES = 8 * 10**6
"""The largest file that a tool may post. It is within Discord's limit."""
_ARGUMENT_CHARACTERS = 20_000
_DEEPEST, _MOST_INNER_CALLS = 6, 50


class Uncertain(CoterieError):
    """A tool call failed in a way that leaves it unknown whether it took effect."""


@dataclass(frozen=True)
class Result:
    """The result of a tool call."""

    text: str
    """The text that the model sees."""
    line: str
    """The text that is posted in the chat after the agent's name, as in "rolled 2d6: 7"."""
    pages: Sequence[tuple[str, str]] = ()
    """Addresses with their text. A reply cites those that it draws on."""
    files: Sequence[File] = ()
    value: Any = None
    """The value that is returned to code that called the tool. If it is None, `text` is returned."""
    failed: bool = False
    is_uncertain: bool = False
    """True if the call failed but may have taken effect."""
    is_last: bool = False
    """True if no further tool should run, as when the message taught a skill rather than asked to run one."""


@dataclass(frozen=True)
class ToolContext:
    """What a tool call knows of its situation: the agent, the thread and the person's message (`said`)."""

    agent: Agent
    thread: Thread
    scope: Scope
    said: Memory
    text: str
    """What was asked, without the agent's name."""
    talk: Sequence[Memory]
    """The messages before this one, oldest first."""
    now: datetime
    """The current time, in the person's time zone."""
    is_small: bool
    """True if the agent's model is small, and so is slow to ask and easily misled by many tools."""
    tools: Mapping[str, "Tool"] = field(default_factory=dict)
    """All the tools that the agent has here. Nothing that a tool or a skill does adds to them."""
    links: set[str] = field(default_factory=set)
    """Addresses that a person typed or a search returned."""
    drawn_on: set[int] = field(default_factory=set)
    """The ids of the memories that results have come from."""
    inner: list[tuple[str, Result | None]] = field(default_factory=list)
    """The calls that code and skills have made, with their results once they have them."""
    approved: Collection[str] = ()
    depth: int = 0

    @property
    def person_id(self) -> int:
        return self.said.person_id or 0


@dataclass(frozen=True)
class Tool:
    """A function that an agent can call, with what is needed to shortlist it and describe it to a model."""

    name: str
    description: str
    schema: Schema
    run: Callable[..., Awaitable[Result]]
    """The function to call, with a `ToolContext` and the arguments by name. It raises `CoterieError` to fail."""
    grants: tuple[str, ...] = ()
    """The names under which it can be granted, or marked as needing a confirmation."""
    cue: str = ""
    """A regular expression. A message that matches it ranks the tool higher, and puts it on the shortlist."""
    likes: tuple[str, ...] = ()
    """Sample messages that need the tool. A message with a similar meaning can put it on the shortlist."""
    examples: Sequence[tuple[str, Arguments]] = ()
    """Sample messages with the right arguments for each, which are shown to a model that is asked for JSON."""
    is_risky: Callable[[ToolContext, Arguments], bool] | None = None
    """Whether a call needs a confirmation that the tool otherwise does not."""
    calls: tuple[str, ...] = ()
    """For a skill: the tools that its body names."""
    is_skill: bool = False
    confirm: bool = False
    seconds: float = 60
    patience: int = 1
    """The tool's time limit, as a multiple of `tools.seconds`."""


def parameters(described: Mapping[str, str]) -> Schema:
    """Build the JSON schema of a tool's arguments from descriptions such as {"days?": "integer: how many"}.

    A name that ends in ? is optional. A description may start with `number:`, `integer:`, `boolean:` or `array:`, and
    otherwise the argument is a string.
    """
    properties = {}
    for name, text in described.items():
        typed = re.match(r"(number|integer|boolean|array):\s*", text)
        kind, description = (typed[1], text[typed.end() :]) if typed else ("string", text)
        items = {"items": {"type": "string"}} if kind == "array" else {}
        properties[name.rstrip("?")] = {"type": kind, "description": description, **items}
    required = [name for name in described if not name.endswith("?")]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def shortened(text: str, most: int = RESULT_CHARACTERS) -> str:
    """Cut the text to `most` characters, with a note of how many were cut."""
    return storable(text if len(text) <= most else f"{text[:most]} [cut: {len(text) - most:,} characters more]")


def brief(text: str, most: int = 80) -> str:
    """Return the text as one line of at most `most` characters, with no Markdown link or code in it."""
    plain = " ".join(storable(text[: most * 4]).replace("`", "'").replace("](", "] (").split())
    return plain if len(plain) <= most else f"{plain[: most - 1]}…"


def shown_call(name: str, arguments: Arguments) -> str:
    """Format a tool call for display, as in `roll_dice(dice="2d6")`."""
    return f"{name}({', '.join(f'{key}={json.dumps(value, ensure_ascii=False)}' for key, value in arguments.items())})"


def check(tool: Tool, arguments: Any) -> None:
    """Raise `CoterieError` unless the arguments match the tool's schema and are within the size limit."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    try:
        if len(json.dumps(arguments, allow_nan=False)) > _ARGUMENT_CHARACTERS:
            raise CoterieError(f"Its arguments are over {_ARGUMENT_CHARACTERS:,} characters.")
        # With a registry of its own, it fetches no reference that a server's schema has.
        fault = best_match(Draft202012Validator(tool.schema, registry=Registry()).iter_errors(arguments))
    except CoterieError:
        raise
    except Exception:  # a broken schema can raise anything
        raise CoterieError("Its arguments are not plain data, or its schema is broken.") from None
    if fault:
        raise CoterieError(f"Its arguments are wrong: {' '.join(map(str, fault.path))} {brief(fault.message, 160)}.")


def to_confirm(context: ToolContext, tool: Tool, arguments: Arguments) -> list[str]:
    """Return the names of the tools that this call would use, directly or not, and that need confirmation."""
    found = [tool.name] * (tool.confirm or bool(tool.is_risky and tool.is_risky(context, arguments)))
    reached = list(tool.calls)
    for name in reached:
        reached += [one for one in (context.tools[name].calls if name in context.tools else ()) if one not in reached]
    return found + [name for name in reached if name in context.tools and context.tools[name].confirm]


async def run_tool(context: ToolContext, tool: Tool, arguments: Arguments) -> Result:
    """Check and run a tool call, turning any failure into a failed `Result`. Every call goes through here."""
    try:
        check(tool, arguments)
        if pending := [name for name in to_confirm(context, tool, arguments) if name not in context.approved]:
            raise CoterieError(f"{pending[0]} needs a person's confirmation, which only a short, direct call can get.")
        async with asyncio.timeout(tool.seconds):
            return await tool.run(context, **arguments)
    except CoterieError as error:
        failure = error
    except TimeoutError:
        failure = Uncertain(f"It took more than {tool.seconds:g} seconds and was stopped.")
    except Exception:
        log.exception("The tool %s failed.", tool.name)
        failure = Uncertain("It failed unexpectedly. The log has the details.")
    is_uncertain = isinstance(failure, Uncertain)
    text = f"It failed: {shortened(str(failure), 600)}" + " Whether it took effect is not known." * is_uncertain
    return Result(
        text, f"could not use {tool.name}: {brief(str(failure), 200)}", failed=True, is_uncertain=is_uncertain
    )


async def run_inner(context: ToolContext, tool: Tool, arguments: Arguments) -> Result:
    """Run a tool call that code or a skill makes, within the limits on the depth and number of such calls."""
    if context.depth >= _DEEPEST or len(context.inner) >= _MOST_INNER_CALLS:
        raise CoterieError(f"Skills may go {_DEEPEST} deep, and make {_MOST_INNER_CALLS} calls for one answer.")
    context.inner.append((tool.name, None))
    place = len(context.inner) - 1
    result = await run_tool(replace(context, depth=context.depth + 1), tool, arguments)
    context.inner[place] = tool.name, result
    context.links.update(address for address, _ in result.pages)
    return result


def with_inner(result: Result, inner: Sequence[tuple[str, Result | None]]) -> Result:
    """Return the result with the names, pages and files of the inner calls added to it."""
    if not inner:
        return result
    others = [one for _, one in inner if one]
    return replace(
        result,
        line=f"{result.line} (with {brief(', '.join(dict.fromkeys(name for name, _ in inner)), 200)})",
        pages=[*result.pages, *(page for one in others for page in one.pages)][:4],
        files=[*result.files, *(file for one in others for file in one.files)][:4],
        is_uncertain=result.failed,
    )
