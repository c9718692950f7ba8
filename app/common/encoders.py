"""Encoders, shared by all browsers. Torch is imported only when one is needed, so that a page is drawn first."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import streamlit as st
from cachetools import LRUCache
from streamlit.delta_generator import DeltaGenerator

from common import access, state, text
from common.text import plain
from fewshot.encoders.registry import (
    DEFAULT_ENCODER,
    ENCODERS,
    OFFLINE_ENCODER,
    QUICK_ENCODER,
    checkpoint_path,
    named_family,
    trained_encoders,
)
from fewshot.errors import DownloadError, InputError

if TYPE_CHECKING:
    from fewshot.encoders.encoder import Encoder


@dataclass
class _Loading:
    future: "Future[Encoder]" = field(init=False)
    downloaded: tuple[int, int] | None = None
    has_stand_in: bool = False

    def show(self, slot: DeltaGenerator, name: str, more: str = "") -> None:
        done, total = self.downloaded or (0, 1)
        doing = (
            f"Downloading {name}, once: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB."
            if self.downloaded
            else f"Loading {name}…"
        )
        slot.progress(done / total, plain(f"{doing} {more}"))


# Loading runs in a thread of its own, so that a click doesn't cut a download short.
_LOADER = ThreadPoolExecutor(2, thread_name_prefix="load")
_LOADED: LRUCache[tuple[str, int], _Loading] = LRUCache(4)
_LOCK = threading.Lock()


def names() -> list[str]:
    """The shipped encoders, then trained ones unless those are closed to this visitor."""
    return [*ENCODERS, *(trained_encoders() if access.allowed("training") else ())]


def identity(name: str) -> tuple[str, int]:
    """Differs for another encoder that has taken the same name."""
    if named_family(name) and access.allowed("training"):
        return name, 0
    if name not in names():
        raise InputError(
            f"The model “{name}” is not on this machine, or is closed to visitors. Choose another in the sidebar."
        )
    return name, checkpoint_path(name).stat().st_mtime_ns


def is_current(known: tuple[str, int]) -> bool:
    with suppress(InputError):
        return identity(known[0]) == known
    return False


def current() -> "Encoder":
    """The task's encoder or, while the default is still being downloaded, the quick one."""
    name = state.task().settings.encoder
    if name == DEFAULT_ENCODER and _is_late(loading := _start(name)):
        stand_in = by_name(QUICK_ENCODER)
        if (slot := st.session_state.pop("banner_slot", None)) is not None:
            with slot:
                st.fragment(_banner, run_every=None if loading.future.done() else 1)(loading, loading.future.done())
        return stand_in
    return by_name(name)


def by_name(name: str) -> "Encoder":
    """Shows progress, and stops the page if it can't be had."""
    loading, slot = _start(name), st.empty()
    while not wait([loading.future], 0.2).done:
        loading.show(slot, "the model" if name == DEFAULT_ENCODER else name)
    slot.empty()
    if error := loading.future.exception():
        _forget(name)
        if isinstance(error, DownloadError):
            _offer_offline(error)

    from fewshot.runtime.devices import idle_gpus

    for fault in idle_gpus(loading.future.result().device):
        text.note_once(f"{fault} The work is done on the processor instead.")
    return loading.future.result()


def _start(name: str) -> _Loading:
    def load() -> "Encoder":
        from fewshot.encoders.loading import load_encoder, needs_download

        loading.has_stand_in = name == DEFAULT_ENCODER and needs_download(name)
        return load_encoder(name, progress=lambda *amounts: setattr(loading, "downloaded", amounts))

    with _LOCK:
        if (key := identity(name)) not in _LOADED:
            loading = _LOADED[key] = _Loading()
            loading.future = _LOADER.submit(load)
        return _LOADED[key]


def _forget(name: str) -> None:
    with _LOCK:
        _LOADED.pop(identity(name), None)


def _is_late(loading: _Loading) -> bool:
    slot = st.empty()
    while not loading.has_stand_in and not wait([loading.future], 0.1).done:
        loading.show(slot, "the model")
    slot.empty()
    return loading.has_stand_in and (not loading.future.done() or isinstance(loading.future.exception(), DownloadError))


def _banner(loading: _Loading, had_ended: bool) -> None:
    meanwhile = "Until then the fastest model answers, without class names."
    if not loading.future.done():
        loading.show(st.empty(), "the most accurate model", meanwhile)
    elif not had_ended:
        st.rerun()
    else:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning(plain(f"The most accurate model's download stopped. {meanwhile}"), width="stretch")
            if st.button("Go on downloading"):
                _forget(DEFAULT_ENCODER)
                st.rerun()


def _offer_offline(error: DownloadError) -> None:
    text.show_error(error)
    with st.container(horizontal=True):
        switch = {"encoder": OFFLINE_ENCODER}
        st.button("Use the offline model", type="primary", on_click=state.change_settings, kwargs=switch)
        st.button("Try again", on_click=_forget, args=(DEFAULT_ENCODER,))
    st.stop()
