"""Taking in files, folders, zips and camera shots."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from common import models, state, text
from fewshot.data.finding import Found, find_uploads
from fewshot.photos.sources import Photo
from fewshot.photos.thumbnails import problems

SOURCES = ("Files", "Folder", "Camera")


def source_picker(label: str, key: str, **options: Any) -> str:
    return st.segmented_control(label, SOURCES, default=SOURCES[0], required=True, key=key, **options)


def intake(key: str, label: str, take: Callable[[Found], object], source: str = "Files") -> None:
    """An upload widget that hands what arrives to `take`, then empties itself and reruns the page."""
    widget = f"{key}_{source}_{round_of(key)}"
    files: list[Any]
    with st.container(key=f"{key}_upload"):
        if source == "Camera":
            shot = st.camera_input(label, key=widget, label_visibility="collapsed", resolution="1080p")
            files = [shot] if shot else []
        elif source == "Folder":
            files = st.file_uploader(label, accept_multiple_files="directory", key=widget, label_visibility="collapsed")
        else:
            files = st.file_uploader(label, accept_multiple_files=True, key=widget, label_visibility="collapsed")
    if not files:
        return
    found = find_uploads((file.name, file.getvalue()) for file in files)
    text.note(*found.problems)
    if not found.photos and not found.problems:
        text.note("There were no images in that upload.")
    with text.noting():
        take(found)
    release(key, files)
    st.rerun()


def release(key: str, files: list[Any]) -> None:
    """Empty an upload widget whose key ends in `round_of(key)`. Streamlit would hold the bytes all session."""
    if context := get_script_run_ctx():
        for file in files:
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)  # type: ignore[attr-defined]
    st.session_state[f"{key}_round"] = round_of(key) + 1


def round_of(key: str) -> int:
    return st.session_state.get(f"{key}_round", 0)


def add_queries(found: Found) -> list[Photo]:
    """Add the photos that open to the task's queries, and return them."""
    state.task().check_room(len(found.photos))
    if good := list(usable(found).values()):
        with state.editing() as task:
            task.add_queries(good)
    return good


def usable(found: Found) -> dict[int, Photo]:
    """The photos that open, by their index. Each of the others gets a note."""
    good, faults = {}, []
    with models.progress_bar("Checking the files") as progress:
        for index, fault in enumerate(problems(found.photos)):
            if fault:
                faults.append(fault)
            else:
                good[index] = found.photos[index]
            progress(index + 1, len(found.photos))
    text.note(*faults)
    return good
