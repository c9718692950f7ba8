"""Taking in files, folders, zips and camera shots.

What a widget receives goes straight into the browser's inbox, which any page's run works through. So a drop outlives
a click, a second drop or a page switch while it is being checked.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from common import state, text

SOURCES = ("Files", "Folder", "Camera")

_SLOTS = 6  # for each upload widget: the one in use, and its forerunners
_LINGER_SECONDS = 900

Files = list[tuple[str, bytes]]


class _Delivery(NamedTuple):
    files: Files
    take: Callable[[Files], object]
    line: str  # the task that it was dropped on


def source_picker(label: str, key: str, **options: Any) -> str:
    return st.segmented_control(
        label, SOURCES, default=SOURCES[0], required=True, key=key, persist_state="session", **options
    )


def intake(key: str, label: str, take: Callable[[Files], object], source: str = "Files") -> None:
    """An upload widget whose files are handed to `take` at the start of a run.

    A widget can be emptied only by putting a new one in its place, which would cut off a drop that is still on its
    way. So the old one stays for a while, out of sight.
    """
    current = round_of(key)
    retired: dict[int, tuple[str, float]] = st.session_state.setdefault(f"{key}_retired", {})
    lingering = {
        number: kind
        for number, (kind, at) in retired.items()
        if current - number < _SLOTS and time.monotonic() - at < _LINGER_SECONDS
    }
    with st.container(gap=None):
        slots = [st.container(key=f"{key}_slot_{slot}") for slot in range(_SLOTS)]
    for number, kind in (lingering | {current: source}).items():
        widget, shared = f"{key}_{kind}_{number}", {"label_visibility": "collapsed", "on_change": _receive}
        options: dict[str, Any] = shared | {"key": widget, "args": (key, widget, number, kind, take)}
        with slots[number % _SLOTS]:
            if kind != "Camera":
                st.file_uploader(label, accept_multiple_files="directory" if kind == "Folder" else True, **options)
            elif number == current:
                st.camera_input(label, resolution="1080p", **options)
    hidden = ", ".join(f".st-key-{key}_slot_{slot}" for slot in range(_SLOTS) if slot != current % _SLOTS)
    st.html(f"<style>{hidden} {{ display: none }}</style>")


def deliver(files: Files, take: Callable[[Files], object]) -> None:
    st.session_state.setdefault("inbox", []).append(_Delivery(files, take, state.line()))


def take_in() -> None:
    """Work through the inbox. A delivery leaves it only when it has been stored."""
    slot, inbox = st.container(), st.session_state.setdefault("inbox", [])
    if not (mine := [one for one in inbox if one.line == state.line()]):
        return
    for delivery in mine:
        with slot, text.noting():
            delivery.take(delivery.files)
        inbox[:] = [one for one in inbox if one is not delivery]
    st.rerun()


def _receive(key: str, widget: str, number: int, kind: str, take: Callable[[Files], object]) -> None:
    value, taken = st.session_state[widget], st.session_state.setdefault("taken", set())
    files = [
        one
        for one in (value if isinstance(value, list) else [value])
        if hasattr(one, "getvalue") and one.file_id not in taken
    ]
    if files:
        deliver([(file.name, file.getvalue()) for file in files], take)
        taken.update(file.file_id for file in files)
        st.session_state[f"{key}_retired"][number] = kind, time.monotonic()
        release(key, files, number)


def release(key: str, files: list[Any], number: int | None = None) -> None:
    """Empty an upload widget whose key ends in `round_of(key)`. Streamlit would hold the bytes all session."""
    if context := get_script_run_ctx():
        for file in files:
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)  # type: ignore[attr-defined]
    if number in (None, round_of(key)):
        st.session_state[f"{key}_round"] = round_of(key) + 1


def round_of(key: str) -> int:
    return st.session_state.get(f"{key}_round", 0)
