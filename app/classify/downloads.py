"""What can be taken away from the Classify page. Each file is made only when its button is pressed."""

from functools import partial

import streamlit as st
from pathvalidate import sanitize_filename

from common import fitted, state, text
from common.offers import offer
from fewshot.classifier.report import COLUMNS, csv_row, outcome_record, sorted_zip
from fewshot.errors import FewshotError
from fewshot.storage.tables import csv_bytes
from fewshot.tasks import file as task_file
from fewshot.tasks.task import Task


def show() -> None:
    menu = st.popover("Download", icon=":material/download:", key="download", on_change="rerun")
    if menu.open:
        with menu:
            _menu(state.task())
    if dialog := st.session_state.pop("download_dialog", None):
        dialog()


def _menu(task: Task) -> None:
    (model, outcomes), stem = fitted.outcomes(), sanitize_filename(task.heading, max_len=80) or "task"
    examples = model.example_names_ if model else []

    def as_csv() -> bytes:
        return csv_bytes(COLUMNS, (csv_row(outcome_record(one, examples)) for one in outcomes))

    offer("Answers as CSV", as_csv, f"{stem}.csv", "table", "A row for each photo, and who labelled it.", not outcomes)
    about = "A folder for each label, and a table of who labelled what."
    slot = st.container()
    located = st.checkbox(
        "With the places where the photos were taken",
        help="GPS positions are left out of the sorted photos and the task's file unless you ask.",
    )
    with slot:
        pack = partial(sorted_zip, outcomes, examples, located)
        offer("Photos sorted by label", pack, f"{stem}.zip", "folder_zip", about, not outcomes)
        about = "All its photos and settings, to open on another machine or give to `fewshot classify`."
        offer(
            "The task as one file",
            partial(task_file.pack_task, task, located),
            stem + task_file.SUFFIX,
            "package_2",
            about,
        )
    for label, icon, dialog in (
        ("The classifier as ONNX…", "deployed_code", _onnx),
        ("Serve it over HTTP…", "api", _serve),
    ):
        chosen = {"download": False, "download_dialog": dialog}
        st.button(
            label,
            icon=f":material/{icon}:",
            width="stretch",
            disabled=not model,
            on_click=st.session_state.update,
            args=(chosen,),
        )


@st.dialog("Serve this task", width="medium")
def _serve() -> None:
    st.markdown("Other programs can send it photos. Save the task, then start the service beside the file:")
    st.download_button(
        "Download task.fewshot", partial(task_file.pack_task, state.task()), "task.fewshot", on_click="ignore"
    )
    st.code("fewshot serve task.fewshot --port 8000", "sh")
    st.code("curl -F files=@photo.jpg http://localhost:8000/classify", "sh")
    st.caption("It gives the same answers as this page, and stores no photo. The page /docs describes it.")


@st.dialog("Export to ONNX", width="medium")
def _onnx() -> None:
    from fewshot.classifier.onnx_export import SNIPPET, to_onnx

    model = fitted.classifier()
    st.markdown("One file with the resizing, the model and your classes inside. ONNX Runtime runs it:")
    st.code(SNIPPET)
    if model.good_ is not None:
        st.caption("It also has the outputs `score` and, with a DINOv2 encoder, `fault_map`.")
    try:
        with st.spinner("Exporting, which takes up to a minute…", show_time=True):
            data = to_onnx(model)
    except FewshotError as error:
        text.show_error(error)
    else:
        label = f"Download classifier.onnx ({len(data) / 1e6:.0f} MB)"
        st.download_button(label, data, "classifier.onnx", type="primary", on_click="ignore")
