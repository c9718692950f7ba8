"""The browser's current task. Its id is in the address, so a refresh or a restart finds it again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import streamlit as st

from common import access, text
from fewshot.data.names import clean_label
from fewshot.errors import InputError
from fewshot.tasks import store as task_store
from fewshot.tasks.samples import SAMPLES, sample_task
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Item, Task

_FIRST = next(iter(SAMPLES))
_NEW = "new"


def restore() -> None:
    """Read the task afresh at the top of every run, since another browser may have changed it."""
    reference = st.session_state.get("reference") or st.query_params.get("task", _FIRST)
    try:
        _become(reference)
    except InputError as error:
        text.note(error)
        _become(_FIRST)


def task() -> Task:
    return st.session_state["task"]


def reference() -> str:
    """A stored task's id, a sample's name, or "new"."""
    return st.session_state["reference"]


def open_task(reference: str = _NEW) -> None:
    """Switch to a stored task, a sample or an empty one. The last two take over the encoder in use."""
    st.session_state["encoder_in_use"] = task().settings.encoder
    with text.noting():
        _become(reference)


def adopt(new: Task) -> None:
    """Store a task that was made elsewhere, such as an episode, and switch to it."""
    _become(str(task_store.create(new).id))


@contextmanager
def editing() -> Iterator[Task]:
    """Change the task and save it. The first change to a sample or an empty task stores a copy."""
    current = task()
    if current.id is None:
        yield current
        adopt(replace(current, title=current.title.replace("Sample: ", "My copy: ")))
    else:
        with task_store.edit(current.id) as fresh:
            yield fresh
        _become(current.id)


def apply(change: Callable[..., object], *arguments: Any) -> None:
    """A callback that calls one of Task's methods, such as `Task.remove_class`, and saves."""
    with text.noting(), editing() as current:
        change(current, *arguments)


def teach(query: Item, label: str) -> None:
    apply(Task.teach, query, label)
    st.session_state["taught"] = query, clean_label(label)


def last_taught() -> tuple[Item, str] | None:
    """The query that was just made an example, and its class, while that can still be undone."""
    taught = st.session_state.get("taught")
    newest = task().examples[-1:]
    return taught if taught and newest and (newest[0].id, newest[0].label) == (taught[0].id, taught[1]) else None


def change_settings(**changes: Any) -> None:
    with text.noting(), editing() as current:
        current.settings = replace(current.settings, **changes)


def saved_tasks() -> list[task_store.Listing]:
    """On a shared server, only those whose address this browser has opened."""
    seen = st.session_state.get("seen_tasks", ())
    return [one for one in task_store.list_tasks() if access.allowed("tasks") or one.id in seen]


def delete(task_id: str) -> None:
    with text.noting():
        task_store.delete(task_id)
    if task_id == reference():
        open_task(_FIRST)


def _become(reference: str) -> None:
    if reference == _NEW or reference in SAMPLES:
        current = Task("My task") if reference == _NEW else sample_task(reference)
        current.settings = replace(
            current.settings, encoder=st.session_state.get("encoder_in_use", TaskSettings.encoder)
        )
    else:
        current = task_store.load(reference)
        st.session_state.setdefault("seen_tasks", set()).add(reference)
    st.session_state.update(task=current, reference=reference)
    if st.query_params.get("task", _FIRST) != reference:
        st.query_params["task"] = reference
