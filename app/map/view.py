"""The Map page: what is laid out, and the photos behind the points that are selected."""

from typing import TYPE_CHECKING

import streamlit as st

from common import data_picker, encoders, fitted, links, pictures, scenes, state, teaching, work
from common.text import count, plain
from fewshot.data.names import NONE_OF_THESE, UNSORTED
from fewshot.explain import MAX_POINTS
from fewshot.matching.names import DEFAULT_METRIC, SET_METRICS
from fewshot.tasks.task import Task

if TYPE_CHECKING:
    from streamlit.delta_generator import DeltaGenerator

    from fewshot.classifier.model import Model
    from fewshot.explain.points import Point, Points

IMAGES, MAPPERS, VERTICES = "Images", "Mappers", "Vertices"

_FIRST_POINTS = 1_500  # laid out in a few seconds
_OBJECTS = ["Object 1", "Object 2", "Object 3"]
_KINDS = {
    IMAGES: "A point is a photo, placed by its {metric} distance from every other.",
    MAPPERS: "A point is one *mapper*'s view of a photo. Colours mix where the mappers see the same things.",
    VERTICES: "A point is a *simplex vertex*: one of the one to three objects that are found in a photo.",
}
_LAYOUTS = {
    "t-SNE": "*t-SNE* keeps neighbours together; the gaps between groups mean little.",
    "PCA": "*PCA* shows the directions in which the points differ most.",
}


def show(head: "DeltaGenerator") -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        sources = st.container(width="content")
        kind = _choice("Points", list(_KINDS))
        layout, dims = _choice("Layout", list(_LAYOUTS)), int(_choice("View", ["2-D", "3-D"])[0])
    picked = data_picker.pick("map", with_task=True, switch=sources)
    with head.popover("More settings", icon=":material/tune:"):
        perplexity = st.slider(
            "Perplexity", 2, 100, 30, help="About how many neighbours t-SNE keeps close.", **work.kept("perplexity")
        )
        seed = st.number_input(
            "Seed", 0, 2**32 - 1, 0, help="The same seed gives the same layout.", **work.kept("map_seed")
        )
        note = "Beyond this, photos are taken from each class in turn. The time grows with the square of the number."
        most = st.number_input("Points, at most", 20, MAX_POINTS, _FIRST_POINTS, 500, help=note, **work.kept("points"))
    if picked is None:
        return
    metric = state.task().settings.metric
    if kind != IMAGES:
        metric = "simplex" if kind == VERTICES else metric if metric in SET_METRICS else DEFAULT_METRIC
    if metric != state.task().settings.metric:
        st.info(f"{kind} are those of the {metric} metric, so answers here may differ from Classify's.")
    own = picked.source == data_picker.TASK
    task, model = _task_and_model(None if own else picked, metric)

    from fewshot.explain import points, projection
    from map.figure import draw

    asked = (
        model,
        kind,
        most,
        [
            (item.id, item.photo.key, item.photo.name, item.label, item.said, item.said_of_group)
            for item in task.queries
        ],
    )
    with work.progress_bar("Reading the photos") as progress:
        found = work.remember("points", asked, lambda: points.task_points(model, task, kind != IMAGES, progress, most))
    shape = layout, dims, perplexity, seed
    with st.spinner("Laying out the map…"):
        places = work.remember("places", (asked, shape), lambda: projection.layout(found.distances, *shape))
    data_picker.show_problems(found.problems)
    hint = ": see **More settings**" * (most < MAX_POINTS)
    limit = f" {count(found.left_out, 'photo')} left out{hint}." * bool(found.left_out)
    st.caption(f"{count(len(found.points), 'point')}.{limit} {_KINDS[kind].format(metric=metric)} {_LAYOUTS[layout]}")
    names = {MAPPERS: model.method_.encoder.mapper_names, VERTICES: _OBJECTS}.get(kind, [])
    figure = work.remember("figure", (asked, shape), lambda: draw(found.points, places, names, kind == MAPPERS))
    _explore(figure, found, names, dims, None if own else task)


def _choice(label: str, options: list[str]) -> str:
    return st.segmented_control(label, options, default=options[0], required=True, **work.kept(f"map_{label.lower()}"))


def _task_and_model(picked: data_picker.Picked | None, metric: str) -> "tuple[Task, Model]":
    """The current task or, for a data set, one made from it."""
    if picked is None:
        return state.task(), fitted.classifier(metric)
    encoder = encoders.current()
    task, source = _data_task(picked)
    asked = source, task.settings, encoder, metric

    from fewshot.classifier.model import Model

    with work.progress_bar("Reading the examples") as progress:
        return task, work.remember("map_model", asked, lambda: Model.from_task(task, encoder, progress, metric=metric))


def _data_task(picked: data_picker.Picked) -> tuple[Task, object]:
    from fewshot.evaluation.plan import usable
    from fewshot.explain.points import as_task, spread

    with st.container(horizontal=True, vertical_alignment="bottom"):
        most = st.number_input("Images, at most", 2, MAX_POINTS, 500, 100, width=150, **work.kept("map_images"))
        shot = st.number_input(
            "Examples a class",
            1,
            100,
            1,
            width=150,
            help="Each class's first. The rest are queries.",
            **work.kept("map_shot"),
        )
        part, data = data_picker.choose_part(picked, "map")
    with work.progress_bar("Checking the images") as progress:
        sample = data.take(spread(data.labels, most))
        checked = work.remember("map_data", (picked.key, part, most), lambda: usable(sample, progress))
    data_picker.show_problems(checked.problems)
    task = as_task(checked, shot)
    task.settings = state.task().settings
    return task, (picked.key, part, most, shot)


@st.fragment
def _explore(figure: object, found: "Points", names: list[str], dims: int, task: Task | None) -> None:
    """Only this reruns on a selection, with the same figure, so the layout and the zoom stay."""
    left, right = st.columns([2.3, 1], gap="medium")
    with left:
        event = st.plotly_chart(
            figure,
            on_select="rerun",
            key=f"map_{hash(state.version())}" if task is None and state.version() else "map",
            config={"displayModeBar": True, "displaylogo": False, "scrollZoom": True},
            alt="A map of the photos",
        )
    chosen = [point["customdata"] for point in event.selection.points if "customdata" in point]
    chosen = [
        index for index in (one[0] if isinstance(one, list) else one for one in chosen) if index < len(found.points)
    ]
    with right, st.container(key="selection"):
        if not chosen:
            how = "Click a point, or lasso several with the chart's toolbar" if dims == 2 else "Drag to turn the map"
            st.caption(f"{how}. Hover for a photo's name.")
            mistakes = [index for index, point in enumerate(found.points) if point.role == "Mistake"]
            chosen = [_find(found, names, mistakes[0] if mistakes else len(found.points) - 1)]
        if len(chosen) == 1:
            _one(found, chosen[0], names, task)
        else:
            _several(found, chosen, names, task)


def _find(found: "Points", names: list[str], first: int) -> int:
    def describe(index: int) -> str:
        point = found.points[index]
        return f"{point.item.photo.short_name} ({_role(point, names)}) #{index + 1}"

    return st.selectbox("Or find a photo", range(len(found.points)), first, describe)


def _role(point: "Point", names: list[str]) -> str:
    verdict = {"Example": f"Example of {point.label}", "Mistake": f"Mistake: {point.label}, taken for {point.given}"}
    vector = "" if point.vector is None else f"{names[point.vector]} · "
    given = point.given if point.given in (NONE_OF_THESE, UNSORTED) else f"Sorted as {point.given}"
    return vector + verdict.get(point.role, given)


def _one(found: "Points", index: int, names: list[str], task: Task | None) -> None:
    point = found.points[index]
    st.markdown(f"**{plain(_role(point, names))}**")
    left, right = st.columns(2, wrap=False)
    with left:
        if names[:1] == _OBJECTS[:1] and point.vector is not None:
            scenes.show_object(point.item.photo, point.vector)
        else:
            pictures.show(point.item.photo)
    with right, st.container(gap="xsmall"):
        st.caption(plain(point.item.photo.short_name), help=plain(point.item.photo.name))
        _saliency_button(point, index, task)
    st.markdown("**Its nearest neighbours**", help="By the true distance, which the layout only approximates.")
    grid = st.grid(min_column_width=80, gap="xsmall")
    for other, distance in found.neighbours(index, 6):
        with grid.container(gap=None):
            pictures.show(found.points[other].item.photo)
            st.caption(f"{distance:.2f} {plain(found.points[other].label)}", wrap=False)


def _several(found: "Points", chosen: list[int], names: list[str], task: Task | None) -> None:
    chosen = list({found.points[index].item: index for index in chosen}.values())
    st.markdown(f"**{count(len(chosen), 'photo')} selected**")
    if task is None and (asked := [found.points[index] for index in chosen if found.points[index].role != "Example"]):
        _label(asked)
    grid = st.grid(min_column_width=80, gap="xsmall")
    for index in pictures.page_of(chosen, "map_selection_page", 9):
        with grid.container(gap=None):
            pictures.show(found.points[index].item.photo)
            st.caption(plain(found.points[index].given), wrap=False)  # which is what Confirm saves
            if found.points[index].role == "Mistake":
                st.caption(f":red[really {plain(found.points[index].label)}]", wrap=False)
            if st.button("Open", key=f"point_{index}", type="tertiary"):
                _opened(found, index, names, task)


def _label(points: "list[Point]") -> None:
    items, key = [point.item for point in points], hash(tuple(point.item.id for point in points))
    if teaching.it_is_a(items, f"lasso_{key}", f"Move {count(len(items), 'photo')} to…"):
        st.rerun()
    if st.button("✓ Confirm their answers", key=f"confirm_{key}"):
        teaching.confirm([(one.item, None if one.given == NONE_OF_THESE else one.given) for one in points])
        st.rerun()


@st.dialog("Photo", width="small")
def _opened(found: "Points", index: int, names: list[str], task: Task | None) -> None:
    _one(found, index, names, task)


def _saliency_button(point: "Point", index: int, task: Task | None) -> None:
    note = "Opens a task with this data's examples and this photo." if task else None
    if st.button("Saliency", key=f"saliency_{index}", icon=":material/blur_on:", help=note):
        if task:
            links.to_saliency_in_data(point.item, task)
        links.to_saliency(point.item)
