"""Choosing a labelled data set: the task, the samples, an upload, or a folder on the server."""

from dataclasses import dataclass
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from common import access, models, state, text, uploads
from common.text import count, plain
from fewshot.data.labelled import Labelled
from fewshot.errors import InputError
from fewshot.splits import default_part, read_dataset, read_uploaded
from fewshot.tasks.samples import SAMPLES, sample_task

TASK, SAMPLE, UPLOAD, SERVER = "This task", "Samples", "Upload", "Server folder"

_LAYOUTS = "A folder for each class, or train, val and test folders of those, or CSV or JSON split lists."


@dataclass(frozen=True)
class Picked:
    source: str
    key: object  # differs whenever the content may
    parts: dict[str, Labelled]
    path: Path | None = None  # only for a folder on the server


def pick(
    key: str, *, with_task: bool = False, default: str | None = None, switch: DeltaGenerator | None = None
) -> Picked | None:
    """The chosen data, or None while the user has yet to give any. An upload or a folder is shared by all pages.

    `switch` is where the choice of source is drawn, if not above the rest.
    """
    sources = [TASK] * with_task + [SAMPLE, UPLOAD] + [SERVER] * access.allowed("paths")
    source = (switch or st).segmented_control(
        "Data", sources, default=default or sources[0], required=True, key=f"{key}_source", persist_state="session"
    )
    if source == UPLOAD:
        return _upload(key)
    if source == SERVER:
        return _server_folder(key)
    task = state.task() if source == TASK else sample_task(next(iter(SAMPLES)))
    content = [(item.photo.key, item.label) for item in (*task.examples, *task.queries)]
    return Picked(source, (content, len(task.examples)), {"all": task.labelled()})


def choose_part(picked: Picked, key: str) -> tuple[str, Labelled]:
    """One part of the data, with a line on its size."""
    part = default_part(picked.parts)
    if len(picked.parts) > 1:
        part = st.segmented_control("Part", list(picked.parts), default=part, required=True, key=f"{key}_part")
    data = picked.parts[part]
    st.caption(f"{count(len(data.photos), 'image')} in {count(len(set(data.labels)), 'class', 'classes')}")
    return part, data


def show_problems(problems: list[str]) -> None:
    if problems:
        with st.expander(f"Passed over ({len(problems):,})", icon=":material/warning:"):
            st.text("\n".join(problems[:200]))


def _upload(key: str) -> Picked | None:
    held: Picked | None = st.session_state.get("uploaded_data")
    if held:
        st.button(
            "Replace the upload", icon=":material/upload:", on_click=st.session_state.pop, args=("uploaded_data",)
        )
        return held
    kind = st.radio("Upload", ("A zip", "A folder"), horizontal=True, label_visibility="collapsed", key=f"{key}_kind")
    with st.container(key=f"{key}_upload"):
        files = st.file_uploader(
            "Labelled images",
            accept_multiple_files="directory" if kind == "A folder" else True,
            key=f"{key}_files_{kind}_{uploads.round_of(key)}",
            label_visibility="collapsed",
        )
    st.caption(_LAYOUTS)
    if files:
        try:
            parts = read_uploaded((file.name, file.getvalue()) for file in files)
        except InputError as error:
            text.show_error(error)
            return None
        st.session_state["uploaded_data"] = Picked(UPLOAD, [file.file_id for file in files], parts)
        uploads.release(key, files)
        st.rerun()
    return None


def _server_folder(key: str) -> Picked | None:
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        typed = st.text_input("Folder, zip or list", key="data_path", persist_state="session", help=plain(_LAYOUTS))
        if st.button(":material/refresh:", key=f"{key}_reread", help="Read it again"):
            st.session_state["data_reads"] = st.session_state.get("data_reads", 0) + 1
    if not (typed := typed.strip().strip("\"'")):  # file managers copy a path with quotes
        st.caption(f"Type a path on the machine that runs this app. {_LAYOUTS}")
        return None
    reading = typed, st.session_state.get("data_reads")
    try:
        with st.spinner("Reading the folder…"):
            parts = models.remember("server_data", reading, lambda: read_dataset(typed))
    except InputError as error:
        text.show_error(error)
        return None
    return Picked(SERVER, reading, parts, Path(typed).expanduser().absolute())
