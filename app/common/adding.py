"""Putting uploads into the task, and saying which classes were found in them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import streamlit as st

from common import state, text, uploads, work
from common.text import count, plain
from fewshot.data.dataset import Dataset, dataset_of, no_usable_image
from fewshot.data.finding import find_uploads
from fewshot.data.labelled import Labelled
from fewshot.data.labels import READINGS, WHOLE, Layout
from fewshot.data.names import near_twins, with_counts
from fewshot.data.zips import CODE_PAGES
from fewshot.photos.sources import Photo
from fewshot.photos.thumbnails import problems
from fewshot.progress import counted
from fewshot.tasks.task import Item


class Added(NamedTuple):
    """An upload of examples, while its report is shown. Its files are kept only if it can be read another way."""

    line: str
    summary: str
    hints: list[str]
    others: dict[str, list[str]]
    files: uploads.Files
    items: list[Item]
    new_classes: list[str]
    choices: dict[str, str]
    needs_code_page: bool


def add_queries(files: uploads.Files) -> list[Photo]:
    """Add the photos that open, and return them. Those that came in class folders are scored against these."""
    found = find_uploads(files)
    text.note(*found.problems)
    state.task().check_room(found.photos)
    layout = Layout(found.places)
    truths = layout.labels("folders") if layout.has_class_folders else [None] * len(found.photos)
    if len(set(filter(None, truths))) < 2 and not set(truths) & set(state.task().classes):
        truths = [None] * len(truths)
    if good := _readable(found.photos, found.problems):
        with state.editing(f"Added {count(len(good), 'photo')}") as task:
            task.add_queries(list(good.values()), [truths[index] for index in good])
    return list(good.values())


def add_examples(target: str | None, files: uploads.Files, replacing: Added | None = None, **choices: str) -> None:
    """To one class or, with no `target`, to those that the files' places give, by the `classes` and `code_page`."""
    found = find_uploads(files, choices.get("code_page"))
    dataset = (
        Dataset({WHOLE: Labelled(found.photos, [target] * len(found.photos))}, found.problems)
        if target
        else dataset_of(found, choices.get("classes"))
    )
    examples = dataset.examples()
    text.note(*examples.problems)
    if not replacing:
        state.task().check_room(examples.photos, examples.labels)
    if not (good := _readable(examples.photos, examples.problems)):
        return
    photos, labels = list(good.values()), [examples.labels[index] for index in good]
    with state.editing(
        f"Added {count(len(good), 'example')}" if not replacing else "Read the classes another way"
    ) as task:
        if replacing:
            task.remove(replacing.items, "examples")
            for label in set(replacing.new_classes) - set(task.filled_classes()):
                task.remove_class(label)
        before, classes = len(task.examples), len(task.classes)
        refusals = task.add_examples(photos, labels)
    text.note(*refusals)
    if not dataset.is_loose:
        text.note(*map(no_usable_image, sorted(set(examples.labels) - set(task.filled_classes()))))
    if not target:
        needs_page = bool(dataset.misspelled or choices.get("code_page"))
        hints = list(dict.fromkeys([*dataset.hints(), *near_twins(task.classes)]))
        kept, new = files if dataset.others or needs_page else [], (task.examples[before:], task.classes[classes:])
        st.session_state["added"] = Added(
            state.line(), with_counts(labels, 6), hints, dataset.others, kept, *new, choices, needs_page
        )


def show_report() -> None:
    added: Added | None = st.session_state.get("added")
    if added is None or added.line != state.line():
        return

    def again(**changes: str) -> None:
        uploads.deliver(added.files, lambda files: add_examples(None, files, added, **added.choices | changes))

    with st.container(border=True, key="added_report", gap="xsmall"):
        st.markdown(f"Found {plain(added.summary)}.")
        for hint in added.hints:
            st.caption(f":orange[{plain(hint)}]")
        for reading, labels in added.others.items():
            st.caption(f"Or {READINGS[reading]}, which gives {plain(with_counts(labels, 4))}.")
            st.button(
                "Read it that way", key=f"read_{reading}", on_click=again, kwargs={"classes": reading}, size="small"
            )
        if added.needs_code_page:
            st.session_state["code_page"] = added.choices.get("code_page")
            code_page_box("code_page", on_change=lambda: again(code_page=st.session_state["code_page"]))
        st.button("Close", key="close_report", type="tertiary", on_click=st.session_state.pop, args=("added", None))


def code_page_box(key: str, **options: Any) -> str | None:
    label, pages = "The language of the computer that made the zip", list(CODE_PAGES)
    return st.selectbox(label, pages, None, CODE_PAGES.__getitem__, key=key, **options)


def _readable(photos: Sequence[Photo], explained: list[str]) -> dict[int, Photo]:
    """The photos that open, by their index. Each of the others gets a note."""
    with work.progress_bar("Checking the files") as progress:
        faults = list(counted(problems(photos), len(photos), progress))
    text.note(*filter(None, faults), *["There were no images in that upload."] * (not photos and not explained))
    return {index: photo for index, (photo, fault) in enumerate(zip(photos, faults, strict=True)) if not fault}
