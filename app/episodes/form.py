"""The Episodes page: the data and the plan, one episode to look at, and the run."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

import streamlit as st

from common import data_picker, links, models, pictures, state, text
from common.text import count, plain
from fewshot.data.labelled import Labelled
from fewshot.errors import InputError
from fewshot.evaluation.plan import LIMITS, MAX_IMAGES, Plan, usable
from fewshot.matching.names import METRICS, SET_METRICS

if TYPE_CHECKING:
    from fewshot.evaluation.run import Episodes, Result

_FIELDS = {
    "way": ("Classes (way)", "The *way*: how many classes an episode has."),
    "shot": ("Examples (shot)", "The *shot*: how many examples each class has."),
    "queries": ("Queries", "How many photos of each class are classified."),
    "episodes": ("Episodes", "More episodes give a narrower interval."),
    "seed": ("Seed", "The same seed draws the same episodes."),
}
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
    if not (fitted := _large_enough(plan, data, "skip_small")):
        data_picker.show_problems(data.problems)
        return
    source = picked.key, part, per_class, set(fitted.labels)
    with models.progress_bar("Checking the images") as progress:
        checked = models.remember("episode_data", source, lambda: usable(replace(fitted, problems=[]), progress))
    checked = replace(checked, problems=fitted.problems + checked.problems)
    ready = _large_enough(plan, checked, "skip_shrunk")
    data_picker.show_problems((ready or checked).problems)
    if not ready:
        return
    many, one = st.tabs(["Accuracy over many episodes", "Look at one episode"], key="episode_tab", on_change="rerun")
    with many if many.open else one:
        (_run if many.open else _look)(ready, plan, source)


def _sizes(data: Labelled) -> list[int]:
    """Of the classes that could be in an episode, largest first."""
    return [size for _, size in Counter(data.labels).most_common() if size > 1]


def _plan(data: Labelled) -> tuple[Plan, int | None]:
    """Starts with numbers that the data can meet."""
    sizes = _sizes(data) or [2]
    way = min(Plan.way, max(len(sizes), 2))
    usual = sizes[-1] if sizes[-1] > 3 else sizes[:way][-1]
    first = Plan(way, 1, min(Plan.queries, usual - 1), _FIRST_EPISODES)
    values = {}
    for name, (label, note) in _FIELDS.items():
        start = getattr(first, name)
        options = {"help": note, "key": f"plan_{name}_{start}", "persist_state": "session", "width": 128}
        values[name] = st.number_input(label, *LIMITS[name], start, **options)  # type: ignore[call-overload]
    per_class = st.number_input(
        "Images a class",
        2,
        MAX_IMAGES,
        None,
        placeholder="All",
        width=140,
        key="per_class",
        persist_state="session",
        help="Use only each class's first images. Fewer are quicker to encode.",
    )
    return Plan(**values), per_class


def _large_enough(plan: Plan, data: Labelled, key: str) -> Labelled | None:
    slot = st.container()
    skip = bool(plan.small_classes(data)) and st.checkbox(
        "Leave out the small classes", key=key, persist_state="session"
    )
    try:
        return plan.fit(data, skip)
    except InputError as error:
        with slot:
            text.show_error(error)
        return None


def _run(data: Labelled, plan: Plan, source: object) -> None:
    settings, names = state.task().settings, models.encoder_names()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        encoders = st.multiselect("Encoders", names, [settings.encoder] * (settings.encoder in names), width=300)
        first = list(dict.fromkeys([settings.metric, "sum-min", "match-sum", "concat"]))
        metrics = st.multiselect("Metrics", list(METRICS), first, help="Each is run on the same episodes.")
        pressed = st.button("Run", type="primary", icon=":material/play_arrow:", disabled=not (encoders and metrics))
    asked, held = (
        (source, plan, encoders, metrics, settings.top_m, settings.simplex),
        st.session_state.get("evaluation"),
    )
    quick = len(data.photos) <= _RUNS_UNASKED and plan.episodes <= _FIRST_EPISODES and set(metrics) <= set(SET_METRICS)
    if encoders and metrics and (pressed or (quick and len(encoders) == 1 and (held is None or held[0] != asked))):
        held = st.session_state["evaluation"] = asked, *_evaluate(data, plan, encoders, metrics)
    if held is None or held[0][0] != source:
        st.info(f"Press **Run**. Each encoder reads each of the {count(len(data.photos), 'image')} once.")
        return
    if held[0] != asked:
        st.info("The settings have changed since these results. Press **Run** to bring them up to date.")

    from episodes import results

    results.show(*held[1:])


def _evaluate(data: Labelled, plan: Plan, encoders: list[str], metrics: list[str]) -> "tuple[Episodes, list[Result]]":
    loaded, settings = {name: models.encoder(name) for name in encoders}, state.task().settings

    from fewshot.evaluation.run import Episodes, evaluate
    from fewshot.methods import make_method

    episodes = Episodes(data, plan)
    methods = [
        (name, make_method(encoder, metric, settings.top_m, settings.simplex))
        for name, encoder in loaded.items()
        for metric in metrics
    ]
    with st.container(gap=None):
        return episodes, evaluate(episodes, methods, stage=lambda label: models.progress_bar(plain(label)))


def _look(data: Labelled, plan: Plan, source: object) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        number = st.number_input("Episode", 1, plan.episodes, 1, width=150)
        opening = st.button("Open as the current task", icon=":material/open_in_new:")
        verdict = st.container()
    encoder, settings = models.encoder(), state.task().settings

    from fewshot.classifier.estimator import Classifier
    from fewshot.evaluation.run import Episodes

    task = Episodes(data, replace(plan, episodes=number)).task(number - 1, settings)
    if opening:
        links.to_classify(task)

    def classify() -> list[str]:
        with models.progress_bar("Classifying") as progress:
            answers = Classifier.from_task(task, encoder).answers([item.photo for item in task.queries], progress)
            return [str(answer) if isinstance(answer, InputError) else answer.label for answer in answers]

    labels = models.remember("episode", (source, plan, number, encoder, settings), classify)
    given = dict(zip(task.queries, labels, strict=True))
    right = sum(item.label == label for item, label in given.items())
    verdict.caption(f"{right:,} of {len(given):,} right with {plain(settings.encoder)} and {settings.metric}")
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
