"""The Classify page's live camera. Only recorded frames are stored or cached."""

import base64
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import streamlit as st

from common import components, encoders, fitted, state, text
from common.text import count
from fewshot.data.names import NONE_OF_THESE
from fewshot.errors import InputError
from fewshot.photos.sources import as_photo
from fewshot.tasks.task import Task


def show() -> None:
    st.caption("Hold a class's button while you show the camera that thing from a few sides.")
    st.session_state["camera_encoder"] = encoders.current()
    if len(fitted.usable_classes()) > 1:
        fitted.classifier()  # now, with its progress in sight
    st.fragment(_live)(_outside())


def _outside() -> object:
    """What the rest of the page shows. A frame redraws only the camera, so it has to ask for more when this changes."""
    return state.line(), state.task().history, list(st.session_state.get("notes", ()))


def _live(drawn: object) -> None:
    from fewshot.classifier.live import Steadied

    with text.noting():
        state.reload()
    if _outside() != drawn:
        st.rerun()
    task, shares, verdict = state.task(), {}, "Record two classes to see answers."
    if len(fitted.usable_classes()) > 1:
        model, steadied = fitted.classifier(), st.session_state.setdefault("steadied", Steadied())
        if frame := st.session_state.pop("frame", None):
            with suppress(InputError):
                steadied.update(model.answer(frame), time.monotonic())
        shares = {label: share for label, share in steadied.shares.items() if label is None or label in task.classes}
        best = max(shares, key=shares.__getitem__, default="…")
        verdict = NONE_OF_THESE if best is None else best
    sizes, recording = Counter(item.label for item in task.examples), st.session_state.get("recording")
    if recording:
        sizes[recording.label] += len(recording.frames)
    classes = [
        {"label": label, "share": shares.get(label, 0), "examples": count(sizes[label], "example")}
        for label in task.classes
    ]
    components.mount(Path(__file__).with_name("camera"), {"classes": classes, "verdict": verdict}, _act)


def _act(action: dict[str, Any]) -> None:
    if action["do"] == "class":
        state.apply(f"Added the class {action['label']}", Task.add_classes, [action["label"]])
        return
    name = f"camera {datetime.now():%H.%M.%S.%f}"[:-4] + ".jpg"
    frame = st.session_state["frame"] = replace(as_photo(base64.b64decode(action["jpeg"]), name), is_passing=True)
    if (recording := st.session_state.get("recording")) and recording.label != action["record"]:
        finish_recording()
    if (label := action["record"]) in state.task().classes:
        from fewshot.classifier.live import Recording

        if "recording" not in st.session_state:
            examples = [item.photo for item in state.task().examples_of(label)]
            st.session_state["recording"] = Recording(st.session_state["camera_encoder"], label, examples)
        with text.noting():
            st.session_state["recording"].offer(frame)


def finish_recording() -> None:
    """One press of a button is one step of the task's history."""
    if (recording := st.session_state.get("recording")) and (frames := recording.frames):
        what = f"Recorded {count(len(frames), 'example')} of {recording.label}"
        state.apply(what, Task.add_examples, frames, [recording.label] * len(frames))
    st.session_state.pop("recording", None)
