"""The loop of picking a tool, running it, and seeing whether more is needed. Messages and workflows share it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from config.schema import Settings
from engine.language.en.tool_requests import asks_for_several
from engine.tools.selection import Pick, ToolSelector
from engine.tools.shortlist import Shortlist
from engine.tools.tool import Arguments, Result, Tool, ToolContext, shortened, shown_call

_OFFERED = {True: 3, False: 12}
"""The length of the shortlist, by whether the model is small."""
_LEADS_TO = {"web_search": "read_page", "search_memory": "open_sources"}
_SHOWN_CHARACTERS = 700

Perform = Callable[[Pick], Awaitable[Result | None]]
"""Runs a tool call. It returns None to stop the loop."""


@dataclass(frozen=True)
class Steps:
    """Runs the loop of picking and calling tools."""

    shortlist: Shortlist
    selector: ToolSelector
    settings: Settings

    async def offered(self, context: ToolContext, also: Sequence[str] = ()) -> list[Tool]:
        """Return the tools to offer the model: the shortlist, followed by the rest if `tools.offer` is "all"."""
        tools = list(context.tools.values())
        fitting = await self.shortlist.fitting(context.text, tools, _OFFERED[context.is_small], also) if tools else []
        return fitting + [tool for tool in tools if self.settings.tools.offer == "all" and tool not in fitting]

    async def take(
        self,
        context: ToolContext,
        offered: Sequence[Tool],
        perform: Perform,
        before: str = "",
        made: Sequence[Pick] = (),
        reported: Sequence[str] = (),
    ) -> str:
        """Pick and perform tool calls until done, and return their reports after those already `reported`.

        No call is made twice, and none of those in `made` is repeated.
        """
        done, picks, failures = list(reported), list(made), 0
        for _ in range(self.settings.tools.steps - len(done)):
            pick = await self.selector.pick(context, offered, before, "\n".join(done)) if offered else None
            if not pick or (pick.tool.name, pick.arguments) in [(one.tool.name, one.arguments) for one in picks]:
                break
            picks.append(pick)
            if not (result := await perform(pick)):
                break
            done.append(report(pick.tool.name, pick.arguments, result))
            # What may have taken effect is not tried again with other words.
            offered = [tool for tool in offered if not (result.is_uncertain and tool is pick.tool)]
            if not context.is_small and (further := context.tools.get(_LEADS_TO.get(pick.tool.name, ""))):
                offered = [*offered, further] if further not in offered else offered
            if (failures := failures + result.failed) > 1 or is_finished(context, result):
                break
        return "\n".join(done)


def is_finished(context: ToolContext, result: Result) -> bool:
    """Return True if no further tool should be picked. Asking again costs a slow model as much as its reply."""
    return result.is_last or (context.is_small and not result.failed and not asks_for_several(context.text))


def report(tool: str, arguments: Arguments, result: Result) -> str:
    """Return a call and its shortened result, as the model sees them in later steps."""
    pages = "".join(f"\n{address} {text[:120]}" for address, text in result.pages)
    return f"{shown_call(tool, arguments)}\n{shortened(result.text + pages, _SHOWN_CHARACTERS)}"
