"""Templates, and the filters with which they show people's and models' text."""

from datetime import datetime
from typing import Any

import jinja2
from aiohttp import web
from markdown_it import MarkdownIt
from markupsafe import Markup

from config.errors import counted
from engine.chat.markers import BREAK
from engine.memory.kinds import KINDS
from engine.memory.memories import Memory

LAYER_NAMES = {
    "episodic": "Messages", "fact": "Facts and notes", "graph": "Relations", "summary": "Summaries",
    "working": "Running summaries", "theme": "Themes and lessons", "self": "Inner life", "skill": "Skills",
    "document": "Documents",
}  # fmt: skip

# No HTML, and no picture, which would load from anywhere. A heading would pass for one of the page's own.
_markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["strikethrough", "table"])
_markdown.disable(["image", "heading", "lheading"])


def _link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    address = tokens[index].attrs["href"]
    # Any other address would be one of the dashboard's own, or open a program.
    tokens[index].attrs = {"href": address, "rel": "noreferrer"} if address.startswith(("http://", "https://")) else {}
    return str(renderer.renderToken(tokens, index, options, env))


_markdown.add_render_rule("link_open", _link)
for _cell in ("th", "td"):  # their alignment would be an inline style
    _markdown.add_render_rule(f"{_cell}_open", lambda renderer, tokens, index, *_: f"<{tokens[index].tag}>")


def markdown(text: str) -> Markup:
    """Return a message's Markdown as HTML that runs and loads nothing."""
    return Markup(_markdown.render(text.replace(BREAK, "")))


@jinja2.pass_context
def _when(context: Any, time: float, with_hour: bool = True) -> str:
    moment = datetime.fromtimestamp(time, context["visit"].zone)
    return f"{moment.day} {moment:%b %Y}" + f", {moment:%H:%M}" * with_hour


def _kind(memory: Memory) -> str:
    if spec := KINDS.get(memory.kind or ""):
        return spec.noun or spec.name
    return "older version" if memory.kind else "message" if memory.message_id else "note"


def _marked(text: str, quote: str) -> Markup:
    before, found, after = text.partition(quote) if quote else (text, "", "")
    return Markup("{}<mark>{}</mark>{}").format(before, found, after) if found else Markup.escape(text)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("bot.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"markdown": markdown, "when": _when, "kind": _kind, "marked": _marked, "counted": counted}
_templates.filters["number"] = "{:,}".format


def render(template: str, /, status: int = 200, **values: Any) -> web.Response:
    """Return a template as a page."""
    text = _templates.get_template(f"{template}.html").render(values)
    return web.Response(text=text, status=status, content_type="text/html")
