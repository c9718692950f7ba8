"""Encoders, shared by all browsers, and the current task's classifier and answers.

Torch is imported here only when needed, so that a page is drawn before the model has loaded.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import streamlit as st
from cachetools import LRUCache

from common import access, state, text
from fewshot.encoders.registry import ENCODERS, OFFLINE_ENCODER, checkpoint_path, trained_encoders
from fewshot.errors import DownloadError, InputError
from fewshot.progress import Progress

if TYPE_CHECKING:
    from fewshot.classifier.estimator import Answer, Classifier
    from fewshot.encoders.encoder import Encoder

T = TypeVar("T")


@dataclass
class _Loading:
    future: "Future[Encoder]" = field(init=False)
    downloaded: tuple[int, int] | None = None


# Loading runs in a thread of its own, so that a click doesn't cut a download short.
_LOADER = ThreadPoolExecutor(2, thread_name_prefix="load")
_LOADED: LRUCache[tuple[str, int], _Loading] = LRUCache(4)
_LOCK = threading.Lock()


def encoder_names() -> list[str]:
    """The shipped encoders, then trained ones unless those are closed to this visitor."""
    return [*ENCODERS, *(trained_encoders() if access.allowed("training") else ())]


def _load(name: str, loading: _Loading) -> "Encoder":
    from fewshot.encoders.loading import load_encoder

    return load_encoder(name, progress=lambda *amounts: setattr(loading, "downloaded", amounts))


def encoder(name: str | None = None) -> "Encoder":
    """The task's encoder, or another by name. Shows progress, and stops the page if it can't be had."""
    name = name or state.task().settings.encoder
    if name not in encoder_names():
        raise InputError(f"The encoder “{name}” is not on this machine. Choose another in the sidebar.")
    key = name, checkpoint_path(name).stat().st_mtime_ns
    with _LOCK:
        if (loading := _LOADED.get(key)) is None:
            loading = _LOADED[key] = _Loading()
            loading.future = _LOADER.submit(_load, name, loading)
    slot = st.empty()
    while not wait([loading.future], 0.2).done:
        if loading.downloaded:
            done, total = loading.downloaded
            slot.progress(
                done / total, f"Downloading {text.plain(name)}, once: {done / 1e6:.0f} of {total / 1e6:.0f} MB"
            )
        else:
            slot.progress(0.0, f"Loading {text.plain(name)}…")
    slot.empty()
    if error := loading.future.exception():
        with _LOCK:
            _LOADED.pop(key, None)
        if isinstance(error, DownloadError):
            _offer_offline(error)
    return loading.future.result()


def _offer_offline(error: DownloadError) -> None:
    text.show_error(error)
    with st.container(horizontal=True):
        switch = {"encoder": OFFLINE_ENCODER}
        st.button(f"Use {OFFLINE_ENCODER}", type="primary", on_click=state.change_settings, kwargs=switch)
        st.button("Try again")
    st.stop()


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Yields a function to call with (done, total). The bar appears only if the work takes a while."""
    slot, shown = st.empty(), time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - shown > 0.3:
            slot.progress(done / total, f"{label}: {done:,} of {total:,}")
            shown = time.monotonic()

    yield update
    slot.empty()


def remember(name: str, key: object, make: Callable[[], T]) -> T:
    """This browser's last result under `name`, made again when `key` changes."""
    held = st.session_state.get(f"remembered_{name}")
    if held is None or held[0] != key:
        held = st.session_state[f"remembered_{name}"] = key, make()
    return held[1]


def classifier(metric: str | None = None) -> "Classifier":
    """Fitted to the task's examples, in their order, with its metric or another. Stops the page if too few."""
    task = state.task()
    if len(task.filled_classes()) < 2:
        st.info("This needs examples of at least two classes.", icon=":material/info:")
        st.page_link("classify/page.py", label="Add them on the Classify page", icon=":material/arrow_forward:")
        st.stop()
    loaded, metric = encoder(), metric or task.settings.metric

    def fit() -> "Classifier":
        from fewshot.classifier.estimator import Classifier

        with progress_bar("Reading the examples") as progress:
            return Classifier.from_task(task, loaded, progress, metric=metric)

    examples = [(item.photo.key, item.photo.name, item.label) for item in task.examples]
    return remember(f"classifier_{metric}", (loaded, task.settings, examples), fit)


def answers(model: "Classifier") -> "list[Answer | InputError]":
    """One for each of the task's queries, in their order."""
    photos = [item.photo for item in state.task().queries]

    def classify() -> "list[Answer | InputError]":
        with progress_bar("Classifying") as progress:
            return list(model.answers(photos, progress))

    return remember("answers", (model, [(photo.key, photo.name) for photo in photos]), classify)
