"""The dialog that opens, deletes and imports tasks."""

from datetime import datetime

import streamlit as st

from common import access, pictures, state, text, uploads
from common.text import count, plain
from fewshot.data.names import some
from fewshot.encoders.registry import named_family
from fewshot.errors import InputError
from fewshot.tasks import file as task_file
from fewshot.tasks.samples import SAMPLES
from fewshot.tasks.task import Task


@st.dialog("Tasks", width="medium")
def show() -> None:
    st.subheader("Yours")
    saved = state.saved_tasks()
    if not saved:
        st.caption("None yet. Add photos to a new task, or change a sample, and it is kept here.")
    for one in saved:
        with st.container(horizontal=True, vertical_alignment="center", key=f"task_{one.id}"):
            if one.task and one.task.photos:
                pictures.show(next(iter(one.task.photos.values())).whole, 56)
            with st.container(gap=None):
                st.text(one.task.heading if one.task else one.title)
                changed = f"{datetime.fromtimestamp(one.changed):%d %b %Y, %H:%M}"
                st.caption(plain(" · ".join([*_facts(one.task), changed])))
            _open_button(one.id)
            with st.popover("Delete", type="tertiary", key=f"deleting_{one.id}"):
                st.markdown(
                    f"Delete **{plain(one.task.heading if one.task else one.title)}** and its copies of your photos?"
                )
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


def _facts(task: Task | None) -> list[str]:
    if task is None:
        return []
    classes = some(task.classes, 4) if task.heading == task.title else count(len(task.classes), "class", "classes")
    return [classes or "No classes yet", count(task.photo_count(), "photo")]


def _import(data: bytes, name: str) -> None:
    task, checkpoint = task_file.read(data, name)
    if checkpoint:
        if not access.allowed("training"):
            raise InputError(f"{name} brings an encoder of its own, which this server doesn't take.")
        task_file.install_encoder(task, checkpoint)
    elif not access.allowed("training") and named_family(task.settings.encoder):
        raise InputError(f"{name} uses {task.settings.encoder}, which this server doesn't take.")
    state.adopt(task)


def _open_button(reference: str) -> None:
    if st.button("Open", key=f"open_{reference}"):
        state.open_task(reference)
        st.rerun()
