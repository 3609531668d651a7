"""What the model and the chat get of an MCP server's errors and results. The server here speaks plain JSON-RPC."""

import base64

import pytest
from aiohttp import web

from tests.support.site import run_site

TOOL = {"name": "report", "description": "Report on the warehouse", "inputSchema": {"type": "object"}}


@pytest.fixture
async def server(world, caller):
    """Its `answer` is the rest of a JSON-RPC response to a call, or an HTTP response. `sessions` counts connections."""

    async def respond(request):
        if request.method != "POST":
            return web.Response(status=405)
        if "id" not in (asked := await request.json()):
            return web.Response(status=202)
        site.sessions += asked["method"] == "initialize"
        hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        answer = {
            "initialize": {"result": hello | {"serverInfo": {"name": "shop", "version": "1"}}},
            "tools/list": {"result": {"tools": [TOOL | {"outputSchema": {"type": "object"}} if site.typed else TOOL]}},
            "tools/call": site.answer,
        }.get(asked["method"], {"error": {"code": -32601, "message": "Method not found"}})
        if isinstance(answer, web.Response):
            return answer
        return web.json_response({"jsonrpc": "2.0", "id": asked["id"], **answer}, headers={"Mcp-Session-Id": "one"})

    async def call(answer):
        site.answer = answer
        await caller.ask("report on the warehouse", "shop_report")
        return " ".join(caller.shown.split())

    async with run_site() as site:
        site.pages["/mcp"], site.sessions, site.answer, site.typed, site.call = respond, 0, {}, False, call
        await caller.start("shop", more=f'[mcp.shop]\nurl = "{site.url}/mcp"\nkey = "quokka"')
        yield site
        await world.stop()


def content(*parts, **more):
    return {"result": {"content": list(parts), **more}}


def text(words):
    return {"type": "text", "text": words}


def blob(uri, mime_type, data):
    return {
        "type": "resource",
        "resource": {"uri": uri, "mimeType": mime_type, "blob": base64.b64encode(data).decode()},
    }


def posted(world):
    return [(post.text, post.file) for _, post in world.platform.posts.values() if post.file]


async def test_the_model_sees_the_reason_for_any_error_and_the_connection_stays(server):
    # A server may use -32000 and -32001, though the library has them for a closed connection and a timeout.
    for code in (-32602, -32601, -32600, -32603, -32700, -32000, -32001, 7):
        error = {"code": code, "message": f"date must be YYYY-MM-DD ({code})", "data": {"key": "quokka"}}
        shown = await server.call({"error": error})
        assert f'It failed: date must be YYYY-MM-DD ({code}) {{"key": "***"}}' in shown
        assert ("is not known" in shown) == (code in (-32603, -32700))
    assert "It failed: no such shelf" in await server.call(content(text("no such shelf"), isError=True))
    assert 'It failed: {"why": "shut"}' in await server.call(content(structuredContent={"why": "shut"}, isError=True))
    assert "The server gave no reason." in await server.call(content(isError=True))
    assert "gave an answer that cannot be read" in await server.call(content({"type": "text"}))
    assert "12 nails" in await server.call(content(text("12 nails")))
    assert server.sessions == 1


@pytest.mark.parametrize(("status", "told"), [(404, "HTTP 404"), (400, "HTTP 400"), (401, "Check its key")])
async def test_a_session_that_the_server_turns_away_is_made_anew(server, status, told):
    assert told in await server.call(web.Response(status=status))
    assert "12 nails" in await server.call(content(text("12 nails")))
    assert server.sessions == 2


async def test_links_text_resources_and_structured_content_reach_the_model(server):
    server.typed = True  # so that results with no structured content break its schema
    link = {"type": "resource_link", "name": "q3.csv", "uri": "file:///srv/q3.csv", "description": "Sales"}
    note = {"type": "resource", "resource": {"uri": "note://7", "text": "Order nails."}}
    shown = await server.call(content(link, note))
    assert "q3.csv is at file:///srv/q3.csv (Sales) note://7 says: Order nails." in shown
    stock = {"nails": 12, "shelf": "top"}
    assert 'Found it. {"nails": 12, "shelf": "top"}' in await server.call(
        content(text("Found it."), structuredContent=stock)
    )
    assert (await server.call(content(text("12 nails, top shelf"), structuredContent=stock))).count("nails") == 1
    assert "returned nothing" in await server.call(content())


async def test_files_are_posted_without_the_key_and_the_model_is_told_of_any_that_is_not(world, server):
    sound = {"type": "audio", "mimeType": "audio/mpeg", "data": base64.b64encode(b"ID3").decode()}
    shown = await server.call(
        content(
            blob("file:///srv/..%2FQ3%20plan.pdf?v=2", "application/pdf", b"%PDF\xff"),
            blob("db://tables/stock", "text/csv", b"nails,12,quokka"),
            {"type": "image", "mimeType": "image/png", "data": "a"},
            sound | {"type": "image", "mimeType": "image/png"},
            sound,
            sound,
        )
    )
    assert posted(world) == [
        ("Q3_plan.pdf", b"%PDF\xff"), ("stock.csv", b"nails,12,***"), ("image.png", b"ID3"), ("audio.mp3", b"ID3"),
    ]  # fmt: skip
    assert "From db://tables/stock: stock.csv has been posted. It says: nails,12,***" in shown
    assert "image.png was not posted: its data is damaged." in shown
    assert "audio.mp3 was not posted: one call posts at most 4 files." in shown
