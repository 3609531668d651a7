"""The loop of picking a tool, running it, and seeing whether more is needed. Messages and workflows share it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from config.schema import Settings
from engine.language.en.tool_requests import asks_for_several
from engine.language.terms import may_be_foreign, word_count
from engine.tools.selection import Pick, ToolSelector
from engine.tools.shortlist import Shortlist
from engine.tools.tool import Arguments, Result, Tool, ToolContext, shortened, shown_call

_SHORTLISTED = 3
_MOST_OFFERED = 128  # OpenAI refuses a request with more
_WORDS_FOR_SEVERAL = 6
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
        """Return the tools to offer the model, the likeliest first.

        A small model gets only a shortlist, unless none can be made for the message or `tools.offer` is "all".
        """
        if not context.tools:
            return []
        ranking = await self.shortlist.rank(context.text, list(context.tools.values()), also)
        if context.is_small and not ranking.is_blind and self.settings.tools.offer != "all":
            return [*ranking.fitting[:_SHORTLISTED]]
        return [*ranking.fitting, *(tool for tool in ranking.tools if tool not in ranking.fitting)][:_MOST_OFFERED]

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
            if (failures := failures + result.failed) > 1 or is_finished(context, result):
                break
        return "\n".join(done)


def is_finished(context: ToolContext, result: Result) -> bool:
    """Return True if no further tool should be picked. Asking again costs a slow model as much as its reply."""
    if result.is_last or result.failed or not context.is_small:
        return result.is_last
    text = context.text
    return not (asks_for_several(text) or (word_count(text) >= _WORDS_FOR_SEVERAL and may_be_foreign(text)))


def report(tool: str, arguments: Arguments, result: Result) -> str:
    """Return a call and its shortened result, as the model sees them in later steps."""
    pages = "".join(f"\n{address} {text[:120]}" for address, text in result.pages)
    return f"{shown_call(tool, arguments)}\n{shortened(result.text + pages, _SHOWN_CHARACTERS)}"
