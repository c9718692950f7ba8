"""One query, opened: how its mappers match a class, and what every metric says."""

from typing import TYPE_CHECKING

import streamlit as st

from fewshot.catalog import METRICS
from fewshot.errors import FewshotError
from fewshot.tasks import Item, Task
from ui import examples, models, pictures, state, text
from ui.text import chart_text, percent, plain

if TYPE_CHECKING:
    from fewshot.classifier import Classifier


@st.dialog("Why this label", width="large", on_dismiss="rerun")
def show(digest: str, index: int) -> None:
    queries = state.task().queries
    if index >= len(queries) or queries[index].photo.digest != digest:  # another browser changed the task
        st.rerun()
    try:
        _body(queries[index])
    except FewshotError as error:
        text.show_error(error)


def _body(item: Item) -> None:
    task, model = state.task(), models.classifier()
    answer = model.answer(item.photo)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        for column, photo, caption in zip(
            st.columns(2, wrap=False),
            (item.photo, task.examples[answer.closest].photo),
            (f"**{plain(answer.label)}**, {plain(percent(answer.confidence))}", "Its closest example"),
            strict=True,
        ):
            with column:
                pictures.show(photo, side=pictures.LARGE)
                st.caption(caption)
        st.markdown("**Every metric's verdict**")
        verdicts = st.container(key="verdicts")
        with st.container(horizontal=True, vertical_alignment="center"):
            examples.name_field(item, "queries")
            if st.button("Remove photo", icon=":material/delete:", type="tertiary"):
                state.apply(Task.remove, item, "queries")
                st.rerun()
    with right:
        classes = model.classes_.tolist()
        label = st.selectbox("Mapper matches with the class", classes, classes.index(answer.label))
        _heatmap(model, item, label)
    with verdicts:
        _verdicts(model, item)


def _verdicts(model: "Classifier", item: Item) -> None:
    rows = []
    for metric in METRICS:
        with models.progress_bar(metric) as progress:
            answer = model.from_task(state.task(), model.method_.encoder, progress, metric=metric).answer(item.photo)
        rows.append({"Metric": metric, "Label": plain(answer.label), "Confidence": plain(percent(answer.confidence))})
    st.table(rows, border="horizontal")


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
    figure.update_layout(height=480, margin={"t": 10, "b": 10, "l": 10, "r": 10})
    st.plotly_chart(figure, config={"displayModeBar": False}, key="heatmap", alt="Cosines between mappers")
    st.caption(
        "A mapper gives one view of a photo. Each cell says how alike two views are, up to 1. "
        f"The outlined cells make up the {matches.metric} score."
    )
