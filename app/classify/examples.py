"""The Classify page's classes and their examples."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from common import links, pictures, scenes, state, text, uploads
from common.text import count, plain
from fewshot.data.finding import Found
from fewshot.tasks.task import Item, Task

Flags = list[tuple[DeltaGenerator, list[Item]]]

_FLAGGED = 5
_BY_NAME = "A class per file or folder"
_HINTS = {
    "Files": "Each file becomes a class named after it. In a zip, each folder does.",
    "Folder": "Each folder inside it becomes a class.",
}


def show() -> Flags:
    """Returns a place under each class's name, for `flag` to fill once the rest of the page is drawn."""
    task, flags = state.task(), []
    st.container(horizontal=True).subheader("1. Examples")
    if task.classes:
        flags = _class_list(task)
    else:
        st.caption("Drop one photo of each class, such as cat.jpg and dog.jpg.")
    with st.container(border=True):
        source = uploads.source_picker("Add examples", "example_source", width="stretch")
        choices = task.classes if source == "Camera" else [_BY_NAME, *task.classes]
        target = st.selectbox(
            "Add to",
            choices,
            index=None if source == "Camera" else 0,
            accept_new_options=True,
            placeholder="Choose a class, or type a new one",
            key=f"example_target_{source == 'Camera'}_{state.reference() if task.id else ''}",
            help="Choose a class, or type the name of a new one.",
        )
        if target is None:
            st.caption("Name the class first, and the camera opens.")
            return flags
        uploads.intake("examples", "Example photos", partial(_add, None if target == _BY_NAME else target), source)
        if target == _BY_NAME:
            st.caption(_HINTS[source])
    return flags


def flag(flags: Flags) -> None:
    """Point out the examples that hold several objects, among each listed class's newest."""
    for slot, items in flags:
        if found := scenes.ambiguous(items[-_FLAGGED:]):
            about = f"{plain(found[0].photo.name)} seems to show several things. Say which one you meant."
            if slot.button(":orange[:small[Several objects?]]", key=f"flag_{found[0].id}", type="tertiary", help=about):
                links.to_objects(found[0].photo)


def _add(target: str | None, found: Found) -> None:
    labels = [target] * len(found.photos) if target else found.labels()
    state.task().check_room(len(found.photos), labels)
    good = uploads.usable(found)
    if good:
        with state.editing() as task:
            text.note(*task.add_examples(list(good.values()), [labels[index] for index in good]))
    missing = {*labels, *([] if target else found.empty_classes())} - set(state.task().filled_classes())
    loose = {label for label, alone in zip(labels, found.is_loose(), strict=True) if alone}
    text.note(*(f"The class “{label}” has no usable image, so it was left out." for label in sorted(missing - loose)))


def _class_list(task: Task) -> Flags:
    flags = []
    labels = pictures.page_of(task.classes, "class_page", 10)
    members = {label: task.examples_of(label) for label in labels}
    pictures.prefetch([items[0].photo for items in members.values() if items])
    with st.container(key="classes", gap="xsmall"):
        for label, items in members.items():
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                if items:
                    pictures.show(items[0].photo, 52)
                with st.container(gap=None):
                    st.markdown(f"**{plain(label)}**")
                    st.caption(
                        count(len(items), "example") if items else ":orange[Empty, so left out. Add an example.]"
                    )
                    flags.append((st.empty(), items))
                if st.button("Edit", key=f"edit_{label}", type="tertiary", icon=":material/edit:"):
                    _edit_class(label)
    return flags


@st.dialog("Edit a class", width="medium", on_dismiss="rerun")
def _edit_class(label: str) -> None:
    with st.form("rename_class", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Class name", label, max_chars=255, help="Give another class's name to merge the two.")
        if st.form_submit_button("Rename") and name.strip():
            state.apply(Task.rename_class, label, name)
            st.rerun()
    items = pictures.page_of(state.task().examples_of(label), "example_page", 12)
    pictures.prefetch([item.photo for item in items])
    grid = st.grid(min_column_width=140, border=True)
    for item in items:
        with grid.container(gap="xsmall"):
            pictures.show(item.photo)
            name_field(item, "examples")
            remove = (Task.remove, item, "examples")
            st.button("Remove", key=f"remove_{item.id}", on_click=state.apply, args=remove, type="tertiary")
    with st.popover("Remove this class", icon=":material/delete:"):
        if st.button(f"Remove it and its {count(len(state.task().examples_of(label)), 'example')}", type="primary"):
            state.apply(Task.remove_class, label)
            st.rerun()


def name_field(item: Item, role: str) -> None:
    key = f"name_{role}_{item.id}"

    def rename() -> None:
        state.apply(Task.rename, item, role, st.session_state[key])

    st.text_input("Photo name", item.photo.name, key=key, on_change=rename, label_visibility="collapsed")
