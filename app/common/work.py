"""Long work on a page: its progress bar, and remembering its result."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import streamlit as st

from fewshot.progress import Progress

T = TypeVar("T")


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Yields a function to call with (done, total). The bar appears only if the work takes a while."""
    slot, shown = st.empty(), time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal shown
        if total and time.monotonic() - shown > 0.3:
            slot.progress(done / total, f"{label}: {done:,} of {total:,}")
            shown = time.monotonic()

    yield update
    slot.empty()


def give_way(*_: int) -> None:
    """A `Progress` that draws nothing. Touching the session's state ends this run if a click has begun another."""
    st.session_state.get("reference")


def remember(name: str, key: object, make: Callable[[], T], most: int = 1) -> T:
    """This browser's result under `name`, made again unless `key` is among the last `most`."""
    held = st.session_state.get(f"remembered_{name}", [])
    found = next((one for one in held if one[0] == key), None) or (key, make())
    st.session_state[f"remembered_{name}"] = [found, *(one for one in held if one is not found)][:most]
    return found[1]


def is_remembered(name: str, key: object) -> bool:
    return any(one[0] == key for one in st.session_state.get(f"remembered_{name}", []))


def kept(key: str) -> dict[str, Any]:
    """For a widget whose value must outlast a page switch and a refresh. It is held in the page's address."""
    return {"key": key, "bind": "query-params", "persist_state": "session"}
