"""The task and the settings that every page shares."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import streamlit as st

from common import access, encoders, state, task_list, text
from common.mirror import mirror
from common.text import plain
from fewshot.data.names import clean_label
from fewshot.encoders.registry import (
    DEFAULT_ENCODER,
    ENCODERS,
    OFFLINE_ENCODER,
    QUICK_ENCODER,
    card_fields,
    is_own,
    named_family,
)
from fewshot.errors import InputError
from fewshot.matching.names import MEAN_METRICS, METRICS
from fewshot.tasks.contents import UNTITLED
from fewshot.tasks.settings import DEFAULT_KEEP, LEARNINGS, TaskSettings


def setting(
    widget: Callable[..., Any], label: str, name: str, *arguments: Any, among: Sequence[str] = (), **options: Any
) -> None:
    """A widget that shows one of the task's settings and saves it when changed."""
    value = getattr(state.task().settings, name)
    kept = mirror(f"setting_{name}", value, lambda new: state.change_settings(**{name: new}), among)
    widget(label, *arguments, **kept, **options)


def show() -> None:
    st.sidebar.header("Fewshot Explorer")
    with st.sidebar:
        _task()
        _plain_settings(state.task().settings)
        with st.expander("For researchers", key="research"):
            _research_settings(state.task().settings)


def _task() -> None:
    saved = "Saved as you work." if state.task().id else "Saved from your first change."
    st.text_input("Task", max_chars=200, help=saved, **mirror("task_title", state.task().heading, _retitle))
    with st.container(horizontal=True):
        st.button("New", icon=":material/add:", on_click=state.open_task, width="stretch")
        if st.button("Open", key="task_list", icon=":material/folder_open:", width="stretch"):
            task_list.show()


def _plain_settings(settings: TaskSettings) -> None:
    model = settings.encoder if settings.encoder in _MODELS else None
    st.radio(
        "Model",
        format_func=lambda name: _MODELS[name][0],
        captions=[about for _, about in _MODELS.values()],
        **mirror("model", model, lambda new: state.change_settings(encoder=new), list(_MODELS)),
    )
    if settings.encoder not in _MODELS:
        st.caption(f"Now in use: {plain(settings.encoder)}")
    if settings.encoder == DEFAULT_ENCODER or is_own(settings.encoder):
        setting(st.toggle, "Use the class names", "use_names", help=_NAMES)
    setting(st.toggle, "Learn from the photos too", "refine", help=_REFINE)
    levels = sorted({*_KEEP_LEVELS, settings.keep}, reverse=True)
    cost = f" This refuses about {1 - settings.keep:.0%} of real members." * (settings.keep < 1)
    setting(st.select_slider, "Say “none of these”", "keep", levels, format_func=_strictness, help=_KEEP + cost)


def _research_settings(settings: TaskSettings) -> None:
    encoder, metric, is_open = settings.encoder, settings.metric, access.allowed("training")
    about = _ENCODER + " Type timm/NAME for any of timm's models, such as timm/resnet18.a1_in1k." * is_open
    names = list(dict.fromkeys([*encoders.names(), encoder]))
    setting(st.selectbox, "Encoder", "encoder", among=names, help=about, accept_new_options=is_open)
    st.caption(ENCODERS.get(encoder) or _about_other(encoder))
    setting(st.selectbox, "Metric", "metric", among=list(METRICS), help=_METRIC)
    st.caption(METRICS[metric])
    if metric == "top-m":
        setting(st.slider, "Views that count (m)", "top_m", 1, max(10, settings.top_m))
    if metric in MEAN_METRICS:
        setting(st.selectbox, "Learning", "learning", among=list(LEARNINGS), help="How a class's examples are used.")
        st.caption(LEARNINGS[settings.learning])


_MODELS = {
    DEFAULT_ENCODER: ("Most accurate", "Reads class names. 1.6 GB, once."),
    QUICK_ENCODER: ("Fastest", "Needs examples. 88 MB, once."),
    OFFLINE_ENCODER: ("Offline", "Much less accurate."),
}
_NAMES = "A name or description, in any language, counts as far as the examples bear it out."


_ENCODER = "The network that describes a photo. It gives ten views of it, one from each of its *mappers*."
_METRIC = "How a photo's views are compared with those of a class."
_REFINE = "The photos to classify show the model what each class looks like among them. Downloads keep what it learns."
_KEEP = "To the right, more strangers are caught, and more photos that do belong to a class are refused."
_KEEP_LEVELS = {1.0: "Never", 0.99: "Rarely", 0.975: "Seldom", DEFAULT_KEEP: "Balanced", 0.85: "Often", 0.7: "Strictly"}


def _about_other(encoder: str) -> str:
    if named_family(encoder):
        return "Its confidence is not calibrated, so none is shown, and no photo is refused."
    with suppress(InputError, KeyError, TypeError, ValueError):  # the page itself says what is wrong with a file
        if encoder in encoders.names():
            measured = card_fields(encoder)["accuracy"]["validation"]
            return f"Yours. Validation accuracy went from {measured['before']:.1%} to {measured['after']:.1%}."
    return "A checkpoint of your own."


def _strictness(keep: float) -> str:
    return _KEEP_LEVELS.get(keep, f"Keep {keep:.0%}")


def _retitle(title: str) -> None:
    with text.noting(), state.editing("Renamed the task") as task:
        task.title = clean_label(title) if title.strip() else UNTITLED
