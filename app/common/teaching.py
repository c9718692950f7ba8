"""A person's word on photos, from whichever page it is given."""

from collections.abc import Sequence

import streamlit as st

from common import state, text
from common.text import count
from fewshot.data.names import NONE_OF_THESE
from fewshot.tasks.task import Item, Task


def teach(items: Sequence[Item], label: str | None, is_new: bool = False) -> None:
    """Give queries a class, or with None say that they are of none."""
    which = text.shortened(items[0].photo.short_name) if len(items) == 1 else count(len(items), "photo")
    if label is None:
        state.apply(f"{which}: {NONE_OF_THESE.lower()}", Task.refuse, items)
    else:
        state.apply(f"{which}: {label}", Task.teach, items, label, is_new)


def confirm(shown: Sequence[tuple[Item, str | None]]) -> None:
    """Each photo gets the class that it was shown with, and one that was refused stays refused."""
    with text.noting(), state.editing(f"Confirmed {count(len(shown), 'photo')}") as task:
        for label in dict.fromkeys(label for _, label in shown):
            items = [item for item, own in shown if own == label]
            task.refuse(items) if label is None else task.teach(items, label)


def it_is_a(items: Sequence[Item], key: str, label: str = "It is a…") -> bool:
    """A box to choose or type a class in. True once that has been done."""
    classes = state.task().classes
    chosen = st.selectbox(
        label, classes, None, key=key, accept_new_options=True, placeholder="Choose a class, or type a new one"
    )
    if chosen is not None:
        teach(items, chosen, chosen not in classes)
        del st.session_state[key]
    return chosen is not None
