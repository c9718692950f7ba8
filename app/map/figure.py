"""The map as a Plotly figure: colour for the class or the mapper, and shape for the role."""

from collections import defaultdict

import numpy as np
import plotly.graph_objects as go

from common import charts
from common.text import chart_text
from fewshot.data.names import NONE_OF_THESE, UNSORTED
from fewshot.explain.points import EXAMPLE, MISTAKE, QUERY, Point

_SHAPES = {QUERY: ("circle", 1.0), MISTAKE: ("x", 1.3), EXAMPLE: ("diamond", 1.5)}  # in drawing order
_GREY = "#888"
_NO_CLASS = (NONE_OF_THESE, UNSORTED)
_WEBGL_FROM = 1_500  # points
_LEGEND_UP_TO = 64  # colours
_NAMES_UP_TO = 12  # classes, written on the map
_LETTERS = 24  # of a name
_LINE, _LETTER_WIDTH, _LEAST_SIDE = 18, 8, 400  # in pixels: of the names, and of the plot on a laptop


def draw(points: list[Point], places: np.ndarray, vector_names: list[str], by_mapper: bool) -> go.Figure:
    """Each point's `customdata` is its index."""
    groups = [vector_names[point.vector or 0] if by_mapper else point.label for point in points]
    order = vector_names if by_mapper else sorted(set(groups), key=lambda name: (name in _NO_CLASS, name))
    named = [name for name in order if name not in _NO_CLASS]
    colours = {name: charts.colour(index) for index, name in enumerate(named)} | dict.fromkeys(_NO_CLASS, _GREY)
    flat, listed = places.shape[1] == 2, len(order) <= _LEGEND_UP_TO
    trace = go.Scatter3d if not flat else go.Scattergl if len(points) > _WEBGL_FROM else go.Scatter
    size = (12 if len(points) <= 100 else 8 if len(points) <= 1_000 else 5) * (1 if flat else 0.6)
    members = defaultdict(list)
    for index, (point, group) in enumerate(zip(points, groups, strict=True)):
        members[point.role, group if listed else ""].append(index)

    def add(indices: list[int], role: str, colour: object, **options: object) -> None:
        symbol, scale = _SHAPES[role]
        scale *= 0.5 if symbol == "x" and not flat else 1  # Plotly draws a 3-D cross twice as large
        edge = {"width": 1 if role == EXAMPLE else 0, "color": "#222"}
        axes = dict(zip("xyz", places[indices].T.tolist() if indices else [[None]] * places.shape[1], strict=False))
        marker = {"symbol": symbol, "size": size * scale if indices else 9, "color": colour, "line": edge}
        traces.append(trace(**axes, mode="markers", marker=marker, **options))

    traces: list[object] = []
    for role in _SHAPES:
        for (own_role, group), indices in members.items():
            if own_role == role:
                colour = colours[group] if listed else [colours[groups[index]] for index in indices]
                hover = [_hover(points[index], vector_names) for index in indices]
                shared = {"legendgroup": f"group {group}", "showlegend": False, "hoverinfo": "text"}
                add(indices, role, colour, customdata=indices, hovertext=hover, **shared)
    for role in (EXAMPLE, QUERY, MISTAKE):
        add([], role, _GREY, name=role, legend="legend2")
    for group in order * listed:
        add([], QUERY, colours[group], name=chart_text(group[:_LETTERS]), legendgroup=f"group {group}")

    figure, few = go.Figure(traces), len(order) <= _NAMES_UP_TO
    if flat and few and not by_mapper:
        anchors = {group: _top_of(places[np.array(groups) == group]) for group in named}
        for (group, (x, y)), rise in zip(anchors.items(), rises(anchors, places), strict=True):
            line = {"showarrow": rise > _LINE, "arrowcolor": colours[group], "arrowwidth": 1, "standoff": 6}
            where = {"ax": 0, "ay": -rise} if rise > _LINE else {"yshift": rise}
            figure.add_annotation(x=x, y=y, text=chart_text(group[:_LETTERS]), **line, **where)
    bare = {"showticklabels": False, "title": "", "zeroline": False}
    return figure.update_layout(
        height=560 if few else 760,
        margin=charts.MARGIN | {"t": 40},
        xaxis=bare | {"showgrid": False},
        yaxis=bare | {"showgrid": False, "scaleanchor": "x"},
        scene={f"{axis}axis": bare for axis in "xyz"},
        legend={"tracegroupgap": 0, "orientation": "h", "y": 0, "yanchor": "top", "font_size": 12 if few else 11},
        modebar={"orientation": "v"},
        legend2={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemclick": False, "itemdoubleclick": False},
    )


def _top_of(places: np.ndarray) -> tuple[float, float]:
    """Above the middle of a class's points, without its strays."""
    core = places[np.argsort(np.linalg.norm(places - np.median(places, 0), axis=1))[: len(places) // 2 + 1]]
    return float(core[:, 0].mean()), float(core[:, 1].max())


def rises(anchors: dict[str, tuple[float, float]], places: np.ndarray) -> list[int]:
    """How many pixels above its anchor each name is written, so that none covers another."""
    scale = _LEAST_SIDE / max(float(np.ptp(places, axis=0).max()), 1e-9)
    written: list[tuple[float, float, float]] = []  # each name's x, y and width
    found = {}
    for name, (x, y) in sorted(anchors.items(), key=lambda anchor: anchor[1][1]):
        x, y, width, rise = x * scale, y * scale, len(name[:_LETTERS]) * _LETTER_WIDTH, _LINE
        beside = [other_y for other_x, other_y, other_width in written if abs(x - other_x) < (width + other_width) / 2]
        while any(abs(y + rise - other_y) < _LINE for other_y in beside):
            rise += _LINE // 3
        written.append((x, y + rise, width))
        found[name] = rise
    return [found[name] for name in anchors]


def _hover(point: Point, vector_names: list[str]) -> str:
    lines = [point.item.photo.name[-60:], f"{point.role}: {point.label}"]
    lines += [f"Taken for {point.given}"] * (point.role == MISTAKE)
    lines += [] if point.vector is None else [vector_names[point.vector]]
    return "<br>".join(map(chart_text, lines))
