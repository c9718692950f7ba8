"""What can be taken away from the Classify page. Each file is made only when its button is pressed."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import streamlit as st
from pathvalidate import sanitize_filename

from common import state, text
from fewshot.classifier.report import COLUMNS, answer_row, sorted_zip
from fewshot.errors import FewshotError
from fewshot.storage.tables import csv_bytes
from fewshot.tasks import file as task_file
from fewshot.tasks.task import Item

if TYPE_CHECKING:
    from fewshot.classifier.estimator import Answer, Classifier


def _offer(label: str, make: Callable[[], bytes], name: str, icon: str, help: str, disabled: bool = False) -> None:
    st.download_button(
        label, make, name, icon=f":material/{icon}:", help=help, disabled=disabled, on_click="ignore", width="stretch"
    )


def show(model: "Classifier", pairs: "list[tuple[Item, Answer]]") -> None:
    task, photos, answers = state.task(), [item.photo for item, _ in pairs], [answer for _, answer in pairs]
    stem = sanitize_filename(task.title) or "task"

    def as_csv() -> bytes:
        return csv_bytes(COLUMNS, (answer_row(answer, model.example_names_) for answer in answers))

    with st.popover("Download", icon=":material/download:"):
        _offer("Answers as CSV", as_csv, f"{stem}.csv", "table", "A row for each photo.", not pairs)
        in_folders = partial(sorted_zip, photos, answers)
        _offer("Photos sorted by label", in_folders, f"{stem}.zip", "folder_zip", "A folder for each label.", not pairs)
        about = "All its photos and settings, to open on another machine or give to `fewshot classify`."
        _offer("The task as one file", partial(task_file.pack_task, task), stem + task_file.SUFFIX, "package_2", about)
        if st.button("The classifier as ONNX…", icon=":material/deployed_code:", width="stretch"):
            _onnx(model)


@st.dialog("Export to ONNX", width="medium")
def _onnx(model: "Classifier") -> None:
    from fewshot.classifier.onnx_export import SNIPPET, to_onnx

    st.markdown("One file with the resizing, the model and your class names inside. It runs without this app:")
    st.code(SNIPPET)
    if model.refine:
        st.caption("The file answers for one photo at a time, so photos don't learn from each other there.")
    try:
        with st.spinner("Exporting, which takes up to a minute…", show_time=True):
            data = to_onnx(model)
    except FewshotError as error:
        text.show_error(error)
    else:
        label = f"Download classifier.onnx ({len(data) / 1e6:.0f} MB)"
        st.download_button(label, data, "classifier.onnx", type="primary", on_click="ignore")
