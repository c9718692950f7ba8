"""The Classify page's classes, their names and their examples."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from common import adding, fitted, links, pictures, scenes, state, text, uploads
from common.text import count, plain
from fewshot.data.name_lists import parse_names
from fewshot.data.names import clean_label, near_twins, some
from fewshot.tasks.task import Item, Role, Task

Slots = dict[str, DeltaGenerator]

_LISTED = 12
_FLAGGED = 5  # of a class's newest examples, that are looked into
_BY_NAME = "One per file or folder"


def show() -> Slots:
    """Returns a place under each class's name, for `annotate` to fill once the rest of the page is drawn."""
    task = state.task()
    st.subheader("Classes")
    about = "With commas between them, in any language. No photo is needed."
    st.text_input(
        "Type class names",
        placeholder="hat, shirt, shoes",
        key="typed_names",
        on_change=_add_names,
        help=about,
        persist_state="session",
    )
    with st.container():
        adding.show_report()
    with st.container():
        slots = _class_list(task)
    with st.expander("Add examples", expanded=True, key="add_examples"):
        source = uploads.source_picker("Add examples", "example_source", label_visibility="collapsed")
        target = _target(task, needs_one=source == "Camera")
        if target is None and source == "Camera":
            st.caption("Name the class first, and the camera opens.")
        else:
            uploads.intake("examples", "Example photos", partial(adding.add_examples, target), source)
    return slots


def annotate(slots: Slots) -> None:
    """Say which names count, and point out the examples that hold several objects."""
    task = state.task()
    model, usable = fitted.classifier(one_class=True) if fitted.can_classify() else None, fitted.usable_classes()
    named, given = model.names_used_ if model else [], task.given_examples()
    picked = {item.id for item, box in zip(task.examples, model.picked_boxes_, strict=True) if box} if model else set()
    for label, slot in slots.items():
        with slot.container(gap=None):
            if label not in usable:
                st.caption(":orange[Left out: add an example]")
            elif label in named and task.examples_of(label):
                st.caption(":green[Its name counts too]")
            items = [item for item in given if item.label == label][-_FLAGGED:]
            if found := [item for item in items if item.id in picked] or scenes.ambiguous(items * (len(usable) > 1)):
                words = "The name picked an object" if found[0].id in picked else "Several objects?"
                about = f"{plain(found[0].photo.name)} seems to show several things. See which one counts."
                if st.button(
                    f":orange[:small[{words}]]", key=f"flag_{found[0].id}", type="tertiary", size="small", help=about
                ):
                    links.to_objects(found[0].photo)


def _add_names() -> None:
    if names := parse_names(st.session_state["typed_names"]):
        with text.noting(), state.editing(f"Added {some(names, 3)}") as task:
            task.add_classes(names)
            for name, description in names.items():
                if description != name:
                    task.describe(name, description)
        text.note(*near_twins(state.task().classes))
    st.session_state["typed_names"] = ""


def _target(task: Task, needs_one: bool) -> str | None:
    """The class under "Add to". It stays through uploads and page switches, and follows a class that is renamed."""
    targets = st.session_state.setdefault("targets", {})
    label, was_class = targets.get(state.line(), (None, False))
    if was_class and label not in task.classes:
        text.note_once(f"The class “{label}” has been renamed or removed, so examples no longer go to it.")
        label = None
    targets[state.line()] = label, label in task.classes

    def choose() -> None:
        chosen = st.session_state["example_target"]
        targets[state.line()] = None if chosen in (None, _BY_NAME) else clean_label(chosen), False

    choices = list(dict.fromkeys([*[_BY_NAME] * (not needs_one), *task.classes, *filter(None, [label])]))
    st.session_state["example_target"] = label or (None if needs_one else _BY_NAME)
    about = "Each file becomes a class named after it, and so does each folder. Or choose a class, or type a new one."
    st.selectbox(
        "Add to",
        choices,
        None,
        accept_new_options=True,
        key="example_target",
        on_change=choose,
        help=about,
        placeholder="Choose or type a class",
    )
    return label


def _class_list(task: Task) -> Slots:
    labels, slots = task.classes, {}
    if len(labels) > _LISTED:
        wanted = st.text_input(
            "Search the classes",
            placeholder=f"Search {len(labels):,} classes",
            label_visibility="collapsed",
            key="class_search",
            persist_state="session",
        )
        labels = [label for label in labels if wanted.strip().casefold() in label.casefold()]
    members = {label: task.examples_of(label) for label in labels[:_LISTED]}
    pictures.prefetch([items[0].photo for items in members.values() if items])
    with st.container(key="classes", gap="xsmall"):
        for label, items in members.items():
            with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
                if items:
                    pictures.show(items[0].photo, 44)
                with st.container(gap=None):
                    st.markdown(f"**{plain(label)}** :gray[:small[{len(items) or 'name only'}]]", wrap=False)
                    slots[label] = st.empty()
                if st.button(":material/edit:", key=f"edit_{label}", type="tertiary", help=f"Edit {plain(label)}"):
                    _edit_class(label)
    if len(labels) > _LISTED:
        st.caption(f"And {len(labels) - _LISTED:,} more. Search to find them.")
    return slots


@st.dialog("Edit a class", width="medium", on_dismiss="rerun")
def _edit_class(label: str) -> None:
    described = state.task().descriptions.get(label, "")
    with st.form(f"class_{label}", border=False):
        name = st.text_input("Class name", label, max_chars=255, help="Give another class's name to merge the two.")
        about = "Counts in the place of the name, which helps where the name is a code."
        description = st.text_input("Description", described, max_chars=255, placeholder="a red wool hat", help=about)
        if st.form_submit_button("Save", type="primary") and name.strip():
            _save(label, clean_label(name), None if description == described else description)
            st.rerun()
    items = pictures.page_of(state.task().examples_of(label), "example_page", 12)
    pictures.prefetch([item.photo for item in items])
    grid = st.grid(min_column_width=140, border=True)
    for item in items:
        with grid.container(gap="xsmall"):
            pictures.show(item.photo)
            name_field(item, "examples")
            with st.popover("Remove", type="tertiary", key=f"removing_{item.id}"):
                remove = (f"Removed the example {item.photo.short_name}", Task.remove, [item], "examples")
                st.button("Remove this example", key=f"remove_{item.id}", on_click=state.apply, args=remove)
    with st.popover("Remove this class", icon=":material/delete:"):
        size = count(len(state.task().examples_of(label)), "example")
        if st.button(f"Remove it and its {size}", key=f"remove_class_{label}", type="primary"):
            state.apply(f"Removed the class {label}", Task.remove_class, label)
            st.rerun()


def _save(label: str, name: str, description: str | None) -> None:
    with text.noting():
        with state.editing(f"Described {label}" if name == label else f"Renamed {label} to {name}") as task:
            task.rename_class(label, name)
            if description is not None:
                task.describe(name, description)
        if st.session_state["targets"].get(state.line(), (None,))[0] == label:
            st.session_state["targets"][state.line()] = name, True


def name_field(item: Item, role: Role) -> None:
    key = f"name_{role}_{item.id}"

    def rename() -> None:
        state.apply(f"Renamed {item.photo.short_name}", Task.rename, item, role, st.session_state[key])

    st.text_input("Photo name", item.photo.name, key=key, on_change=rename, label_visibility="collapsed")
