"""Pictures, from an OpenAI-compatible server."""

import base64
from functools import partial

from yarl import URL

from config.errors import CoterieError
from config.tools import PictureSettings
from engine.chat.gateway import File
from engine.language.en import tool_cues
from engine.models.usage import Meter
from engine.tools.builtin.media import order
from engine.tools.catalog import ToolParts
from engine.tools.http import json_object, send
from engine.tools.tool import FILE_BYTES, Result, Tool, ToolContext, Uncertain, brief, parameters
from engine.work.download import Web

_WHO = "The server for pictures"
_SUFFIXES = {b"\x89PNG": "png", b"\xff\xd8": "jpg", b"RIFF": "webp"}


async def _draw(meter: Meter, web: Web, settings: PictureSettings, context: ToolContext, prompt: str) -> Result:
    # No response_format: OpenAI's newer models refuse one. So both kinds of answer are taken.
    body = {"prompt": prompt[:4000], "n": 1, "size": settings.size} | (
        {"model": settings.model} if settings.model else {}
    )
    answer = json_object(_WHO, await order(meter, settings, "/images/generations", body))
    try:
        if (first := answer["data"][0]).get("b64_json"):
            data = base64.b64decode(first["b64_json"])
        elif (url := URL(settings.base_url).join(URL(first["url"]))).origin() == URL(settings.base_url).origin():
            data = await send(_WHO, "GET", url, most_bytes=FILE_BYTES)
        else:
            data = (await web.get(str(url), FILE_BYTES)).data
        [suffix] = [suffix for start, suffix in _SUFFIXES.items() if data.startswith(start)]
    except (LookupError, TypeError, ValueError, AttributeError, CoterieError):
        raise Uncertain(f"{_WHO} gave no picture.") from None
    told = "The picture has been posted. You cannot see it."
    return Result(told, f"drew “{brief(prompt)}”.", files=[File(f"picture.{suffix}", data)])


def _picture_tool(meter: Meter, web: Web, settings: PictureSettings) -> Tool:
    return Tool(
        "draw_picture",
        "Draw a picture and post it. Not for charts.",
        parameters({"prompt": "What it shows."}),
        partial(_draw, meter, web, settings),
        cue=tool_cues.DRAW_PICTURE,
        likes=("draw me a picture of it", "generate an image"),
        examples=[("sketch a beehive in the snow", {"prompt": "a sketch of a beehive in the snow"})],
        patience=5,
    )


def tools(parts: ToolParts) -> list[Tool]:
    """Return the tool that draws, if a picture server is configured."""
    return [_picture_tool(parts.meter, parts.web, parts.settings.pictures)] if parts.settings.pictures else []
