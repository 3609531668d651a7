"""The tool that runs Python: in the small sandbox, or in the full one if the code needs it."""

import ast
import asyncio
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from config.errors import CoterieError
from config.tools import ToolSettings
from engine.documents.files import Files
from engine.documents.store import Document, at_ordinals, documents_in
from engine.language.en import tool_cues
from engine.language.en.tool_requests import mentions_a_plot, mentions_days
from engine.storage.database import Database
from engine.tools.builtin.sandbox.full import FullSandbox
from engine.tools.builtin.sandbox.running import RunResult, parsed, with_value
from engine.tools.builtin.sandbox.small import run_small
from engine.tools.tool import Result, Tool, ToolContext, brief, parameters, run_inner, shortened

_UPLOADS = 20
_UPLOAD_BYTES = 200 * 10**6
_DESCRIBED = 3
_FENCED = re.compile(r"(?is)```(?:(?:python3?|py)?[ \t]*\n|(?=def |print\())(.*?)```")
_BEYOND_THE_SMALL_ONE = re.compile(
    r"ModuleNotFound|Import|NotImplemented|Attribute|Permission|FileNotFound|Name|Syntax|Type|RuntimeError.*support"
)
_LIKES = "calculate this number exactly", "write a program and run it", "what is 125 multiplied by 48?"


def code_in(text: str) -> str:
    """Return the Python code in the text's fenced blocks, or an empty string."""
    return "\n".join(_FENCED.findall(text))


def repaired(code: str) -> str:
    """Fix a stray } or a missing ) at the end of code. Small models slip there, where the JSON around it resumes."""
    for guess in (code, code.removesuffix("}"), f"{code})"):
        with suppress(CoterieError):
            parsed(guess)
            return guess
    return code


def called_names(code: str) -> set[str]:
    """Return the names that the code uses but does not define."""
    nodes = list(ast.walk(parsed(code)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return {node.id for node in names} - own - {node.id for node in names if isinstance(node.ctx, ast.Store)}


def as_result(ran: RunResult, did: str) -> Result:
    """Convert a sandbox run to a tool's result. `did` starts the line for the chat, as in "ran Python"."""
    value = f"{ran.value:.12g}" if isinstance(ran.value, float) else "" if ran.value is None else str(ran.value)
    text = ran.output.strip() if value in ran.output else f"{ran.output.strip()}\n{value}".strip()
    if ran.error:
        failure = f"It failed: {shortened(ran.error, 400)}\n{shortened(text, 400)}".strip()
        return Result(failure, f"{did}, which failed: {brief(ran.error, 160)}", failed=True)
    posted = "".join(f"\n{file.name} has been posted." for file in ran.files)
    shown = f": `{brief(text)}`" if text else "."
    text = shortened(text) + posted or "It printed nothing."
    return Result(text, did + shown, files=ran.files, value=ran.output.strip() if ran.value is None else ran.value)


@dataclass(frozen=True)
class Python:
    """Runs agents' Python code, and builds the `run_python` tool for each turn."""

    db: Database
    files: Files
    settings: ToolSettings
    full: FullSandbox

    async def _uploads(self, context: ToolContext) -> dict[str, Document]:
        """Return the newest files that were uploaded in this thread, by file name, except briefings."""
        found = await documents_in(self.db, context.scope)
        own = [one for one in found if one.thread_id == context.thread.id and not one.is_briefing][:_UPLOADS]
        named: dict[str, Document] = {}
        for one in own:
            if 0 < len((name := one.name.rpartition("/")[2].lstrip(".")).encode()) < 250:
                named.setdefault(name, one)
        return named

    def _fitting(self, uploads: Mapping[str, Document]) -> dict[str, Path]:
        """Return the paths of as many uploads as fit within the size limit, by file name."""
        paths, room = {}, _UPLOAD_BYTES
        for name, document in uploads.items():
            if (path := self.files.path(document.upload_id)).exists() and path.stat().st_size <= room:
                paths[name], room = path, room - path.stat().st_size
        return paths

    async def execute(self, context: ToolContext, code: str, callable_names: Collection[str]) -> RunResult:
        """Run code in the small sandbox, and again in the full one if it needs more of Python.

        The code may call those of the agent's tools that are in `callable_names`.
        """
        names, code = called_names(code), with_value(code)
        called = [context.tools[name] for name in names if name in callable_names]
        ran = await run_small(code, self.settings, {tool.name: partial(_call, context, tool) for tool in called})
        # Code that has only computed can safely be run again. Tools cannot be reached from the full sandbox.
        if called or not _BEYOND_THE_SMALL_ONE.match(ran.error):
            return ran
        if fault := await self.full.fault():
            return RunResult(ran.output, error=f"{ran.error} (Only a part of Python is here, with no files: {fault}.)")
        uploads = await self._uploads(context)
        # Code that lists no folder gets only the files that it names, and so depends on no others.
        if not re.search(r"listdir|glob|iterdir|scandir|walk", code):
            uploads = {name: one for name, one in uploads.items() if name in code or name in context.text}
        context.drawn_on.update(one.id for one in uploads.values())
        return await self.full.run(code, await asyncio.to_thread(self._fitting, uploads))

    async def _run(self, context: ToolContext, code: str) -> Result:
        skills = [name for name, tool in context.tools.items() if tool.is_skill]
        return as_result(await self.execute(context, code_in(code) or repaired(code), skills), "ran Python")

    async def tool(self, context: ToolContext) -> Tool:
        """Return the `run_python` tool, with a description that suits this message and the thread's files."""
        description, files = "Run Python, for any arithmetic, dates, counting or data. Print the result.", []
        uploads = await self._uploads(context)
        tables = [
            name for name, one in uploads.items() if name in context.text or one.format in ("table", "workbook", "JSON")
        ]
        if (tables or mentions_a_plot(context.text)) and not await self.full.fault():
            description += f" It has {', '.join(self.full.libraries) or 'only the standard library'}."
            for name in sorted(tables, key=lambda name: name not in context.text)[:_DESCRIBED]:
                first = await at_ordinals(self.db, context.scope, uploads[name].id, [0])
                start = "".join(one.memory.text for one in first).partition("\n")[0].replace(" | ", ", ")
                files.append(f"{name} ({brief(start, 100)})")
            description += f" Files: {'; '.join(files)}" * bool(files)
        cue = tool_cues.RUN_PYTHON_ON_TABLES if files else tool_cues.RUN_PYTHON
        dated = (
            "from datetime import date\nday = date(1999, 5, 2)\nprint(day.strftime('%A'), (date.today() - day).days)"
        )
        more = [("what weekday was 2 May 1999, and how long ago?", {"code": dated})] * mentions_days(context.text)
        example = "a hive gives 12.5 kg, what do 38 give?", {"code": "kg = 12.5\nhives = 38\nprint(kg * hives)"}
        if pasted := code_in(context.text):  # copying it would take a small model a minute, and might change it
            description, cue = "Run the Python code that is in the message.", tool_cues.RUN_PASTED_CODE
            return Tool(
                "run_python", description, parameters({}), partial(self._run, code=pasted), cue=cue, likes=("run it",)
            )
        schema = parameters({"code": "A whole program. Files and plots that it saves are posted."})
        return Tool("run_python", description, schema, self._run, cue=cue, likes=_LIKES, examples=[example, *more])


async def _call(context: ToolContext, tool: Tool, /, *values: Any, **named: Any) -> Any:
    """Call a tool on behalf of sandboxed code, and return its value."""
    if len(values) > len(names := list(tool.schema.get("properties", ()))):
        raise CoterieError(f"{tool.name} takes only: {', '.join(names) or 'nothing'}.")
    result = await run_inner(context, tool, dict(zip(names, values, strict=False)) | named)
    if result.failed:
        raise CoterieError(f"{tool.name}: {result.text.removeprefix('It failed: ')}")
    return result.text if result.value is None else result.value
