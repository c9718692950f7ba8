"""The task and the settings that every page shares."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import streamlit as st

from common import access, models, state, text, uploads
from common.text import count, plain
from fewshot.data.names import clean_label
from fewshot.encoders.registry import ENCODERS, card_fields
from fewshot.errors import InputError
from fewshot.matching.names import METRICS
from fewshot.tasks import file as task_file
from fewshot.tasks.samples import SAMPLES
from fewshot.tasks.settings import DEFAULT_KEEP


def setting(widget: Callable[..., Any], label: str, name: str, *arguments: Any, **options: Any) -> None:
    """A widget that shows one of the task's settings and saves it when changed."""
    key = f"setting_{name}"
    st.session_state[key] = getattr(state.task().settings, name)
    widget(
        label, *arguments, key=key, on_change=lambda: state.change_settings(**{name: st.session_state[key]}), **options
    )


def show() -> None:
    task = state.task()
    with st.sidebar:
        st.header("Fewshot Explorer")
        st.session_state["task_title"] = task.title
        st.text_input("Task", key="task_title", on_change=_retitle, max_chars=80)
        st.caption("Saved as you work." if task.id else "Saved from your first change.")
        with st.container(horizontal=True):
            st.button("New", icon=":material/add:", on_click=state.open_task, width="stretch")
            if st.button("Open", key="task_list", icon=":material/folder_open:", width="stretch"):
                _task_list()

        st.space("xsmall")
        encoder, metric = task.settings.encoder, task.settings.metric
        setting(
            st.selectbox, "Encoder", "encoder", list(dict.fromkeys([*models.encoder_names(), encoder])), help=_ENCODER
        )
        st.caption(ENCODERS.get(encoder) or _about_trained(encoder))
        setting(st.selectbox, "Metric", "metric", list(dict.fromkeys([*METRICS, metric])), help=_METRIC)
        st.caption(METRICS.get(metric, ""))
        if metric == "top-m":
            setting(st.slider, "Views that count (m)", "top_m", 1, max(10, task.settings.top_m))
        setting(st.toggle, "Learn from the photos too", "refine", help=_REFINE)
        levels = sorted({*_KEEP_LEVELS, task.settings.keep}, reverse=True)
        setting(st.select_slider, "Say “none of these”", "keep", levels, format_func=_strictness, help=_KEEP)
        if task.settings.keep < 1:
            st.caption(f"At the cost of refusing about {1 - task.settings.keep:.0%} of real members.")


_ENCODER = "The network that describes a photo. It gives ten views of it, one from each of its *mappers*."
_METRIC = "How a photo's views are compared with those of a class."
_REFINE = (
    "Photos that look alike share their evidence. It helps when you classify several photos of each class at once."
)
_KEEP = "To the right, more strangers are caught, and more photos that do belong to a class are refused."
_KEEP_LEVELS = {1.0: "Never", 0.99: "Rarely", 0.975: "Seldom", DEFAULT_KEEP: "Balanced", 0.85: "Often", 0.7: "Strictly"}


def _about_trained(encoder: str) -> str:
    with suppress(InputError, KeyError, TypeError, ValueError):  # the page itself says what is wrong with a file
        if encoder in models.encoder_names():
            measured = card_fields(encoder)["accuracy"]["validation"]
            return f"Yours. Validation accuracy went from {measured['before']:.1%} to {measured['after']:.1%}."
    return "A checkpoint of your own."


def _strictness(keep: float) -> str:
    return _KEEP_LEVELS.get(keep, f"Keep {keep:.0%}")


def _retitle() -> None:
    title = clean_label(st.session_state["task_title"])
    with text.noting(), state.editing() as task:
        task.title = title


@st.dialog("Tasks", width="medium")
def _task_list() -> None:
    st.subheader("Yours")
    saved = state.saved_tasks()
    if not saved:
        st.caption("None yet. Add photos to a new task, or change a sample, and it is kept here.")
    for one in saved:
        with st.container(horizontal=True, vertical_alignment="center", key=f"task_{one.id}"):
            with st.container(gap=None):
                st.text(one.title)
                changed = f"{datetime.fromtimestamp(one.changed):%d %b %Y, %H:%M}"
                st.caption(f"{count(one.classes, 'class', 'classes')} · {count(one.images, 'photo')} · {changed}")
            _open_button(one.id)
            with st.popover("Delete", type="tertiary"):
                st.markdown(f"Delete **{plain(one.title)}** and its copies of your photos?")
                if st.button("Delete for good", key=f"delete_{one.id}", type="primary"):
                    state.delete(one.id)
                    st.rerun()
    st.subheader("Samples")
    for name, title in SAMPLES.items():
        with st.container(horizontal=True, vertical_alignment="center", key=f"task_{name}"):
            st.text(title, width="stretch")
            _open_button(name)
    st.subheader("From a file")
    label = f"A task that was downloaded from the Classify page ({task_file.SUFFIX})"
    if file := st.file_uploader(label, key=f"task_file_{uploads.round_of('task_file')}"):
        with text.noting():
            _import(file.getvalue(), file.name)
        uploads.release("task_file", [file])
        st.rerun()


def _import(data: bytes, name: str) -> None:
    task, checkpoint = task_file.read(data, name)
    if checkpoint:
        if not access.allowed("training"):
            raise InputError(f"{name} brings an encoder of its own, which this server doesn't take.")
        task_file.install_encoder(task, checkpoint)
    state.adopt(task)


def _open_button(reference: str) -> None:
    if st.button("Open", key=f"open_{reference}"):
        state.open_task(reference)
        st.rerun()
