"""The Classify page's queries and their answers."""

import io
from typing import TYPE_CHECKING

import streamlit as st

from fewshot.datasets import Found
from fewshot.errors import InputError
from fewshot.report import COLUMNS, answer_row, write_csv
from fewshot.tasks import Item, Task
from ui import detail, models, pictures, state, text, uploads
from ui.text import count, percent, plain

if TYPE_CHECKING:
    from fewshot.classifier import Answer, Classifier

_ALL = "All classes"
_ORDERS = ("Newest first", "Least certain first", "By class")


def show() -> None:
    task = state.task()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("2. Photos to classify")
        source = st.segmented_control(
            "Add photos",
            uploads.SOURCES,
            default="Files",
            required=True,
            key="query_source",
            label_visibility="collapsed",
        )
    uploads.intake("queries", "Photos to classify", _add, source)
    if len(task.filled_classes()) < 2:
        so_far = f"Only **{plain(task.filled_classes()[0])}** has one so far." if task.examples else ""
        waiting = f"{count(len(task.queries), 'photo')} will then be classified." if task.queries else ""
        st.info(f"Add examples of at least two classes. {so_far} {waiting}", icon=":material/info:")
        return
    model = models.classifier()
    if not task.queries:
        st.info("Ready. Drop photos above, and their labels appear here.", icon=":material/check_circle:")
        return
    pairs = []
    for item, answer in zip(task.queries, models.answers(model), strict=True):
        if isinstance(answer, InputError):
            text.show_error(answer)
            st.button("Remove it", key=f"drop_{item.id}", on_click=state.apply, args=(Task.remove, item, "queries"))
        else:
            pairs.append((item, answer))
    chosen = _toolbar(model, pairs)
    grid = st.grid(min_column_width=160, border=True, key="gallery")
    shown = pictures.page_of(chosen, "query_page")
    pictures.prefetch([photo for item, answer in shown for photo in (item.photo, task.examples[answer.closest].photo)])
    for item, answer in shown:
        with grid.container(gap="xxsmall"):
            _card(item, answer, task)


def _add(found: Found) -> None:
    state.task().check_room(len(found.photos))
    if good := uploads.usable(found):
        with state.editing() as task:
            task.add_queries(list(good.values()))


def _toolbar(model: "Classifier", pairs: "list[tuple[Item, Answer]]") -> "list[tuple[Item, Answer]]":
    def as_csv() -> bytes:
        write_csv(buffer := io.StringIO(), COLUMNS, (answer_row(answer, model.example_names_) for _, answer in pairs))
        return buffer.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8

    with st.container(horizontal=True, vertical_alignment="center"):
        only = st.selectbox("Show", [_ALL, *state.task().filled_classes()], label_visibility="collapsed", width=160)
        order = st.selectbox(
            "Order", _ORDERS, label_visibility="collapsed", width=190, key="order", persist_state="session"
        )
        st.download_button("CSV", as_csv, "predictions.csv", "text/csv", icon=":material/download:", on_click="ignore")
        with st.popover("Clear", type="tertiary"):
            st.button(f"Remove all {count(len(pairs), 'photo')}", on_click=state.apply, args=(Task.clear_queries,))
    chosen = [pair for pair in pairs if only in (_ALL, pair[1].label)]
    summary = count(len(pairs), "photo") if only == _ALL else f"{len(chosen):,} of {count(len(pairs), 'photo')}"
    if checked := [item.label == answer.label for item, answer in chosen if item.label is not None]:
        summary += f" · {sum(checked):,} right of the {len(checked):,} whose class is known"
    st.caption(summary)
    if order == "Least certain first":
        return sorted(chosen, key=lambda pair: pair[1].confidence)
    if order == "By class":
        return sorted(chosen, key=lambda pair: (pair[1].label, -pair[1].confidence))
    return chosen[::-1]


def _card(item: Item, answer: "Answer", task: Task) -> None:
    pictures.show(item.photo)
    colour = "green" if answer.confidence >= 0.8 else "orange"
    verdict = f"**{plain(answer.label)}** :{colour}-badge[{plain(percent(answer.confidence))}]"
    if item.label not in (None, answer.label):
        verdict += f" :red-badge[really {plain(item.label)}]"
    st.markdown(verdict)
    st.caption(plain(item.photo.name), wrap=False)
    st.caption(" · ".join(plain(f"{label} {percent(share)}") for label, share in answer.runners_up), wrap=False)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
        closest = task.examples[answer.closest].photo
        pictures.show(closest, 32)
        st.caption("closest", help=f"The most similar example: {plain(closest.name)}")
        if st.button("Open", key=f"open_{item.id}", type="tertiary"):
            detail.show(item.photo.digest, task.queries.index(item))
