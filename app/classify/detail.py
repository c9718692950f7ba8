"""One query, opened: how its mappers match a class, and what every metric says."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import streamlit as st

from classify import examples
from common import charts, links, models, pictures, scenes, state, text
from common.text import chart_text, percent, plain
from fewshot.classifier.report import NONE_OF_THESE
from fewshot.errors import FewshotError
from fewshot.matching.names import DEFAULT_METRIC, METRICS, SET_METRICS
from fewshot.photos.decoding import to_bytes
from fewshot.tasks.task import Item, Task

if TYPE_CHECKING:
    from streamlit.delta_generator import DeltaGenerator

    from fewshot.classifier.estimator import Answer, Classifier
    from fewshot.explain.simplex_views import Pairing


@st.dialog("Why this label", width="large", on_dismiss="rerun")
def show(digest: str, index: int) -> None:
    queries = state.task().queries
    if index >= len(queries) or queries[index].photo.digest != digest:  # another browser changed the task
        st.rerun()
    try:
        _body(index)
    except FewshotError as error:
        text.show_error(error)


def verdict(answer: "Answer") -> str:
    if not answer.known:
        return f"**{NONE_OF_THESE}** :gray-badge[closest: {plain(answer.label)}]"
    colour = "green" if answer.confidence >= 0.8 else "orange"
    return f"**{plain(answer.label)}** :{colour}-badge[{plain(percent(answer.confidence))}]"


def _body(index: int) -> None:
    task, model = state.task(), models.classifier()
    item, answer = task.queries[index], models.answers(model)[index]
    if isinstance(answer, FewshotError):
        raise answer
    example = task.examples[answer.closest]
    left, right = st.columns([2, 3], gap="medium")
    with left:
        photos = st.empty()
        with photos.container():
            _side_by_side(item, example, answer)
        _actions(item, answer)
        st.markdown("**Every metric's verdict**", help="Each judges this photo on its own, without the other photos.")
        verdicts = st.container(key="verdicts")
    with right:
        classes = model.classes_.tolist()
        label = st.selectbox("Mapper matches with the class", classes, classes.index(answer.label))
        _heatmap(model if model.metric in SET_METRICS else models.classifier(DEFAULT_METRIC), item, label)
    with verdicts:
        table = st.empty()
        _verdicts(table, item, SET_METRICS)
        slow = len(task.examples) > (8 if scenes.settings().real_crops else 40) and model.metric in SET_METRICS
        if slow and not st.button("Add crop-mean and simplex", help="These first read many crops of every example."):
            return
        _verdicts(table, item, METRICS)

    from fewshot.explain.simplex_views import pair_objects

    pairing = pair_objects(models.classifier("simplex"), item.photo, example.photo)
    if len(pairing.query.objects) + len(pairing.example.objects) > 2:
        with photos.container():
            _side_by_side(item, example, answer, pairing)
            st.caption("There are several objects here. The outlined two are the closest pair.")


def _side_by_side(item: Item, example: Item, answer: "Answer", pairing: "Pairing | None" = None) -> None:
    columns = st.columns(2, wrap=False)
    for side, photo in enumerate((item.photo, example.photo)):
        with columns[side]:
            if pairing:
                scene, number = (pairing[:2], pairing[2:])[side]
                scenes.show(photo, {number: scene.objects[number]}, tint=0)
            else:
                st.image(to_bytes(pictures.large(photo)), width="stretch", output_format="JPEG", alt=photo.name)
    columns[0].markdown(verdict(answer))
    columns[1].caption(f"Closest example: {plain(example.photo.name)}")


def _actions(item: Item, answer: "Answer") -> None:
    with st.container(horizontal=True, gap="xsmall"):
        with st.popover("It is a…", icon=":material/school:", size="small"):
            classes = state.task().classes
            label = st.selectbox("Class", classes, classes.index(answer.label), accept_new_options=True, key="teach_as")
            if st.button("Add it as an example", type="primary"):
                state.teach(item, label)
                st.rerun()
        if st.button("Saliency", icon=":material/blur_on:", size="small", help="Where each mapper looks."):
            links.to_saliency(item.photo)
        if st.button("Objects", icon=":material/select_all:", size="small"):
            links.to_objects(item.photo)
        with st.popover("More", size="small"):
            examples.name_field(item, "queries")
            if st.button("Remove photo", icon=":material/delete:"):
                state.apply(Task.remove, item, "queries")
                st.rerun()


def _verdicts(table: "DeltaGenerator", item: Item, metrics: Iterable[str]) -> None:
    answers = {metric: models.classifier(metric).answer(item.photo) for metric in metrics}
    table.table([{"Metric": metric, "Answer": verdict(one)} for metric, one in answers.items()], border="horizontal")


def _heatmap(model: "Classifier", item: Item, label: str) -> None:
    import plotly.graph_objects as go

    matches = model.mapper_matches(item.photo, label)
    names = model.method_.encoder.mapper_names
    cosines = go.Heatmap(
        z=matches.cosines.tolist(),
        x=names,
        y=names,
        colorscale="Blues",
        texttemplate="%{z:.2f}",
        colorbar={"title": "Cosine", "thickness": 12},
        hovertemplate="Photo: %{y}<br>Class: %{x}<br>Cosine: %{z:.3f}<extra></extra>",
    )
    figure = go.Figure(cosines)
    for row, (column, share) in enumerate(zip(matches.partners.tolist(), matches.shares.tolist(), strict=True)):
        if share > 0:
            outline = {"color": "#f08c00", "width": 2}
            figure.add_shape(type="rect", x0=column - 0.5, x1=column + 0.5, y0=row - 0.5, y1=row + 0.5, line=outline)
    figure.update_yaxes(autorange="reversed", title="The photo's mappers")
    figure.update_xaxes(title=f"The mappers of “{chart_text(label)}”")
    charts.show(figure, "heatmap", "Cosines between mappers", 480)
    st.caption(
        "A mapper gives one view of a photo. Each cell says how alike two views are, up to 1. "
        f"The outlined cells make up the {matches.metric} score."
    )
