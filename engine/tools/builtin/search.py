"""Web search: on the operator's SearXNG, or through ddgs, which needs no key or server."""

import html
from contextlib import aclosing
from typing import Any, NamedTuple

from config.errors import CoterieError
from config.schema import WebSettings
from engine.tools.http import BadStatus, get_json, unreadable
from engine.tools.tool import brief
from engine.work.child import Caps, Child
from engine.work.download import links_in
from engine.work.worker import Call

_FOUND = 4
_QUERY_CHARACTERS = 300


class Hit(NamedTuple):
    """One search result: its address, and its title with an excerpt."""

    address: str
    text: str


class Worker:
    """Runs ddgs in a child process, since it has threads and native code that cannot be cancelled."""

    def search(self, call: Call, query: str) -> list[dict[str, Any]]:
        """Return the search engines' results in the form that SearXNG uses."""
        from ddgs import DDGS
        from ddgs.exceptions import DDGSException

        try:
            found = DDGS(timeout=10).text(query, max_results=_FOUND * 2)
        except DDGSException as error:
            # ddgs takes any status but 200 for an empty page, so it says the same of a refusal as of no results.
            if "No results" in str(error):
                raise CoterieError(
                    "The search engines gave no results, but they may have refused the request. "
                    "If this keeps happening, the operator can set web.searxng."
                ) from None
            raise CoterieError("No search engine answered. The operator can set web.searxng.") from None
        return [{"url": one.get("href"), "title": one.get("title"), "content": one.get("body")} for one in found]


async def _searxng(url: str, query: str) -> Any:
    # A word that begins with ! or : would choose an engine or a language.
    words = " ".join(word.lstrip("!:?<") for word in query.split())
    try:
        answer = await get_json("SearXNG", f"{url.removesuffix('/search')}/search", q=words, format="json")
    except BadStatus as error:
        if error.status == 403:
            raise CoterieError("SearXNG refuses JSON. Add json to search.formats in its settings.yml.") from None
        raise
    if not isinstance(results := answer.get("results"), list):
        raise unreadable("SearXNG")
    if not results and (silent := answer.get("unresponsive_engines")):
        # Each is a name and a reason, such as "CAPTCHA" or "too many requests".
        named = ", ".join(": ".join(map(str, one)) if isinstance(one, list) else str(one) for one in silent)
        raise CoterieError(f"SearXNG has no results, but engines did not answer or refused ({brief(named, 200)}).")
    return results


async def search(settings: WebSettings, query: str) -> list[Hit]:
    """Search the web and return the first few results. Raise `CoterieError` if the search fails."""
    if not query.strip() or len(query) > _QUERY_CHARACTERS:
        raise CoterieError(f"A search has 1 to {_QUERY_CHARACTERS} characters.")
    if settings.searxng:
        found = await _searxng(settings.searxng, query)
    else:
        async with aclosing(Child("The search", "engine.tools.builtin.search:Worker", caps=Caps(30, 0.2))) as child:
            found = await child.call("search", query=query)
    hits = {
        address: html.unescape(
            f"{brief(str(one.get('title') or ''), 120)}: {brief(str(one.get('content') or ''), 400)}"
        )
        for one in (found if isinstance(found, list) else ())
        if isinstance(one, dict)
        for address in links_in(str(one.get("url")).replace(" ", "%20"))[:1]
        if len(address) <= 500
    }
    return [Hit(*hit) for hit in hits.items()][:_FOUND]
