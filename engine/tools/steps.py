"""The loop of picking a tool, running it, and seeing whether more is needed. Messages and workflows share it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from config.schema import Settings
from engine.tools.offering import Offering
from engine.tools.picking import Pick, Picker
from engine.tools.tool import Result, Tool, Use, shortened, shown_call

_OFFERED = {True: 3, False: 12}
"""By whether the model is small."""
_SEVERAL = re.compile(r"(?i)\b(?:then|also|as well|both|after that|and)\b|;|\?.+\?|\n")
_LEADS_TO = {"web_search": "read_page", "search_memory": "open_sources"}
_SHOWN_CHARACTERS = 700

Perform = Callable[[Pick], Awaitable[Result | None]]
"""None if nothing more is to be done for now."""


@dataclass(frozen=True)
class Steps:
    offering: Offering
    picker: Picker
    settings: Settings

    async def offered(self, use: Use, also: Sequence[str] = ()) -> list[Tool]:
        tools = list(use.tools.values())
        fitting = await self.offering.fitting(use.text, tools, _OFFERED[use.is_small], also) if tools else []
        return fitting + [tool for tool in tools if self.settings.tools.offer == "all" and tool not in fitting]

    async def take(
        self, use: Use, offered: Sequence[Tool], perform: Perform, before: str = "", made: Sequence[Pick] = ()
    ) -> str:
        """Returns the calls with their results. None is made twice, nor one of those `made` before."""
        done, picks, failures = list[str](), list(made), 0
        for _ in range(self.settings.tools.steps):
            pick = await self.picker.pick(use, offered, before, "\n".join(done)) if offered else None
            if not pick or (pick.tool.name, pick.arguments) in [(one.tool.name, one.arguments) for one in picks]:
                break
            picks.append(pick)
            if not (result := await perform(pick)):
                break
            pages = "".join(f"\n{address} {text[:120]}" for address, text in result.pages)
            done.append(
                f"{shown_call(pick.tool.name, pick.arguments)}\n{shortened(result.text + pages, _SHOWN_CHARACTERS)}"
            )
            failures += result.failed
            # What may have taken effect is not tried again with other words.
            offered = [tool for tool in offered if not (result.is_uncertain and tool is pick.tool)]
            if not use.is_small and (further := use.tools.get(_LEADS_TO.get(pick.tool.name, ""))):
                offered = [*offered, further] if further not in offered else offered
            is_plain = use.is_small and not result.failed and not _SEVERAL.search(use.text)
            if is_plain or failures > 1 or result.is_last:  # asking again costs a slow model as much as its answer
                break
        return "\n".join(done)
