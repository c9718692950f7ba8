"""A short path through each paper, on one photo. Imported only once the model has loaded."""

import plotly.graph_objects as go
import streamlit as st

from common import charts, pictures, scenes, simplex_charts, work
from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.explain import heatmaps
from fewshot.matching.terms import Match
from fewshot.photos.decoding import to_bytes
from fewshot.photos.sources import Photo, crop
from fewshot.simplex.objects import find_scene
from fewshot.tasks.task import Task

_SETFEAT_METRICS = {
    "match-sum": "Each mapper is compared with the same mapper of the class, and the cosines are added.",
    "min-min": "Only the single closest pair of mappers counts.",
    "sum-min": "Each mapper of the photo finds its closest mapper of the class, and the cosines are added.",
}
_SHOWN_CROPS = 8


def setfeat(encoder: Encoder, task: Task, photo: Photo) -> None:
    st.caption(
        "Afrasiyabi, Larochelle, Lalonde and Gagné, "
        "*Matching Feature Sets for Few-Shot Image Classification*, CVPR 2022"
    )
    st.subheader("1. A photo becomes a set")
    own = (
        "Here each reads one window of a pretrained backbone, which is our extension. "
        "The paper's own are the `setfeat` encoders in the sidebar."
    )
    st.markdown(
        f"One vector per photo forgets whatever the training classes didn't need. SetFeat keeps {encoder.mappers}, "
        "each from "
        "a small attention layer called a *mapper*. Bright is where each one looks. "
        + own
        * (encoder.network.boxes is not None)
    )
    (looks,) = encoder.each(encoder.network.attention, [encoder.normalise(encoder.pixels(photo)[None])])
    with st.grid(10, min_column_width=80, gap="xsmall"):
        for name, heat in zip(encoder.mapper_names, looks, strict=True):
            picture = heatmaps.overlay(pictures.large(photo, 224), heat[0].float().cpu())
            st.image(to_bytes(picture), name, width="stretch", output_format="JPEG")

    st.subheader("2. Two sets are matched")
    left, right = st.columns([2, 3], gap="medium")
    with left:
        st.markdown(
            "A class's *prototype* is the mean of its examples' sets. A *set metric* says which pairs of mappers count."
        )
        metric = st.segmented_control(
            "Set metric", list(_SETFEAT_METRICS), default="sum-min", required=True, **work.kept("set_metric")
        )
        plain_paper = {"metric": metric, "learning": "prototype", "use_names": False, "with_pile": False, "good": ""}
        examples = [(item.photo.key, item.label) for item in task.examples]
        model = work.remember(
            "paper_model", (encoder, metric, examples), lambda: Model.from_task(task, encoder, **plain_paper)
        )
        ranked = model.ranked(photo)
        label = st.selectbox("Class, the best first", ranked, key=f"paper_class_{hash((photo.key, *ranked))}")
        match = model.match(photo, label)
        with st.container(horizontal=True):
            pictures.show(photo, 110)
            pictures.show(task.examples_of(label)[0].photo, 110)
        st.markdown(f"{_SETFEAT_METRICS[metric]} The score, as a mean, is **{match.score:.3f}**.")
    with right:
        charts.show(_lines(match, encoder.mapper_names), "match_lines", "The pairs of mappers that count", 380)


def _lines(match: Match, names: list[str]) -> go.Figure:
    figure, rows, labels = go.Figure(), list(range(len(names))), list(names)
    for row, partner, value, share in zip(
        rows, match.partners.tolist(), match.values.tolist(), match.shares, strict=True
    ):
        if share > 0:
            line = {"color": charts.colour(0), "width": 1 + 5 * max(value, 0)}
            figure.add_scatter(x=[0, 1], y=[row, partner], mode="lines", line=line, hoverinfo="skip")
            labels[row] += f" <b>{value:.2f}</b>"
    for x, side in ((0, "left"), (1, "right")):
        marker = {"size": 12, "color": charts.colour(1)}
        figure.add_scatter(
            x=[x] * len(rows),
            y=rows,
            text=names if x else labels,
            mode="markers+text",
            textposition=f"middle {side}",
            marker=marker,
            hoverinfo="skip",
            cliponaxis=False,
        )
    figure.update_xaxes(
        range=[-0.8, 1.6],
        tickvals=[0, 1],
        ticktext=["The photo", "The class"],
        side="top",
        showgrid=False,
        zeroline=False,
    )
    return figure.update_yaxes(visible=False, autorange="reversed").update_layout(showlegend=False, dragmode=False)


def simplex(encoder: Encoder, photo: Photo) -> None:
    st.caption(
        "Bendou, Drumetz, Gripon, Lioi and Pasdeloup, "
        "*Disambiguation of One-Shot Visual Classification Tasks: A Simplex-Based Approach*, 2022"
    )
    settings, photo = scenes.settings(), crop(photo, None)
    with st.spinner("Reading the crops…"):
        scene = find_scene(encoder, photo, settings)
    st.subheader("1. A photo becomes random crops")
    st.markdown(
        f"With one example, nothing says which of its things the class is about. "
        f"So {len(scene.boxes)} crops are each given a vector. These are the first."
    )
    with st.grid(_SHOWN_CROPS, min_column_width=72, gap="xsmall"):
        for box in scene.boxes[:_SHOWN_CROPS]:
            pictures.show(crop(photo, box))
    st.subheader("2. The crops fill a simplex")
    st.markdown(
        "A crop of two things has a vector between theirs. So the crops lie on a line, or in a triangle, whose corners "
        "are the things themselves. A query gets the class of the example with the closest corner."
    )
    grid = st.grid(3, min_column_width=260, gap="medium")
    with grid.container():
        scenes.show(photo, dict(enumerate(scene.objects)))
    with grid.container():
        simplex_charts.simplex(photo, scene, f"paper_simplex_{photo.digest}")
    with grid.container():
        simplex_charts.errors(scene, settings)
