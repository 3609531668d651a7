"""Searching the web, and reading a page of it."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from config.errors import CoterieError
from config.schema import WebSettings
from engine.documents.parsers import Parsers
from engine.language.en import tool_cues
from engine.language.terms import is_content_word, terms
from engine.tools.builtin.search import search
from engine.tools.catalog import ToolParts
from engine.tools.tool import Arguments, Result, Tool, ToolContext, brief, parameters
from engine.work.download import Download, Web, links_in, web_address

_PAGE_BYTES = 10 * 10**6
_PASSAGES_READ = 500
_PASSAGES_KEPT = {True: 3, False: 10}


def known_address(context: ToolContext, url: str) -> str | None:
    """Return the link that a person typed or a search found and that matches `url`, or None.

    That link is fetched instead of the model's own spelling of it, which could smuggle out a message.
    """

    def bare(address: str) -> str:
        return address.strip("<> ").partition("#")[0].split("://", 1)[-1].rstrip("/")

    return next((link for link in sorted(context.links, reverse=True) if bare(link) == bare(url)), None)


def _is_new(context: ToolContext, arguments: Arguments) -> bool:
    return not known_address(context, str(arguments.get("url", "")))


def _best(passages: Sequence[str], asked: str, most: int) -> str:
    """Return the passages with the question's rarest words, or else the first ones, joined in the page's order."""
    for link in links_in(asked):
        asked = asked.replace(link, "")
    wanted = set(filter(is_content_word, terms(asked)))
    held = [wanted.intersection(terms(text)) for text in passages]
    spread = Counter(term for own in held for term in own)
    order = sorted(range(len(passages)), key=lambda n: -sum(1 / spread[term] for term in held[n]))
    return "\n".join(passages[n] for n in sorted(order[:most]))


@dataclass(frozen=True)
class WebTools:
    """The tools with which an agent searches the web and reads pages."""

    settings: WebSettings
    web: Web
    parsers: Parsers

    async def search(self, context: ToolContext, query: str) -> Result:
        """Search the web, and return the results as pages that a reply can cite."""
        hits = await search(self.settings, query)
        value = [{"url": hit.address, "text": hit.text} for hit in hits]
        text = "It found these pages." if hits else "It found nothing."
        return Result(text, f"searched the web for “{brief(query)}”.", hits, value=value)

    async def read(self, context: ToolContext, url: str) -> Result:
        """Download a page, and return the passages that best match the person's message."""
        address = str(web_address(known_address(context, url) or (url if "://" in url else f"https://{url}")))
        if not (passages := await self._passages(await self.web.get(address, _PAGE_BYTES))):
            raise CoterieError("That page has no text. It may need scripts, which are not run.")
        text = _best(passages, context.text, _PASSAGES_KEPT[context.is_small])
        told = (
            "This is the page." if len(passages) <= _PASSAGES_KEPT[context.is_small] else "These are parts of the page."
        )
        return Result(told, f"read <{brief(address, 300)}>", [(address, text)], value="\n".join(passages))

    async def _passages(self, got: Download) -> list[str]:
        passages: list[str] = []
        with tempfile.TemporaryDirectory() as folder:
            await asyncio.to_thread((path := Path(folder, "page")).write_bytes, got.data)
            async with self.parsers.one() as child:
                kind = await child.call("open", path=str(path), name=got.name, charset=got.charset[:40], skip=0)
                batch: dict[str, Any] = {"over": kind == "sound", "passages": []}
                while not batch["over"] and len(passages) < _PASSAGES_READ:
                    batch = await child.call("more")
                    passages += [one["text"] for one in batch["passages"]]
        await self.parsers.rest()
        return passages

    def tools(self) -> list[Tool]:
        """Return the `web_search` and `read_page` tools."""
        return [
            Tool(
                "web_search",
                "Search the web, for news, recent events, prices and facts that few people know.",
                parameters({"query": "A few keywords. Nothing personal."}),
                self.search,
                cue=tool_cues.WEB_SEARCH,
                likes=("search the web for this", "what is the latest news about it?"),
                examples=[("who runs the Tromso observatory now?", {"query": "Tromso observatory director"})],
            ),
            Tool(
                "read_page",
                "Read a web page whose address has been given.",
                parameters({"url": "Its address, exactly as it was given."}),
                self.read,
                cue=tool_cues.READ_PAGE,
                likes=("open that link and tell me what the website says",),
                examples=[("what does https://example.org/bees say?", {"url": "https://example.org/bees"})],
                is_risky=_is_new,
            ),
        ]


def tools(parts: ToolParts) -> list[Tool]:
    """Return the tools that search the web and read a page."""
    return WebTools(parts.settings.web, parts.web, parts.parsers).tools()
