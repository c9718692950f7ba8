"""A person's word on photos, from whichever page it is given."""

from collections import Counter
from collections.abc import Sequence

import streamlit as st

from common import class_box, state, text
from common.text import count
from fewshot.data.names import NONE_OF_THESE
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task


def which(items: Sequence[Item]) -> str:
    """The photos, as a step of the history names them."""
    return text.shortened(items[0].photo.short_name) if len(items) == 1 else count(len(items), "photo")


def teach(items: Sequence[Item], label: str | None, is_new: bool = False) -> None:
    """Give queries a class, or with None say that they are of none."""
    state.apply(f"{which(items)}: {label or NONE_OF_THESE.lower()}", Task.teach, items, label, is_new)


def name_group(items: Sequence[Item], label: str | None, is_new: bool) -> None:
    """Photos that a person has labelled one by one keep their labels, unless the group has no others."""
    if unseen := [item for item in items if not item.said]:
        state.apply(f"{which(unseen)}: {label or NONE_OF_THESE.lower()}", Task.name_group, unseen, label, is_new)
        return
    ((old_name, size),) = Counter(item.label for item in items).most_common(1)
    if 2 * size > len(items):
        teach([item for item in items if item.label == old_name], label, is_new)
    else:
        text.note("You have given this group's photos different labels. To change them, select them and move them.")


def confirm(shown: Sequence[tuple[Item, str | None]]) -> None:
    """Each photo gets the class that it was shown with, and one that was refused stays refused."""
    with text.noting(), state.editing(f"Confirmed {count(len(shown), 'photo')}") as task:
        for label in dict.fromkeys(label for _, label in shown):
            task.teach([item for item, own in shown if own == label], label)


def it_is_a(items: Sequence[Item], key: str, label: str = "Another class, or a new one…") -> bool:
    """A box to choose or type a class in. True once that has been done."""

    def choose(chosen: str | None, is_new: bool) -> None:
        teach(items, chosen, is_new)
        st.session_state["taught_in"] = key

    class_box.show(label, state.task().classes, choose, key)
    return st.session_state.pop("taught_in", None) == key
