"""SetFeat on one photo, as the paper has it, and then with our additions."""

import plotly.graph_objects as go
import streamlit as st

from classify.why import verdict
from common import charts, encoders, fitted, pictures, work
from common.text import plain
from fewshot.data.labelled import Labelled
from fewshot.encoders.encoder import Encoder
from fewshot.explain import heatmaps, walkthrough
from fewshot.explain.walkthrough import WorkedScore, worked_scores
from fewshot.photos.decoding import to_bytes
from fewshot.photos.sources import Photo

_METRICS = {
    "match-sum": ("Each mapper is compared with the same mapper of the class.", r"\sum_i \cos(x_i, p_i)"),
    "min-min": ("Only the single closest pair of mappers counts.", r"\max_i \max_j \cos(x_i, p_j)"),
    "sum-min": ("Each mapper of the photo finds its closest mapper of the class.", r"\sum_i \max_j \cos(x_i, p_j)"),
}

_papers_network = st.cache_resource(show_spinner="Loading the paper's network…")(walkthrough.papers_setfeat)


def show(photo: Photo, examples: Labelled) -> None:
    st.caption(
        "Afrasiyabi, Larochelle, Lalonde and Gagné, "
        "*Matching Feature Sets for Few-Shot Image Classification*, CVPR 2022"
    )
    encoder = _papers_network()
    _mappers(encoder, photo)

    st.subheader("2. Two sets are matched")
    left, middle, right = st.columns([4, 4, 4.2], gap="medium")
    with left:
        st.markdown(
            "A class's *prototype* $p$ is the mean of its examples' sets. "
            "A *set metric* says which of its mappers are compared with those of the photo, $x$."
        )
        metric = st.segmented_control(
            "Set metric", list(_METRICS), default="sum-min", required=True, **work.kept("set_metric")
        )
        scores = worked_scores(encoder, metric, photo, examples.photos, examples.labels)
        ranked = [one.label for one in scores]
        label = st.selectbox("Class, the best first", ranked, key=f"paper_class_{hash((photo.key, *ranked))}")
        with st.container(horizontal=True):
            pictures.captioned(photo, "The photo")
            pictures.captioned(examples.photos_of(label)[0], "An example")
        st.markdown(f"{_METRICS[metric][0]} The score is ${_METRICS[metric][1]}$.")
        st.caption("The paper's distance is the negative cosine, so its “min” is the largest cosine.")
    score = scores[ranked.index(label)]
    with middle:
        charts.show(_lines(score, _names(encoder)), "match_lines", "The pairs of mappers that count", 420)
    with right.container(key="worked_paper"):
        _worked(score, _names(encoder), is_weighed=False)

    st.subheader("3. The best class wins")
    left, right = st.columns([3, 8], gap="medium")
    left.markdown(f"Every class is scored in that way, so the paper's network says **{plain(ranked[0])}**.")
    right.container(key="worked_classes").table(
        [{plain(one.label): f"{one.total:.3f}" for one in scores}], border="horizontal"
    )
    _additions(photo, examples, metric, ranked[0])


def _names(encoder: Encoder) -> list[str]:
    """Short enough for three columns."""
    return [name.replace(", mapper ", ".") for name in encoder.mapper_names]


def _mappers(encoder: Encoder, photo: Photo) -> None:
    st.subheader("1. A photo becomes a set")
    st.markdown(
        f"One vector per photo forgets whatever the training classes didn't need. SetFeat keeps {encoder.mappers}, "
        "each from a small attention layer called a *mapper*. This is the paper's smallest network, trained on "
        f"miniImageNet at {encoder.size} pixels. Bright is where each looks; 4.2 is block 4's second mapper."
    )
    (looks,) = encoder.each(encoder.network.attention, [encoder.normalise(encoder.pixels(photo)[None])])
    with st.grid(10, min_column_width=80, gap="xsmall"):
        for name, heat in zip(_names(encoder), looks, strict=True):
            picture = heatmaps.overlay(pictures.large(photo, 224), heat[0].float().cpu())
            st.image(to_bytes(picture), name, width="stretch", output_format="JPEG")


def _additions(photo: Photo, examples: Labelled, metric: str, papers_best: str) -> None:
    st.subheader("4. What we add")
    encoder = encoders.current()
    centred, ours = (
        worked_scores(one, metric, photo, examples.photos, examples.labels)
        for one in (encoders.by_name(walkthrough.SETFEAT), encoder)
    )
    steps = [
        ("The paper's network, as above.", plain(papers_best)),
        (
            "Each mapper is centred, since a part that all photos share would decide min-min.",
            plain(centred[0].label),
        ),
        (f"Your task's network, {plain(encoder.name)}. {_about(encoder)}", plain(ours[0].label)),
    ]
    if fitted.can_classify():
        learner = "Classify learns from the mappers' mean, the class names and the other photos, with your own classes."
        steps.append((learner, verdict(fitted.classifier().answer(photo))))
    left, right = st.columns([5, 6], gap="medium")
    left.table([{"Step by step": words, "Its answer": answer} for words, answer in steps], border="horizontal")
    with right.container(key="worked_ours"):
        st.markdown(f"**{metric} for {plain(ours[0].label)}, with {plain(encoder.name)}**")
        _worked(ours[0], _names(encoder), is_weighed=True)


def _about(encoder: Encoder) -> str:
    if encoder.network.boxes is None:
        return "We give the mean of the terms, which ranks classes as their sum does."
    return "Each mapper reads one window of a pretrained backbone, and the whole image counts more than a window."


def _worked(score: WorkedScore, names: list[str], is_weighed: bool) -> None:
    """The terms that count, and their sum."""
    terms = zip(names, score.partners, score.cosines, score.weights, strict=True)
    rows = [
        {"The photo's": name, "The class's": names[partner], "Cosine": f"{cosine:.3f}"}
        | ({"Weight": f"× {weight:g}"} if is_weighed else {})
        for name, partner, cosine, weight in terms
        if weight
    ]
    st.table(rows, border="horizontal")
    mean = f", and divided by {sum(score.weights):g} that is **{score.mean:.3f}**" if is_weighed else ""
    st.markdown(f"The sum is **{score.total:.3f}**{mean}.")


def _lines(score: WorkedScore, names: list[str]) -> go.Figure:
    figure, rows = go.Figure(), list(range(len(names)))
    for row, partner, weight in zip(rows, score.partners, score.weights, strict=True):
        if weight:
            line = {"color": charts.colour(0), "width": 3}
            figure.add_scatter(x=[0, 1], y=[row, partner], mode="lines", line=line, hoverinfo="skip")
    for x, side in ((0, "left"), (1, "right")):
        figure.add_scatter(
            x=[x] * len(rows),
            y=rows,
            text=names,
            mode="markers+text",
            textposition=f"middle {side}",
            marker={"size": 12, "color": charts.colour(1)},
            hoverinfo="skip",
            cliponaxis=False,
        )
    figure.update_xaxes(
        range=[-0.9, 1.9],
        tickvals=[0, 1],
        ticktext=["Photo", "Class"],
        side="top",
        showgrid=False,
        zeroline=False,
    )
    return figure.update_yaxes(visible=False, autorange="reversed").update_layout(showlegend=False, dragmode=False)
