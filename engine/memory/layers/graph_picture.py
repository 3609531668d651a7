"""Drawing one entity with its neighbours in a ring around it, and theirs in a second."""

import math
import textwrap
from collections.abc import Collection, Sequence
from contextlib import suppress
from io import BytesIO

from PIL import Image, ImageDraw, ImageFont

from engine.memory.layers.graph import Edge

_WIDTH, _HEIGHT = 2400, 1700
_RINGS = 0.55, 0.86
_MARGIN = 18
_INK, _FADED, _PAPER = "#1f2937", "#9ca3af", "#ffffff"
_FILLS = "#fcd34d", "#bfdbfe", "#e5e7eb"
# Pillow's own font has Latin letters only.
_FONTS = "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "msyh.ttc", "wqy-microhei.ttc", "DejaVuSans.ttf", "arial.ttf"

_Point = tuple[float, float]
_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def _font(size: int) -> _Font:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _layout(links: Sequence[tuple[str, str]]) -> dict[str, tuple[int, _Point]]:
    """Return each entity's ring and coordinates. The centre's key is "".

    A neighbour gets a larger share of the circle if it has more neighbours of its own.
    """
    inner = list(dict.fromkeys(end for link in links if "" in link for end in link if end))
    outer: dict[str, list[str]] = {key: [] for key in inner}
    for one, other in (pair for link in links for pair in (link, link[::-1])):
        if one in outer and other and other not in outer and not any(other in taken for taken in outer.values()):
            outer[one].append(other)
    slots, used = sum(max(len(keys), 1) for keys in outer.values()), 0
    rings = _RINGS if any(outer.values()) else _RINGS[::-1]

    def at(ring: int, slot: float) -> tuple[int, _Point]:
        angle, reach = 2 * math.pi * slot / slots + 0.5, rings[ring - 1] / 2
        return ring, (_WIDTH * (0.5 + reach * math.cos(angle)), _HEIGHT * (0.5 + reach * math.sin(angle)))

    places = {"": (0, (_WIDTH / 2, _HEIGHT / 2))}
    for key, keys in outer.items():
        places[key] = at(1, used + max(len(keys) - 1, 0) / 2)
        places |= {other: at(2, used + number + slots / 24) for number, other in enumerate(keys)}
        used += max(len(keys), 1)
    return places


def _between(start: _Point, end: _Point, share: float) -> _Point:
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share


def _label(pen: ImageDraw.ImageDraw, place: _Point, text: str, font: _Font, fill: str, ink: str) -> None:
    left, top, right, bottom = pen.multiline_textbbox(place, text, font, "mm", align="center")
    margin = _MARGIN // 3 if fill == _PAPER else _MARGIN
    pen.rounded_rectangle((left - margin, top - margin, right + margin, bottom + margin), margin, fill)
    pen.multiline_text(place, text, ink, font, "mm", align="center")


def _arrow(pen: ImageDraw.ImageDraw, start: _Point, end: _Point, ink: str) -> None:
    pen.line([start, end], ink, 3)
    (x, y), angle = _between(start, end, 0.76), math.atan2(end[1] - start[1], end[0] - start[0])
    pen.polygon([(x, y), *((x - 28 * math.cos(angle + s), y - 28 * math.sin(angle + s)) for s in (-0.4, 0.4))], ink)


def draw(title: str, centre: Collection[str], edges: Sequence[Edge]) -> bytes:
    """Return a PNG of the edges around the entities in `centre`. Relations that no longer hold are grey."""
    names, links = {"": title}, dict[tuple[str, str], list[Edge]]()
    for edge in edges:
        one, other = ("" if key in centre else str(id) for key, id in zip(edge.keys, edge.ids, strict=True))
        names = dict(zip((one, other), edge.names, strict=True)) | names
        links.setdefault((other, one) if (other, one) in links else (one, other), []).append(edge)
    places = _layout(list(links))
    drawn = [
        (places[a][1], places[b][1], own) for (a, b), own in links.items() if a != b and a in places and b in places
    ]
    image = Image.new("RGB", (_WIDTH, _HEIGHT), _PAPER)
    pen, small, large = ImageDraw.Draw(image), _font(28), _font(38)
    for start, end, own in drawn:
        _arrow(pen, start, end, _FADED if all(edge.until for edge in own) else _INK)
    for start, end, own in drawn:
        text = "\n".join(
            dict.fromkeys(f"{edge.claim.parts.predicate}{' (ended)' * bool(edge.until)}"[:40] for edge in own)
        )
        _label(pen, _between(start, end, 0.5), text, small, _PAPER, _FADED if all(edge.until for edge in own) else _INK)
    for key, (ring, place) in places.items():
        _label(pen, place, textwrap.fill(names[key], 14, max_lines=3), large, _FILLS[ring], _INK)
    out = BytesIO()
    image.reduce(2).save(out, "PNG")  # drawn large, which smooths the lines
    return out.getvalue()
