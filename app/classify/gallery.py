"""The Classify page's queries and their answers."""

from typing import TYPE_CHECKING

import streamlit as st

from classify import detail, downloads, review
from common import models, pictures, state, text, uploads
from common.text import count, percent, plain
from fewshot.classifier.report import NONE_OF_THESE
from fewshot.errors import InputError
from fewshot.tasks.task import Item, Task

if TYPE_CHECKING:
    from fewshot.classifier.estimator import Answer, Classifier

Pairs = list[tuple[Item, "Answer"]]

_ALL, _UNKNOWN = 0, 1  # filters that no class's name can be mistaken for
_ORDERS = ("Least certain first", "Most certain first", "Newest first", "By class")


def show() -> None:
    task = state.task()
    with st.container(horizontal=True):
        st.subheader("2. Photos to classify")
        source = uploads.source_picker("Add photos", "query_source", label_visibility="collapsed")
    uploads.intake("queries", "Photos to classify", uploads.add_queries, source)
    if len(task.filled_classes()) < 2:
        so_far = f"Only **{plain(task.filled_classes()[0])}** has one so far." if task.examples else ""
        waiting = f"{count(len(task.queries), 'photo')} will then be classified." if task.queries else ""
        st.info(f"Add examples of at least two classes. {so_far} {waiting}", icon=":material/info:")
        return
    with st.container():  # holds whatever progress bars come and go, so that what follows keeps its place
        model = models.classifier()
        pairs = _answered(model)
    chosen = _toolbar(model, pairs)
    review.show(model)
    if not task.queries:
        st.info("Ready. Drop photos above, and their labels appear here.", icon=":material/check_circle:")
    grid = st.grid(min_column_width=160, border=True, key="gallery")
    shown = pictures.page_of(chosen, "query_page", 12)
    pictures.prefetch([photo for item, answer in shown for photo in (item.photo, task.examples[answer.closest].photo)])
    for number, (item, answer) in enumerate(shown):
        with grid.container(gap="xxsmall", key=f"card_{number}"):
            _card(item, answer, task)


def _answered(model: "Classifier") -> Pairs:
    pairs = []
    for item, answer in zip(state.task().queries, models.answers(model), strict=True):
        if isinstance(answer, InputError):
            text.show_error(answer)
            st.button("Remove it", key=f"drop_{item.id}", on_click=state.apply, args=(Task.remove, item, "queries"))
        else:
            pairs.append((item, answer))
    return pairs


def _toolbar(model: "Classifier", pairs: Pairs) -> Pairs:
    filters: dict[int | str, str] = {_ALL: "All classes", _UNKNOWN: NONE_OF_THESE}
    filters |= {label: label for label in state.task().filled_classes()}
    with st.container(horizontal=True, vertical_alignment="center"):
        only = st.selectbox("Show", filters, format_func=filters.__getitem__, label_visibility="collapsed", width=150)
        order = st.selectbox(
            "Order", _ORDERS, label_visibility="collapsed", width=190, key="order", persist_state="session"
        )
        downloads.show(model, pairs)
        with st.popover("Clear", type="tertiary", disabled=not pairs):
            st.button(f"Remove all {count(len(pairs), 'photo')}", on_click=state.apply, args=(Task.clear_queries,))
    chosen = [pair for pair in pairs if only in (_ALL, pair[1].label if pair[1].known else _UNKNOWN)]
    summary = [count(len(pairs), "photo") if only == _ALL else f"{len(chosen):,} of {count(len(pairs), 'photo')}"]
    if checked := [answer.known and item.label == answer.label for item, answer in chosen if item.label is not None]:
        summary.append(f"{sum(checked):,} right of the {len(checked):,} whose class is known")
    with st.container(horizontal=True, vertical_alignment="center"):
        if taught := state.last_taught():
            summary.append(f"{plain(taught[0].photo.name)} is now an example of **{plain(taught[1])}**.")
            st.caption(" · ".join(summary), width="content")
            st.button(
                "Undo", on_click=state.apply, args=(Task.unteach, *taught), type="tertiary", icon=":material/undo:"
            )
        elif pairs:
            st.caption(" · ".join([*summary, "Click ✓, or the right class, to make a photo an example."]))
    if order == "Newest first":
        return chosen[::-1]
    if order == "By class":
        return sorted(chosen, key=lambda pair: (not pair[1].known, pair[1].label, -pair[1].confidence))
    return sorted(chosen, key=lambda pair: (pair[1].known, pair[1].confidence), reverse=order == "Most certain first")


def _card(item: Item, answer: "Answer", task: Task) -> None:
    pictures.show(item.photo)
    truth = f" :red-badge[really {plain(item.label)}]" * (item.label not in (None, answer.label))
    st.markdown(detail.verdict(answer) + truth)
    st.caption(plain(item.photo.name), wrap=False)
    with st.container(gap=None):
        for label, share in answer.runners_up:
            st.button(
                f":small[:gray[{plain(label)} {plain(percent(share))}]]",
                key=f"teach_{item.id}_{label}",
                on_click=state.teach,
                args=(item, label),
                type="tertiary",
                size="small",
                help=f"Correct it: make this an example of {plain(label)}",
            )
    with st.container(
        horizontal=True, vertical_alignment="center", horizontal_alignment="distribute", wrap=False, gap=None
    ):
        closest = task.examples[answer.closest].photo
        pictures.show(closest, 32)
        confirm = (
            f"Confirm it: make this an example of {plain(answer.label)}. On the left is its closest example so far."
        )
        st.button(
            "✓", key=f"confirm_{item.id}", on_click=state.teach, args=(item, answer.label), help=confirm, size="small"
        )
        if st.button("Open", key=f"open_{item.id}", size="small"):
            detail.show(item.photo.digest, task.queries.index(item))
