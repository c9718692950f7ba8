"""The Episodes page: the data and the plan, one episode to look at, and the run."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

import streamlit as st

from common import access, data_picker, encoders, links, pictures, scenes, simplex_controls, state, text, work
from common.text import count, plain
from fewshot.classifier.answers import Answer, tally
from fewshot.data.labelled import Labelled
from fewshot.errors import InputError
from fewshot.evaluation.plan import LIMITS, MAX_IMAGES, Extras, Plan, usable
from fewshot.matching.names import METRICS, PROTONET, SET_METRICS

if TYPE_CHECKING:
    from fewshot.evaluation.run import Episodes, Result

_FIELDS = {
    "way": ("Classes (way)", "The *way*: how many classes an episode has."),
    "shot": ("Examples (shot)", "The *shot*: how many examples each class has."),
    "queries": ("Queries", "How many photos of each class are classified."),
    "episodes": ("Episodes", "More episodes give a narrower interval."),
    "seed": ("Seed", "The same seed draws the same episodes."),
}
_EXTRAS = {"names": "Class names", "ridge": "Fit the examples", "refine": "Learn from the queries"}
_FIRST_EPISODES = 600
_RUNS_UNASKED = 100  # images, at most
_SHOWN_CLASSES, _SHOWN_PHOTOS = 10, 15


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
        plan, per_class = _plan(data)
    data = data.first(per_class)
    if not (large := _large_enough(plan, data, "skip_small")):
        data_picker.show_problems(data.problems)
        return
    source: object = picked.key, part, per_class, set(large.labels)
    with work.progress_bar("Checking the images") as progress:
        checked = work.remember("episode_data", source, lambda: usable(replace(large, problems=[]), progress))
    checked = replace(checked, problems=large.problems + checked.problems)
    ready = _large_enough(plan, checked, "skip_shrunk")
    data_picker.show_problems((ready or checked).problems)
    if not ready:
        return
    extras, mappers, is_single = _extras(), *_variants()
    if is_single:
        ready, source = _single(ready, plan, source)
    many, one = st.tabs(["Accuracy over many episodes", "Look at one episode"], key="episode_tab", on_change="rerun")
    with many if many.open else one:
        if many.open:
            _run(ready, plan, source, extras, mappers)
        else:
            if mappers:
                st.caption("One episode is shown with all the mappers.")
            _look(ready, plan, source, extras)


def _sizes(data: Labelled) -> list[int]:
    """Of the classes that could be in an episode, largest first."""
    return [size for _, size in Counter(data.labels).most_common() if size > 1]


def _plan(data: Labelled) -> tuple[Plan, int | None]:
    """Starts with numbers that the data can meet."""
    first = Plan.for_data(data, 1, _FIRST_EPISODES)
    values = {}
    for name, (label, note) in _FIELDS.items():
        start = getattr(first, name)
        options = {"help": note, "width": 128, **work.kept(f"{name}_{start}")}
        values[name] = st.number_input(label, *LIMITS[name], start, **options)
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
    return Plan(**values), per_class


def _large_enough(plan: Plan, data: Labelled, key: str) -> Labelled | None:
    slot = st.container()
    skip = bool(plan.small_classes(data)) and st.checkbox("Leave out the small classes", **work.kept(key))
    try:
        return plan.fit(data, skip)
    except InputError as error:
        with slot:
            text.show_error(error)
        return None


def _run(data: Labelled, plan: Plan, source: object, extras: Extras, mappers: list[int]) -> None:
    settings = state.task().settings
    first = st.session_state.setdefault("first_compared", settings)  # defaults that follow the task would reset these
    with st.container(horizontal=True, vertical_alignment="bottom"):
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
        pressed = st.button("Run", type="primary", icon=":material/play_arrow:", disabled=not (chosen and metrics))
    identities = list(map(encoders.identity, chosen))
    asked, held = (
        (source, identities, plan, metrics, extras, mappers, settings.top_m, settings.simplex),
        st.session_state.get("evaluation"),
    )
    quick = len(data.photos) <= _RUNS_UNASKED and plan.episodes <= _FIRST_EPISODES and set(metrics) <= set(SET_METRICS)
    if chosen and metrics and (pressed or (quick and len(chosen) == 1 and (held is None or held[0] != asked))):
        held = st.session_state["evaluation"] = asked, *_evaluate(data, plan, chosen, metrics, extras, mappers)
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
                "Only these mappers", range(1, 11), placeholder="All", width=380, **work.kept("mappers")
            )
            is_single = st.checkbox("Only images with one object", **work.kept("one_object"))
        simplex_controls.show(scenes.settings())
    return mappers, is_single


def _single(data: Labelled, plan: Plan, source: object) -> tuple[Labelled, object]:
    encoder, simplex = encoders.current(), state.task().settings.simplex

    from fewshot.evaluation.variants import with_one_object

    with work.progress_bar("Counting objects") as progress:
        asked = source, encoder.fingerprint, simplex
        single = work.remember("single", asked, lambda: with_one_object(data, encoder, simplex, progress))
    st.caption(
        f"{len(single.photos):,} of {count(len(data.photos), 'image')} have one object. Small classes are left out."
    )
    return plan.fit(single, skip_small=True), asked


def _evaluate(
    data: Labelled, plan: Plan, chosen: list[str], metrics: list[str], extras: Extras, mappers: list[int]
) -> "tuple[Episodes, list[Result]]":
    loaded, settings = {name: encoders.by_name(name) for name in chosen}, state.task().settings

    from fewshot.evaluation.run import Episodes, evaluate
    from fewshot.evaluation.variants import evaluated_method

    episodes = Episodes(data, plan)
    methods = [
        (name, evaluated_method(encoder, metric, settings.top_m, settings.simplex, mappers))
        for name, encoder in loaded.items()
        for metric in metrics
    ]
    with st.container(gap=None):
        return episodes, evaluate(episodes, methods, stage=lambda label: work.progress_bar(plain(label)), extras=extras)


def _look(data: Labelled, plan: Plan, source: object, extras: Extras) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        number = st.number_input("Episode", 1, plan.episodes, 1, width=150, **work.kept("episode"))
        opening = st.button("Open as the current task", icon=":material/open_in_new:")
        verdict = st.container()
    encoder, settings = encoders.current(), extras.settings(state.task().settings)

    from fewshot.classifier.model import Model
    from fewshot.evaluation.run import Episodes

    task = Episodes(data, replace(plan, episodes=number)).task(number - 1, settings)
    if opening:
        links.to_classify(task)

    def classify() -> list[Answer | InputError]:
        with work.progress_bar("Classifying") as progress:
            answers = Model.from_task(task, encoder).answers([item.photo for item in task.queries], progress)
            return list(answers)

    answers = work.remember("episode", (source, plan, number, encoder, settings), classify)
    given = {
        item: one.shown if isinstance(one, Answer) else str(one)
        for item, one in zip(task.queries, answers, strict=True)
    }
    right, _ = tally(answers, [item.label for item in task.queries], task.classes)
    verdict.caption(f"{right:,} of {len(given):,} right with {plain(settings.encoder)} and {settings.metric}{extras}")
    for label in pictures.page_of(task.classes, "episode_classes", _SHOWN_CLASSES):
        queries = sorted((item for item in task.queries if item.label == label), key=lambda item: given[item] == label)
        pictures.prefetch([item.photo for item in queries[:_SHOWN_PHOTOS]])
        left, rest = st.container(border=True).columns([1, 5])
        left.markdown(f"**{plain(label)}**", wrap=False)
        with left, st.container(horizontal=True, gap="xxsmall"):
            for item in task.examples_of(label)[:_SHOWN_PHOTOS]:
                pictures.show(item.photo, 96 if plan.shot == 1 else 48)
        rest.caption(
            f"Its queries{f', mistakes first: {_SHOWN_PHOTOS} of {len(queries)}' * (len(queries) > _SHOWN_PHOTOS)}"
        )
        with rest, st.container(horizontal=True, gap="xsmall"):
            for item in queries[:_SHOWN_PHOTOS]:
                with st.container(width=88, gap=None):
                    pictures.show(item.photo)
                    st.caption(":green[✓]" if given[item] == label else f":red[✗ {plain(given[item])}]", wrap=False)
