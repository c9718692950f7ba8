"""The simplex method's charts. Imported only once the model has loaded."""

from collections.abc import Callable
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from common import charts, pictures
from common.text import chart_text
from fewshot.explain.simplex_views import Plane
from fewshot.photos.sources import Box, Photo, crop
from fewshot.simplex.drawing import COLOURS
from fewshot.simplex.objects import FoundObject, Scene, error_ratios, vertex_count
from fewshot.simplex.settings import SimplexSettings

_GREY = "#868e96"
_CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.87]])
_SCATTER = 0.04  # of an edge
_SHAPES = {
    1: "With one object the simplex is a point, and they are spread around it only to be seen.",
    2: "With two objects the simplex is a line, and a crop lies nearer to the one that it holds more of.",
    3: "It lies nearer to a corner the more of that object it holds.",
}


def _draw(figure: go.Figure, key: str, alt: str, **options: Any) -> Any:
    return charts.show(figure.update_layout(showlegend=False, dragmode=False), key, alt, 300, **options)


def _crop_points(scene: Scene, places: np.ndarray) -> go.Scatter:
    colours = [COLOURS[index] for index in scene.weights.argmax(1)]
    texts = [" · ".join(f"object {k}: {w:.0%}" for k, w in enumerate(row, 1)) for row in scene.weights.tolist()]
    marker = {"color": colours, "size": 8, "opacity": 0.65}
    return go.Scatter(x=places[:, 0], y=places[:, 1], mode="markers", marker=marker, hovertext=texts, hoverinfo="text")


def _vertex_points(places: np.ndarray) -> go.Scatter:
    return go.Scatter(
        x=places[:, 0],
        y=places[:, 1],
        mode="markers+text",
        text=[str(number + 1) for number in range(len(places))],
        textfont={"color": "white"},
        marker={"color": COLOURS[: len(places)], "size": 22, "symbol": "square"},
        hoverinfo="skip",
    )


def _outline(places: np.ndarray) -> go.Scatter:
    x, y = np.concatenate([places, places[:1]]).T
    return go.Scatter(x=x, y=y, mode="lines", line={"color": _GREY, "width": 1}, hoverinfo="skip")


def simplex(photo: Photo, scene: Scene, key: str) -> None:
    """The crops between the vertices. On a line or a point, they are scattered a little so that each can be seen."""
    k, boxes = len(scene.objects), scene.boxes.numpy()
    places = scene.weights.numpy() @ _CORNERS[:k]
    scatter = np.random.default_rng(0).normal(0, _SCATTER, places.shape)
    places += scatter * [k < 2, k < 3]
    figure = go.Figure([_crop_points(scene, places), _outline(_CORNERS[:k]), _vertex_points(_CORNERS[:k])])
    figure.update_xaxes(visible=False, range=[-0.5, 0.5] if k == 1 else [-0.1, 1.1])
    figure.update_yaxes(visible=False, range=[-0.4, 0.4] if k < 3 else [-0.1, 0.97])
    event = _draw(figure, key, "The crops inside the simplex", on_select="rerun", selection_mode="points")
    if chosen := [point["point_index"] for point in event.selection.points if point["curve_number"] == 0]:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="chosen_crop"):
            pictures.show(crop(photo, boxes[chosen[0]]), 110)
            shares = enumerate(scene.weights[chosen[0]].tolist(), 1)
            st.caption("This crop is  \n" + "  \n".join(f"{share:.0%} object {number}" for number, share in shares))
    else:
        st.caption(f"Each dot is a random crop. {_SHAPES[k]} Click one to see it.")


def errors(scene: Scene, settings: SimplexSettings) -> None:
    """`settings` are those that the scene was found with."""
    by_rule, ratios = vertex_count(scene.errors, settings), error_ratios(scene.errors, settings.floor)
    marker = {"size": [16 if k == by_rule else 8 for k in (1, 2, 3)], "color": COLOURS[1]}
    figure = go.Figure(go.Scatter(x=[1, 2, 3], y=scene.errors, marker=marker, line={"color": _GREY}, hoverinfo="y"))
    for index, ratio in enumerate(ratios):
        height = sum(scene.errors[index : index + 2]) / 2
        figure.add_annotation(x=index + 1.5, y=height, text=f"÷ {ratio:.2f}", showarrow=False, yshift=18, xshift=12)
    figure.update_xaxes(title="Vertices (K)", tickvals=[1, 2, 3])
    figure.update_yaxes(title="Error", rangemode="tozero")
    _draw(figure, "errors", "The fit's error for one, two and three vertices")
    floor = f" (after adding {settings.floor:g} to both errors)" if settings.floor else ""
    words = (
        f"How badly K vertices explain the crops. One more is added while it divides the error by "
        f"{settings.threshold:.2f} or more{floor}, which gives K = {by_rule}."
    )
    if (found := len(scene.objects)) != by_rule:
        merged = "Vertices on the same thing count as one, as do a panorama's and a plain colour's"
        words += f" You set {found}." if settings.k else f" {merged}, which leaves {found}."
    st.caption(words)


def plane(scene: Scene, view: Plane) -> None:
    centres = view.centres.numpy()
    names = go.Scatter(
        x=centres[:, 0],
        y=centres[:, 1],
        mode="markers+text",
        text=[chart_text(label[:24]) for label in view.labels],
        textposition=["top center" if y >= np.median(centres[:, 1]) else "bottom center" for y in centres[:, 1]],
        marker={"color": _GREY, "size": 14, "symbol": "star"},
        hoverinfo="skip",
        cliponaxis=False,
    )
    points = _crop_points(scene, view.crops.numpy()), _vertex_points(view.vertices.numpy())
    figure = go.Figure([_outline(centres), *points, names])
    left, right = min(centres[:, 0].min(), view.crops[:, 0].min()), max(centres[:, 0].max(), view.crops[:, 0].max())
    room = 0.25 * float(right - left)  # for the names
    figure.update_xaxes(visible=False, range=[float(left) - room, float(right) + room])
    figure.update_yaxes(visible=False, scaleanchor="x")
    _draw(figure, "plane", "The crops among three class centres")
    st.caption(
        "The same crops and each object's box, on the plane through the centres (stars) of the photo's best class and "
        "the two others that its crops come closest to."
    )


def vertex(photo: Photo, number: int, found: FoundObject, use: Callable[[Box], None] | None = None) -> None:
    with st.container(
        border=True, horizontal=True, vertical_alignment="center", width="content", wrap=False, key=f"object_{number}"
    ):
        for box, caption in ((found.box, "Its box"), (found.crop, "Nearest crop")):
            pictures.captioned(crop(photo, box), caption, 80)
        with st.container(gap="xsmall", width=112):
            st.markdown(
                f":{('orange', 'blue', 'green')[number]}-badge[Object {number + 1}]  \n{found.share:.0%} of the crops"
            )
            if use:
                st.button(
                    "Use this",
                    key=f"vertex_{photo.key}_{found.box}_{number}",
                    size="small",
                    on_click=use,
                    args=(found.box,),
                )
