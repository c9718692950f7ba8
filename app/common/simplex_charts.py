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
from fewshot.simplex.objects import FoundObject, Scene, error_ratios
from fewshot.simplex.settings import SimplexSettings

_GREY = "#868e96"
_CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.87]])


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
    """The crops between the vertices. With fewer than three, height shows a crop's size."""
    k, boxes = len(scene.objects), scene.boxes.numpy()
    places = scene.weights.numpy() @ _CORNERS[:k]
    if k < 3:
        places[:, 1] = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    if k == 1:
        places[:, 0] = (boxes[:, 0] + boxes[:, 2]) / 2 - 0.5
    figure = go.Figure([_crop_points(scene, places), _outline(_CORNERS[:k]), _vertex_points(_CORNERS[:k])])
    figure.update_xaxes(visible=False)
    figure.update_yaxes(visible=k < 3, title="Share of the photo in the crop", tickformat=".0%", zeroline=False)
    event = _draw(figure, key, "The crops inside the simplex", on_select="rerun", selection_mode="points")
    if chosen := [point["point_index"] for point in event.selection.points if point["curve_number"] == 0]:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="chosen_crop"):
            pictures.show(crop(photo, boxes[chosen[0]]), 110)
            shares = enumerate(scene.weights[chosen[0]].tolist(), 1)
            st.caption("This crop is  \n" + "  \n".join(f"{share:.0%} object {number}" for number, share in shares))
    else:
        across = "how much of each object it holds" if k > 1 else "where it lies in the photo, as there is one object"
        st.caption(f"Each dot is a random crop, placed by {across}. Click one to see it.")


def errors(scene: Scene, settings: SimplexSettings) -> None:
    k, ratios = len(scene.objects), error_ratios(scene.errors, settings.floor)
    marker = {"size": [16 if size == k else 8 for size in (1, 2, 3)], "color": COLOURS[1]}
    figure = go.Figure(go.Scatter(x=[1, 2, 3], y=scene.errors, marker=marker, line={"color": _GREY}, hoverinfo="y"))
    for index, ratio in enumerate(ratios):
        height = sum(scene.errors[index : index + 2]) / 2
        figure.add_annotation(x=index + 1.5, y=height, text=f"÷ {ratio:.2f}", showarrow=False, yshift=18, xshift=12)
    figure.update_xaxes(title="Objects (K)", tickvals=[1, 2, 3])
    figure.update_yaxes(title="Error", rangemode="tozero")
    _draw(figure, "errors", "The fit's error for one, two and three objects")
    floor = f" (after adding {settings.floor:g} to both errors)" if settings.floor else ""
    parts = " Vertices that lie on the same thing count as one." if settings.overlap < 1 else ""
    st.caption(
        f"How badly K vertices explain the crops. One more is added while it divides the error by "
        f"{settings.threshold:.2f} or more{floor}.{parts}"
    )


def plane(scene: Scene, view: Plane) -> None:
    centres = view.centres.numpy()
    names = go.Scatter(
        x=centres[:, 0],
        y=centres[:, 1],
        mode="markers+text",
        text=[chart_text(label[:24]) for label in view.labels],
        textposition="top center",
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
    st.caption("The same crops, on the plane through the centres of the three nearest classes (stars).")


def vertex(photo: Photo, number: int, found: FoundObject, use: Callable[[Box], None] | None = None) -> None:
    with st.container(
        border=True, horizontal=True, vertical_alignment="center", width="content", wrap=False, key=f"object_{number}"
    ):
        for box, caption in ((found.box, "Its box"), (found.crop, "Nearest crop")):
            with st.container(width=80, gap=None):
                pictures.show(crop(photo, box), 80)
                st.caption(caption)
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
