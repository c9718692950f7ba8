"""The browser's current task. Its id is in the address, so a refresh, a restart or Back finds it again."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import streamlit as st

from common import access, text, work
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.errors import InputError
from fewshot.photos.sources import content_digest
from fewshot.tasks import store as task_store
from fewshot.tasks.contents import UNTITLED
from fewshot.tasks.record import to_record
from fewshot.tasks.samples import SAMPLES, sample_task
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task

_FIRST = next(iter(SAMPLES))
_NEW = "new"
_OWN_SALT = task_store.new_id()  # for the ids of adopted tasks, where all browsers are one person's


def restore() -> None:
    """Read the task afresh at the top of every run, since another browser may have changed it.

    A hidden widget binds the task to the address. At a change of page, Streamlit drops the part of the address of any
    widget that the browser hasn't mounted. So this one is never folded away, as the sidebar can be, and if the page
    changes while it is still loading, the task is put back.
    """
    if is_put := st.session_state.pop("switched", False):
        st.session_state["task"] = "" if reference() == _FIRST else reference()
    wanted = st.text_input("Task id", **work.kept("task")).strip() or _FIRST
    try:
        _load(wanted)
    except InputError as error:
        text.note(error)
        _switch(_FIRST)
        st.rerun()
    if is_put:
        st.query_params.update({})  # sends the address, which Streamlit may believe that the browser still has
    elif wanted != _FIRST and "task" not in st.query_params:
        st.session_state["switched"] = True
        st.rerun()


def task() -> Task:
    return st.session_state["current_task"]


def reference() -> str:
    """A stored task's id, a sample's name, or "new"."""
    return st.session_state["reference"]


def open_task(reference: str = _NEW) -> None:
    """Switch to a stored task, a sample or an empty one. The last two take over the encoder in use."""
    st.session_state["encoder_in_use"] = task().settings.encoder
    text.dismiss_notes()
    with text.noting():
        _switch(reference)


def adopt(new: Task, with_any_pile: bool = False) -> None:
    """Store a task that was made elsewhere, such as in a file, and switch to it.

    A copy that was stored before serves if it is unchanged or, `with_any_pile`, has only gained photos to classify.
    """
    salt = st.session_state.setdefault("salt", task_store.new_id()) if access.is_shared() else _OWN_SALT
    record = to_record(new)
    for number in itertools.count():
        stored = task_store.create(new, content_digest(f"{salt} {number} {record}".encode())[: task_store.ID_LENGTH])
        if with_any_pile:
            stored.remove_photos([item for item in stored.queries if not (item.said or item.said_of_group)])
        if to_record(stored) == record:
            text.dismiss_notes()
            _switch(str(stored.id))
            return


@contextmanager
def editing(what: task_store.Naming) -> Iterator[Task]:
    """Change and save the task, as one step of its history. A sample or an empty task is first stored as a copy."""
    current = task()
    if (task_id := current.id) is None:  # a second click, or a run that was cut short, must come to the same copy
        copy = replace(current, title=current.title.replace("Sample: ", "My copy: "))
        task_id = str(task_store.create(copy, st.session_state["draft_id"]).id)
    with task_store.edit(task_id, what, seen=current) as fresh:
        yield fresh
    _switch(task_id)


def apply(what: str, change: Callable[..., object], *arguments: Any) -> None:
    """A callback that calls one of Task's methods, such as `Task.remove_class`, and saves."""
    with text.noting(), editing(what) as current:
        change(current, *arguments)


def change_settings(**changes: Any) -> None:
    with text.noting(), editing("Changed the settings") as current:
        current.settings = replace(current.settings, **changes)


def travel(way: Callable[..., None], *arguments: object) -> None:
    """A callback for the store's `undo`, `redo` and `forget_history`."""
    with text.noting():
        way(reference(), *arguments)
        reload()


def reload() -> None:
    """Take in what has been stored since the top of this run."""
    if task().id:
        _load(reference())


def version() -> tuple[str, ...]:
    """The ids of the steps that led to the task as it is, the latest last."""
    return task().history.version


def saved_tasks() -> list[task_store.Listing]:
    """On a shared server, only those whose address this browser has opened."""
    seen = st.session_state.get("seen_tasks", ())
    return [one for one in task_store.list_tasks() if access.allowed("tasks") or one.id in seen]


def delete(task_id: str) -> None:
    with text.noting():
        task_store.delete(task_id)
        if task_id == reference():
            open_task(_FIRST)


def _switch(reference: str) -> None:
    is_other = reference != st.session_state.get("reference")
    _load(reference)
    if is_other or reference == _FIRST:
        st.session_state["switched"] = True


def _load(reference: str) -> None:
    if reference == _NEW or reference in SAMPLES:
        current = Task(UNTITLED) if reference == _NEW else sample_task(reference)
        current.settings = TaskSettings(st.session_state.get("encoder_in_use", DEFAULT_ENCODER), refine=True)
        if reference != st.session_state.get("reference"):
            st.session_state["draft_id"] = task_store.new_id()
    else:
        current = task_store.load(reference)
        st.session_state.setdefault("seen_tasks", set()).add(reference)
    st.session_state.update(current_task=current, reference=reference)


def line() -> str:
    """The same for a new task and for the copy that its first change stores."""
    return task().id or st.session_state["draft_id"]


def scoped(name: str) -> str:
    """A key of the session's state that belongs to this task, so that what it holds isn't carried into another."""
    return f"{name}_{line()}"
