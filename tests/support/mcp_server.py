"""A real MCP server: over stdio, or with a port as its argument over HTTP."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("shop")


@server.tool()
def stock(item: str, shelf: int = 1) -> int:
    """Count the stock of an item in the warehouse."""
    return len(item) * shelf


@server.tool()
def settings() -> str:
    """Show the warehouse settings."""
    return f"key {os.environ.get('SHOP_KEY')}, other {os.environ.get('OTHER_SECRET')}"


@server.tool()
def collapse() -> str:
    """Collapse the warehouse."""
    os._exit(1)


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
