"""The bar at the bottom of the window: messages and Undo stay in sight, however far the page is scrolled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from common import components, state
from common.text import dismiss_notes, plain
from fewshot.tasks import store as task_store
from fewshot.tasks.history import History, Step

_SHOWN_NOTES = 200
_SHOWN_STEPS = 30
_BUTTONS_WIDTH = 160  # pixels


def show() -> None:
    notes, history = st.session_state.get("notes"), state.task().history
    if not notes and not history.steps():
        return
    with st.bottom, st.container(gap="xxsmall", key="bar"):
        if notes:
            _notes(notes)
        if history.steps():
            _history(history)


def _notes(notes: list[str]) -> None:
    lines = [plain(line) for line in notes[:_SHOWN_NOTES]]
    lines += [f"… and {len(notes) - len(lines):,} more."] * (len(notes) > len(lines))
    with st.container(horizontal=True, key="notes_box", wrap=False, vertical_alignment="center"):
        with st.container(height=140 if len(lines) > 4 else "content", border=False):
            st.warning("  \n".join(lines), icon=":material/warning:")
        st.button("Dismiss", on_click=dismiss_notes, type="tertiary")


def _history(history: History) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ways = {"undo": history.past, "redo": history.future}
        with st.container(width=_BUTTONS_WIDTH):
            data = {way: steps[-1]._asdict() if steps else None for way, steps in ways.items()}
            components.mount(Path(__file__).with_name("undo"), data, _travel)
        with st.popover("History", type="tertiary", size="small", key="history", on_change="rerun"):
            if st.session_state.get("history"):
                _steps(history)
        last = history.past[-1].what if history.past else "Everything is undone."
        st.caption(plain(last), wrap=False)


def _travel(action: dict[str, Any]) -> None:
    state.travel(task_store.undo if action["do"] == "undo" else task_store.redo, action["step"])


def _steps(history: History) -> None:
    if history.past:
        st.caption("Click a change to undo it and those above it.")
    for count, step in enumerate(reversed(history.past[-_SHOWN_STEPS:]), 1):
        _step_button(step, task_store.undo, *history.version[-count:])
    if undone := history.shelved + history.future:
        st.caption("These are undone. Click one to make it again.")
    for step in reversed(undone[-_SHOWN_STEPS:]):
        _step_button(step, task_store.redo, step.id)
    with st.popover("Forget the history", key="forgetting"):
        st.markdown("Nothing can be undone after this, and photos that have left the task are erased.")
        forget = task_store.forget_history, history
        st.button("Forget it for good", type="primary", on_click=state.travel, args=forget)


def _step_button(step: Step, way: Callable[..., None], *step_ids: str) -> None:
    key = f"{way.__name__}_from_list_{step.id}"
    st.button(plain(step.what), key=key, type="tertiary", on_click=state.travel, args=(way, *step_ids))
