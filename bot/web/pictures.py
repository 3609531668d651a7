"""The chart of use and the graph of an entity, as SVG. The style sheet gives them their colours."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from markupsafe import Markup

from engine.services.people import Profile

WIDTH, HEIGHT = 720, 440
_CHART_HEIGHT = 220
_MOST_LINKS = 14
_DAYS_A_LABEL = 7


def columns(days: Sequence[str], values: Mapping[str, float]) -> Markup:
    """Return the inside of an SVG that has a column for each day."""
    import leather

    chart = leather.Chart()
    chart.add_columns([(day, values.get(day, 0)) for day in days])
    chart.add_x_axis(ticks=days[::-_DAYS_A_LABEL][::-1], tick_formatter=lambda day, *_: day[5:])
    chart.add_y_axis(tick_formatter=lambda value, *_: f"{float(value):,.10g}")
    return Markup(ElementTree.tostring(chart.to_svg_group(WIDTH, _CHART_HEIGHT), encoding="unicode"))


class Node(NamedTuple):
    """An entity, and its place in the picture."""

    id: int
    name: str
    x: float
    y: float


def graph(profile: Profile) -> tuple[list[Node], list[tuple[Node, Node, str]]]:
    """Lay out the newest relations that still hold. Return the nodes, and each edge with its label."""
    import networkx

    network, names = networkx.Graph(), {profile.entity_id: profile.name}
    for quote, parts in profile.claims:
        is_link = parts.object_id and parts.object_id != parts.subject_id and not quote.successor
        if is_link and network.size() < _MOST_LINKS and not network.has_edge(parts.subject_id, parts.object_id):
            network.add_edge(parts.subject_id, parts.object_id, label=parts.predicate)
            names = {parts.subject_id: parts.subject, parts.object_id or 0: parts.object or ""} | names
    if not network:
        return [], []
    shells = [[id for id in network if (id == profile.entity_id) == is_centre] for is_centre in (True, False)]
    places = networkx.shell_layout(network, [*filter(None, shells)], rotate=0.3)
    reach = max(abs(complex(*place)) for place in places.values())
    nodes = {
        id: Node(
            id, names[id], round(WIDTH / 2 + x / reach * WIDTH * 0.38), round(HEIGHT / 2 + y / reach * HEIGHT * 0.4)
        )
        for id, (x, y) in places.items()
    }
    return [*nodes.values()], [(nodes[one], nodes[other], label) for one, other, label in network.edges(data="label")]
