"""Widgets that show a value which is kept elsewhere, such as the task's title or one of its settings."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st


def mirror(name: str, value: object, save: Callable[[Any], object], among: Sequence[object] = ()) -> dict[str, Any]:
    """Keywords for a widget that shows `value`, and calls `save` with what the user changes it to.

    `among` are the options of a select box or of radio buttons, which take an index in the place of a value.

    When the value changes by other means, a new widget takes the old one's place. Until the browser has drawn that it
    goes on sending the old value, as with each frame of the camera, and the same widget would take this for an edit.
    """
    widgets: dict[str, tuple[int, object]] = st.session_state.setdefault("mirrors", {})
    number, first = widgets.setdefault(name, (0, value))
    if st.session_state.get(f"{name}_{number}", first) != value or (among and first not in (*among, None)):
        number, first = widgets[name] = number + 1, value
    key = f"{name}_{number}"
    start = {"options": among, "index": among.index(first) if first in among else None} if among else {"value": first}
    return {**start, "key": key, "on_change": lambda: save(st.session_state[key])}
