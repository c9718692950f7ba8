"""Choosing a labelled data set: the task, the samples, an upload, or a folder on the server."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from common import access, adding, state, text, uploads, work
from common.text import count, plain
from fewshot.data.dataset import Dataset, dataset_of, open_dataset
from fewshot.data.finding import find_uploads
from fewshot.data.labelled import Labelled
from fewshot.data.labels import READINGS
from fewshot.data.names import with_counts
from fewshot.errors import InputError
from fewshot.photos.sources import content_digest
from fewshot.splits import default_part, parts_of
from fewshot.tasks.samples import SAMPLES, sample_task

TASK, SAMPLE, UPLOAD, SERVER = "This task", "Samples", "Upload", "Server folder"

_LAYOUTS = "A folder for each class, or train, val and test folders of those, or CSV or JSON split lists."


@dataclass(frozen=True)
class Picked:
    source: str
    key: object  # differs whenever the content may
    parts: dict[str, Labelled]
    path: Path | None = None  # only for a folder on the server
    choices: dict[str, str] = field(default_factory=dict)  # how it was read: `classes` and `code_page`


def pick(
    key: str, *, with_task: bool = False, default: str | None = None, switch: DeltaGenerator | None = None
) -> Picked | None:
    """The chosen data, or None while the user has yet to give any. An upload or a folder is shared by all pages.

    `switch` is where the choice of source is drawn, if not above the rest.
    """
    sources = [TASK] * with_task + [SAMPLE, UPLOAD] + [SERVER] * access.allowed("paths")
    source = (switch or st).segmented_control(
        "Data", sources, default=default or sources[0], required=True, **work.kept(f"{key}_source")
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
        part = st.segmented_control("Part", list(picked.parts), default=part, required=True, **work.kept(f"{key}_part"))
    data = picked.parts[part]
    st.caption(
        f"{count(len(data.photos), 'image')} in {plain(with_counts(data.labels, 4))}",
        help=plain(with_counts(data.labels, 100)),
    )
    return part, data


def show_problems(problems: list[str]) -> None:
    if problems:
        with st.expander(f"Passed over ({len(problems):,})", icon=":material/warning:"):
            st.text("\n".join(problems[:200]))


def _upload(key: str) -> Picked | None:
    if held := st.session_state.get("uploaded_data"):
        st.button(
            "Replace the upload", icon=":material/upload:", on_click=st.session_state.pop, args=("uploaded_data", None)
        )
        files = [file for _, part in held for file in part]
        content = [mark for mark, _ in held]
        return _read(
            UPLOAD,
            content,
            "The upload",
            lambda classes=None, code_page=None: dataset_of(find_uploads(files, code_page), classes),
        )
    kind = st.radio("Upload", ("A zip", "A folder"), horizontal=True, label_visibility="collapsed", key=f"{key}_kind")

    def hold(files: uploads.Files) -> None:
        st.session_state.setdefault("uploaded_data", []).append((secrets.token_hex(8), files))

    uploads.intake(key, "Labelled images", hold, "Folder" if kind == "A folder" else "Files")
    st.caption(_LAYOUTS)
    return None


def _read(
    source: str, content: object, name: str, read: Callable[..., Dataset], path: Path | None = None
) -> Picked | None:
    """With a choice for whatever could be read another way."""
    mark, held = content_digest(repr(content).encode())[:8], st.session_state
    choices = {kind: chosen for kind in ("classes", "code_page") if (chosen := held.get(f"{kind}_{mark}"))}
    try:
        with st.spinner("Reading the data…"):
            usual = work.remember("usual_data", content, read)
            dataset = work.remember("chosen_data", (content, choices), lambda: read(**choices)) if choices else usual
        if usual.others:
            readings = {usual.reading: usual.examples().labels} | usual.others
            words = {
                reading: f"{READINGS[reading].capitalize()}: {with_counts(labels, 3)}"
                for reading, labels in readings.items()
            }
            st.selectbox(
                "Read the classes as",
                [None, *usual.others],
                format_func=lambda one: words[one or usual.reading],
                key=f"classes_{mark}",
                persist_state="session",
            )
        if usual.misspelled:
            adding.code_page_box(key=f"code_page_{mark}", persist_state="session")
        for hint in dataset.hints():
            st.caption(f":orange[{plain(hint)}]")
        return Picked(source, (content, choices), parts_of(dataset, name), path, choices)
    except InputError as error:
        text.show_error(error)
        return None


def _server_folder(key: str) -> Picked | None:
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        typed = st.text_input("Folder, zip or list", **work.kept("data_path"), help=plain(_LAYOUTS))
        if st.button(":material/refresh:", key=f"{key}_reread", help="Read it again"):
            st.session_state["data_reads"] = st.session_state.get("data_reads", 0) + 1
    if not (typed := typed.strip().strip("\"'")):  # file managers copy a path with quotes
        st.caption(f"Type a path on the machine that runs this app. {_LAYOUTS}")
        return None
    content = typed, st.session_state.get("data_reads")
    return _read(SERVER, content, typed, partial(open_dataset, typed), Path(os.path.abspath(os.path.expanduser(typed))))  # noqa: PTH100, PTH111
