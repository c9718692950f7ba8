"""The Find page, once the task has photos. Imported only when the model has loaded."""

import time
from typing import TYPE_CHECKING

import streamlit as st

from common import photo_choice, state, work
from common.text import count, plain, shortened
from fewshot.data.names import some
from fewshot.finder.learning import no_box_message
from fewshot.outlines.names import THRESHOLD
from find import downloads, editor, gallery
from find.results import Results

if TYPE_CHECKING:
    from streamlit.delta_generator import DeltaGenerator

_BOXES, _TAGS = "Boxes and counts", "Only tags"


def show(head: "DeltaGenerator") -> None:
    left, right = st.columns([1.15, 1], gap="medium")
    with right, st.container(horizontal=True, vertical_alignment="bottom"):
        about = "Tags from names alone take a fraction of the time that their boxes do."
        wanted = st.segmented_control(
            "Wanted", [_BOXES, _TAGS], default=_BOXES, required=True, help=about, **work.kept("wanted")
        )
        about = "A thing counts from this chance. Lower finds more, and more that is wrong."
        least = st.slider("Count from", 5, 95, round(100 * THRESHOLD), 5, "%d%%", help=about, **work.kept("threshold"))
    results = Results(least / 100, wanted == _TAGS)
    if st.session_state.pop("wants_next_photo", False):
        editor.open_next(results)

    with left:
        task = state.task()
        items = [item._replace(photo=task.photos[item.id].whole) for item in task.queries]
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            first_open = next((index for index, item in enumerate(items) if not results.is_done(item.id)), 0)
            opened = task.photos[items[photo_choice.choose(items, "find", lambda: first_open)].id]
            st.markdown(plain(shortened(opened.whole.short_name)), width="stretch")
            _ask(results, opened.id)
        editor.show(results, opened)
    with right:
        status, slot = st.container(), st.container()
        in_sight = gallery.show(results, opened)
        with status:
            _status(results)
    with head:
        downloads.show(results)

    if results.is_stopped:
        return
    time.sleep(0.05)  # the browser draws first
    if results.catch_up(opened, in_sight, slot):
        st.rerun()
    with slot:
        editor.prepare(results, opened)


def _ask(results: Results, opened_id: str) -> None:
    others = [id for id in results.to_check() if id != opened_id]
    about = "The photo that should teach most: its boxes are doubtful, or of classes that have few."
    next_id = others[0] if others else opened_id
    st.button("Next to check", help=about, disabled=not others, on_click=photo_choice.select, args=(next_id,))


def _status(results: Results) -> None:
    finder, total = results.finder, len(results.photos)
    if results.fault:
        st.info(plain(results.fault), icon=":material/info:")
    elif not results.task.classes:
        st.info("Type above what to find. A name is enough for everyday things.", icon=":material/info:")
    elif (waiting := len(results.waiting(results.photos))) or not finder:
        is_stopped = results.is_stopped
        with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="finding"):
            doing = "Stopped" if is_stopped else "Finding" if finder else "Learning"
            st.progress(1 - waiting / total, f"{doing}: {total - waiting:,} of {count(total, 'photo')}")
            st.button("Go on" if is_stopped else "Stop", on_click=results.set_stopped, args=(not is_stopped,))
    if finder:
        done = count(len(results.task.completed), "photo")
        ways = [f"Learnt from {done}: {some(finder.boxed_, 4)}."] if finder.boxed_ else []
        ways += [f"By name: {some(finder.named_, 4)}."] if finder.named_ else []
        st.caption(plain(" ".join(ways)))
        if missing := [one for one in results.task.classes if one not in (*finder.boxed_, *finder.named_)]:
            st.warning(plain(no_box_message(missing[0]) if len(missing) == 1 else _unboxed(missing)))


def _unboxed(labels: list[str]) -> str:
    return f"These classes have no box, and can't be found by their names: {some(labels)}. Box each in a photo."
