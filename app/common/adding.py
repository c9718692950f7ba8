"""Putting uploads into the task, and saying which classes were found in them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import streamlit as st

from common import state, text, uploads, work
from common.mirror import mirror
from common.text import count, plain
from fewshot.data.dataset import Dataset, dataset_of, no_usable_image, with_folder_labels
from fewshot.data.finding import find_uploads
from fewshot.data.labelled import Labelled
from fewshot.data.labels import READINGS, WHOLE
from fewshot.data.names import NONE_OF_THESE, near_twins, with_counts
from fewshot.data.zips import CODE_PAGES
from fewshot.photos.sources import Photo
from fewshot.photos.thumbnails import problems
from fewshot.progress import counted
from fewshot.tasks.task import Task


class Added(NamedTuple):
    """An upload of examples, while its report is shown. Its files are kept only if it can be read another way."""

    step: str  # of the task's history: the report is shown only while that stands
    summary: str
    hints: list[str]
    others: dict[str, list[str]]
    files: uploads.Files
    annotations: set[str]  # the ids of those that it added
    new_classes: list[str]
    choices: dict[str, str]
    needs_code_page: bool


def add_queries(files: uploads.Files) -> list[str]:
    """Add the photos that open, and return their ids. Those that came in class folders are scored against these."""
    found = find_uploads(files)
    text.note(*found.problems)
    state.task().check_room(found.photos)
    photos, truths = with_folder_labels(found)
    if len(set(filter(None, truths))) < 2 and not set(truths) & set(state.task().classes):
        truths = [None] * len(truths)
    if not (good := _readable(photos, found.problems)):
        return []
    with state.editing(_what_was_added) as task:
        size = len(task.photos)
        ids = task.add_queries(list(good.values()), [truths[index] for index in good])
    if repeats := len(good) - (len(task.photos) - size):
        text.note(_repeated(repeats, "photo"))
    return ids


def add_examples(target: str | None, files: uploads.Files, replacing: Added | None = None, **choices: str) -> None:
    """To one class or, with no `target`, to those that the files' places give, by the `classes` and `code_page`.

    A test part, and photos that an export left unlabelled, join the photos to classify.
    """
    found = find_uploads(files, choices.get("code_page"))
    dataset = (
        Dataset({WHOLE: Labelled(found.photos, [target] * len(found.photos))}, found.problems)
        if target
        else dataset_of(found, choices.get("classes"))
    )
    examples, tests = dataset.examples(), dataset.kept_back()
    text.note(*examples.problems, *tests.problems)
    teaching = [*zip(examples.photos, examples.labels, strict=True), *((photo, None) for photo in dataset.strangers)]
    asking = [*zip(tests.photos, tests.labels, strict=True), *((photo, None) for photo in dataset.unlabelled)]
    asking += [(photo, NONE_OF_THESE) for photo in dataset.kept_back_strangers]
    photos = [photo for photo, _ in (*teaching, *asking)]
    if not replacing:
        state.task().check_room(photos, examples.labels)
    if not (good := set(_readable(photos, examples.problems).values())):
        return
    teaching, asking = ([pair for pair in pairs if pair[0] in good] for pairs in (teaching, asking))
    version = state.version()
    with state.editing("Read the classes another way" if replacing else _what_was_added) as task:
        if replacing:
            task.withdraw(replacing.annotations)
            for label in set(replacing.new_classes) - {item.label for item in task.annotated}:
                task.remove_class(label)
        before = task.copy()
        refusals = task.add_examples([photo for photo, _ in teaching], [label for _, label in teaching])
        task.add_queries([photo for photo, _ in asking], [label for _, label in asking])
    text.note(*refusals)
    new = [item for item in task.annotated if item.id not in before.annotations]
    if repeats := len(teaching) - len(new) - len(refusals):
        text.note(_repeated(repeats, "example"))
    if not dataset.is_loose and not target:
        text.note(*map(no_usable_image, sorted(set(examples.labels) - {label for _, label in teaching})))
    if not target and state.version() != version:
        needs_page = bool(dataset.misspelled or choices.get("code_page"))
        hints = list(dict.fromkeys([*dataset.hints(), *near_twins(task.classes)]))
        if tests.photos:
            hints.append(f"The test part teaches nothing: its {count(len(tests.photos), 'photo')} went to the pile.")
        st.session_state["added"] = Added(
            step=state.version()[-1],
            summary=with_counts([item.label for item in new if item.is_example], 6),
            hints=hints,
            others=dataset.others,
            files=files if dataset.others or needs_page else [],
            annotations={item.id for item in new},
            new_classes=task.classes[len(before.classes) :],
            choices=choices,
            needs_code_page=needs_page,
        )


def _repeated(number: int, noun: str) -> str:
    return f"Left out {count(number, noun)} that the task had already, or that came twice."


def _what_was_added(before: Task, after: Task) -> str:
    examples = sum(item.id not in before.annotations for item in after.annotated)
    photos = len(after.queries) - len(before.queries)
    parts = [count(number, noun) for number, noun in ((examples, "example"), (photos, "photo")) if number]
    return f"Added {' and '.join(parts)}" if parts else "Noted the classes of photos that were here already"


def show_report() -> None:
    added: Added | None = st.session_state.get("added")
    if added is None or added.step not in state.version():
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
            code_page_box(
                **mirror(
                    "code_page", added.choices.get("code_page"), lambda page: again(code_page=page), list(CODE_PAGES)
                )
            )
        st.button("Close", key="close_report", type="tertiary", on_click=st.session_state.pop, args=("added", None))


def code_page_box(**keywords: Any) -> str | None:
    keywords = {"options": list(CODE_PAGES), "index": None, "format_func": CODE_PAGES.__getitem__, **keywords}
    return st.selectbox("The language of the computer that made the zip", **keywords)


def _readable(photos: Sequence[Photo], explained: list[str]) -> dict[int, Photo]:
    """The photos that open, by their index. Each of the others gets a note."""
    with work.progress_bar("Checking the files") as progress:
        faults = list(counted(problems(photos), len(photos), progress))
    text.note(*filter(None, faults), *["There were no images in that upload."] * (not photos and not explained))
    return {index: photo for index, (photo, fault) in enumerate(zip(photos, faults, strict=True)) if not fault}
