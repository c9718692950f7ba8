"""Inside one answer: its reasons, its mappers' matches, what every metric says, and which objects matched."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from common import charts, fitted, scenes, state
from common.text import chart_text, percent, plain
from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import DOUBTFUL
from fewshot.data.names import NONE_OF_THESE
from fewshot.matching.names import METRICS, SET_METRICS
from fewshot.tasks.annotations import Item

if TYPE_CHECKING:
    from fewshot.classifier.model import Model


def _verdicts(table: DeltaGenerator, item: Item, metrics: Iterable[str]) -> None:
    answers = {metric: fitted.classifier(metric).answer(item.photo) for metric in metrics}
    table.table([{"Metric": metric, "Answer": verdict(one)} for metric, one in answers.items()], border="horizontal")


def _heatmap(model: "Model", item: Item, label: str) -> None:
    import plotly.graph_objects as go

    matches = model.match(item.photo, label)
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
        f"The outlined cells make up the {model.metric} score."
    )


def verdict(answer: Answer) -> str:
    if answer.known is None:
        return f"**{plain(answer.shown)}** :gray-badge[too few examples to tell]"
    if not answer.known:
        return f"**{NONE_OF_THESE}** :gray-badge[closest: {plain(answer.label)}]"
    colour = "green" if answer.confidence >= DOUBTFUL else "orange"
    return f"**{plain(answer.label)}**" + f" :{colour}-badge[{plain(percent(answer.confidence))}]" * answer.calibrated


def show(item: Item, answer: Answer) -> None:
    from common import reasons

    task, model, canvas = state.task(), fitted.classifier(), reasons.Canvas()
    reasons.show_if_taught(item)
    if len(model.classes_) == 1:
        reasons.show_differences(canvas, model, item.photo, answer)
        return
    mapped, rival = reasons.mapped_classifier(), reasons.rivals(item, model.ranked(item.photo), answer.label)[0]
    columns = iter(st.container(key="reasons").columns(2, gap="medium"))
    if answer.known is False and mapped is model:
        with next(columns).container(gap="xxsmall"):
            reasons.show_refusal(canvas, model, item.photo, answer)
    with next(columns).container(gap="xxsmall"):
        found = reasons.of_pair(mapped, item.photo, answer.label, rival)
        reasons.show_lead(canvas, item.photo, found, answer.label, rival, model)
    if task.examples_of(answer.label):
        _matches(item, answer, mapped)
    else:
        st.caption(f"“{plain(answer.label)}” has only its name, so there are no mappers to match.")


def _matches(item: Item, answer: Answer, mapped: "Model") -> None:
    task, model = state.task(), fitted.classifier()
    left, right = st.columns([2, 3], gap="medium")
    with right:
        classes = task.filled_classes()
        _heatmap(mapped, item, st.selectbox("Mapper matches with the class", classes, classes.index(answer.label)))
    with left, st.container(key="verdicts"):
        st.markdown("**Classify's answer under each metric**")
        st.caption("These include what the model learns beyond the papers. Only yours also uses the other photos.")
        table = st.empty()
        _verdicts(table, item, SET_METRICS)
        slow = len(task.examples) > (8 if scenes.settings().real_crops else 12) and model.metric in SET_METRICS
        if slow and not st.button("Add crop-mean and simplex", help="These first read many crops of every example."):
            return
        _verdicts(table, item, METRICS)
        if answer.closest is not None:
            _pair(item, task.examples[answer.closest])


def _pair(item: Item, example: Item) -> None:
    from fewshot.explain.simplex_views import pair_objects

    pairing = pair_objects(fitted.classifier("simplex"), item.photo, example.photo)
    if len(pairing.query.objects) + len(pairing.example.objects) > 2:
        sides = (item.photo, *pairing[:2]), (example.photo, *pairing[2:])
        for column, (photo, scene, number) in zip(st.columns(2, wrap=False), sides, strict=True):
            with column:
                scenes.show(photo, {number: scene.objects[number]}, tint=0)
        st.caption("There are several objects here. The outlined two are the closest pair.")
