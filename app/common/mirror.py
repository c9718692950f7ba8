"""Widgets that show a value which is kept elsewhere, such as the task's title or one of its settings."""

from collections.abc import Callable
from typing import Any

import streamlit as st


def mirror(name: str, value: object, save: Callable[[Any], object]) -> dict[str, Any]:
    """Keywords for a widget that shows `value`, and calls `save` with what the user changes it to.

    When the value changes by other means, a new widget takes the old one's place. Until the browser has drawn that it
    goes on sending the old value, as with each frame of the camera, and the same widget would take this for an edit.
    """
    rounds: dict[str, int] = st.session_state.setdefault("mirror_rounds", {})
    if st.session_state.get(f"{name}_{rounds.setdefault(name, 0)}", value) != value:
        rounds[name] += 1
    key = f"{name}_{rounds[name]}"
    st.session_state.setdefault(key, value)
    return {"key": key, "on_change": lambda: save(st.session_state[key])}
