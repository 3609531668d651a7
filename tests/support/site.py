"""A web site on loopback."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import RawTestServer


@asynccontextmanager
async def run_site(host="127.0.0.1"):
    """Its `pages` are, by path: HTML, JSON, a response, or a coroutine function of the request that gives one."""
    site = SimpleNamespace(pages={}, asked=[])

    async def answer(request):
        site.asked.append(request.path_qs)
        page = site.pages.get(request.path, web.Response(status=404))
        page = await page(request) if callable(page) else page
        if isinstance(page, str):
            return web.Response(text=page, content_type="text/html")
        return page if isinstance(page, web.StreamResponse) else web.json_response(page)

    async with RawTestServer(answer, host=host) as server:
        site.port, site.url = server.port, f"http://{host}:{server.port}"
        yield site
