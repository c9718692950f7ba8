"""Widgets that show a value which is kept elsewhere, such as the task's title or one of its settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st


@dataclass
class _Widget:
    number: int  # among the widgets that have had this place
    first: object  # the value that it was made with
    shown: object  # the last value that it is known to have had in the browser


def mirror(name: str, value: object, save: Callable[[Any], object], among: Sequence[object] = ()) -> dict[str, Any]:
    """Keywords for a widget that shows `value`, and calls `save` with what the user changes it to.

    `among` are the options of a select box or of radio buttons, which take an index in the place of a value.

    When the value changes by other means, a new widget takes the old one's place. Until the browser has drawn that it
    goes on sending the old widget's value, as with each frame of the camera. Streamlit has forgotten that value by
    then and reports a change, so only a value that the widget did not already show counts as an edit.
    """
    widgets: dict[str, _Widget] = st.session_state.setdefault("mirrors", {})
    widget = widgets.setdefault(name, _Widget(0, value, value))
    is_current = st.session_state.get(f"{name}_{widget.number}", widget.first) == value
    if not is_current or (among and widget.first not in (*among, None)):
        widget = widgets[name] = _Widget(widget.number + 1, value, value)
    key, first, widget.shown = f"{name}_{widget.number}", widget.first, value

    def save_edit() -> None:
        if (sent := st.session_state[key]) != widget.shown:
            widget.shown = sent
            save(sent)

    start = {"options": among, "index": among.index(first) if first in among else None} if among else {"value": first}
    return {**start, "key": key, "on_change": save_edit}
