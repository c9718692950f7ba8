"""The box in which class names are typed."""

import streamlit as st

from common import state, text
from fewshot.data.name_lists import parse_names
from fewshot.data.names import near_twins, some
from fewshot.tasks.task import Task


def show(label: str, placeholder: str, key: str = "typed_names") -> None:
    key, about = state.scoped(key), "With commas between them, in any language. No photo is needed."
    st.text_input(
        label, placeholder=placeholder, key=key, on_change=_add_names, args=(key,), help=about, persist_state="session"
    )


def _add_names(key: str) -> None:
    """A list that can't be read stays in the box, to be put right."""

    def what(before: Task, after: Task) -> str:
        added = after.classes[len(before.classes) :]
        return f"Added {some(added, 3)}" if added else f"Described {some(names, 3)}"

    with text.noting():
        if names := parse_names(st.session_state[key]):
            with state.editing(what) as task:
                task.add_classes(names)
                for name, description in names.items():
                    if description != name:
                        task.describe(name, description)
            text.note(*near_twins(state.task().classes))
        st.session_state[key] = ""
