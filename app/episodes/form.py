"""The Episodes page: the data, the plan, what is compared, and the run."""

from collections import Counter
from dataclasses import replace
from typing import Any

import streamlit as st

from common import access, data_picker, encoders, scenes, simplex_controls, state, text, work
from common.text import count, plain
from episodes import one_episode
from episodes.compared import Compared
from fewshot.data.labelled import Labelled
from fewshot.errors import InputError
from fewshot.evaluation.plan import LIMITS, MAX_IMAGES, Extras, Plan, usable
from fewshot.matching.names import METRICS, PROTONET, SET_METRICS

_FIRST_EPISODES = 600
_FIELDS = {
    "way": (
        "Classes (way)",
        None,
        "The *way*: how many classes an episode has. Left empty, 5 or as many as there are.",
    ),
    "shot": ("Examples (shot)", 1, "The *shot*: how many examples each class has."),
    "queries": ("Queries", None, "How many photos of each class are classified. Left empty, 15 or as many as fit."),
    "episodes": ("Episodes", _FIRST_EPISODES, "More episodes give a narrower interval."),
    "seed": ("Draw (seed)", 0, "The same seed draws the same episodes."),
}
_EXTRAS = {"names": "Class names", "ridge": "Fit the examples", "refine": "Learn from the queries"}
_MAPPERS = "On a pretrained backbone, 1 is the whole image and the windows follow row by row. SetFeat's go by block."
_RUNS_UNASKED = 100  # images, at most


def show() -> None:
    task_suits = len(_sizes(state.task().labelled())) >= 2
    top = st.container(horizontal=True, vertical_alignment="bottom")
    picked = data_picker.pick(
        "episodes", with_task=True, default=None if task_suits else data_picker.SAMPLE, switch=top
    )
    if picked is None:
        return
    if picked.source == data_picker.TASK and not task_suits:
        st.info("Episodes need two classes with at least two labelled photos each. Add examples, or choose other data.")
        return
    if picked.source == data_picker.SAMPLE and not task_suits:
        st.caption(
            "These are the sample photos. To measure your own, give two classes a second example each, or upload a set."
        )
    with top:
        part, data = data_picker.choose_part(picked, "episodes")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        numbers, per_class = _numbers()
    data = data.first(per_class)
    if not (large := _large_enough(Plan.for_data(data, **numbers), data, "skip_small")):
        data_picker.show_problems(data.problems)
        return
    source: object = picked.key, part, per_class, set(large.labels)
    with work.progress_bar("Checking the images") as progress:
        checked = work.remember("episode_data", source, lambda: usable(replace(large, problems=[]), progress))
    checked = replace(checked, problems=large.problems + checked.problems)
    ready = _large_enough(plan := Plan.for_data(checked, **numbers), checked, "skip_shrunk")
    data_picker.show_problems((ready or checked).problems)
    if not ready:
        return
    extras, (mappers, is_single) = _extras(), _variants()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        compared = _compared(extras, mappers)
    if not (compared.encoders and compared.metrics):
        st.info("Choose at least one encoder and one metric.")
        return
    if is_single:
        ready, source = _single(ready, compared.encoders[0], source)
        plan = Plan.for_data(ready, **numbers)
        ready = plan.fit(ready, skip_small=True)
    many, one = st.tabs(
        ["Accuracy over many episodes", "Look at one episode"],
        key="episode_tab",
        on_change="rerun",
        bind="query-params",
    )
    with many if many.open else one:
        if many.open:
            _run(ready, plan, source, compared)
        else:
            one_episode.show(ready, plan, source, compared)


def _sizes(data: Labelled) -> list[int]:
    """Of the classes that could be in an episode, largest first."""
    return [size for _, size in Counter(data.labels).most_common() if size > 1]


def _numbers() -> tuple[dict[str, Any], int | None]:
    """The arguments of `Plan.for_data`, and how many images of each class are used. An empty box follows the data."""
    numbers = {}
    for name, (label, start, note) in _FIELDS.items():
        options = {"help": note, "width": 128, "placeholder": "Auto", **work.kept(f"plan_{name}")}
        numbers[name] = st.number_input(label, *LIMITS[name], start, **options)
    per_class = st.number_input(
        "Images a class",
        2,
        MAX_IMAGES,
        None,
        placeholder="All",
        width=140,
        **work.kept("per_class"),
        help="Use only each class's first images. Fewer are quicker to encode.",
    )
    return numbers, per_class


def _large_enough(plan: Plan, data: Labelled, key: str) -> Labelled | None:
    slot = st.container()
    skip = bool(plan.small_classes(data)) and st.checkbox("Leave out the small classes", **work.kept(key))
    try:
        return plan.fit(data, skip)
    except InputError as error:
        with slot:
            text.show_error(error)
        return None


def _compared(extras: Extras, mappers: list[int]) -> Compared:
    settings = state.task().settings
    first = st.session_state.setdefault("first_compared", settings)  # defaults that follow the task would reset these
    names = list(dict.fromkeys([*encoders.names(), first.encoder, settings.encoder]))
    chosen = st.multiselect(
        "Encoders",
        names,
        [first.encoder],
        width=300,
        accept_new_options=access.allowed("training"),
        **work.kept("encoders"),
    )
    usual = list(dict.fromkeys([first.metric, "sum-min", "match-sum", "concat"]))
    metrics = st.multiselect(
        "Metrics", [*METRICS, PROTONET], usual, help="Each is run on the same episodes.", **work.kept("metrics")
    )
    return Compared(chosen, metrics, extras, mappers, settings.top_m, settings.simplex)


def _run(data: Labelled, plan: Plan, source: object, compared: Compared) -> None:
    pressed = st.button("Run", type="primary", icon=":material/play_arrow:")
    asked = source, list(map(encoders.identity, compared.encoders)), plan, compared
    held = st.session_state.get("evaluation")
    is_small = len(data.photos) <= _RUNS_UNASKED and plan.episodes <= _FIRST_EPISODES
    is_quick = is_small and len(compared.encoders) == 1 and set(compared.metrics) <= set(SET_METRICS)
    if pressed or (is_quick and (held is None or held[0] != asked)):
        from fewshot.evaluation.run import Episodes

        episodes = Episodes(data, plan)
        held = st.session_state["evaluation"] = asked, episodes, compared.run(episodes)
    if held is None or held[0][0] != source or not all(map(encoders.is_current, held[0][1])):
        st.info(f"Press **Run**. Each encoder reads each of the {count(len(data.photos), 'image')} once.")
        return
    if held[0] != asked:
        st.info("The settings have changed since these results. Press **Run** to bring them up to date.")

    from episodes import results

    results.show(*held[1:])


def _extras() -> Extras:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Beyond the papers:", width="content")
        return Extras(**{name: st.checkbox(label, **work.kept(f"with_{name}")) for name, label in _EXTRAS.items()})


def _variants() -> tuple[list[int], bool]:
    with st.expander("The papers' variations: mappers, one-object images and the simplex", key="variations"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            mappers = st.multiselect(
                "Only these mappers", range(1, 11), placeholder="All", width=380, help=_MAPPERS, **work.kept("mappers")
            )
            is_single = st.checkbox("Only images with one object", **work.kept("one_object"))
        simplex_controls.show(scenes.settings())
    return mappers, is_single


def _single(data: Labelled, name: str, source: object) -> tuple[Labelled, object]:
    encoder, simplex = encoders.by_name(name), state.task().settings.simplex

    from fewshot.evaluation.variants import with_one_object

    with work.progress_bar("Counting objects") as progress:
        asked = source, encoder.fingerprint, simplex
        single = work.remember("single", asked, lambda: with_one_object(data, encoder, simplex, progress))
    st.caption(plain(f"With {name}, {single.problems[-1]} Small classes are left out."))
    return single, asked
