"""The Classify page's classes, their names and their examples."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from common import adding, class_box, fitted, links, pictures, scenes, state, text, typed_names, uploads
from common.mirror import mirror
from common.text import count, plain
from fewshot.data.names import NONE_OF_THESE, clean_label
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

Slots = dict[str, DeltaGenerator]

_LISTED = 12
_FLAGGED = 5  # of a class's newest examples, that are looked into
_BY_NAME = "One per file or folder"


def show() -> tuple[Slots, DeltaGenerator]:
    """Returns a place under each class's name and one under the list, to fill once the rest of the page is drawn."""
    task = state.task()
    st.subheader("Classes")
    typed_names.show("Type class names", "hat, shirt, shoes")
    with st.container():
        adding.show_report()
    with st.container():
        slots = _class_list(task)
    below = st.container()
    with st.expander("Add examples", expanded=True, key="add_examples"):
        source = uploads.source_picker("Add examples", "example_source", label_visibility="collapsed")
        target = _target(task, needs_one=source == "Camera")
        if target is None and source == "Camera":
            st.caption("Name the class first, and the camera opens.")
        else:
            uploads.intake("examples", "Example photos", partial(adding.add_examples, target), source)
    return slots, below


def annotate(slots: Slots) -> None:
    """Say which names count, and point out the examples that hold several objects."""
    task = state.task()
    model, usable = fitted.classifier() if fitted.can_classify() else None, fitted.usable_classes()
    named, given = model.names_used_ if model else [], task.given_examples()
    picked = (
        {item.photo.key for item, box in zip(task.examples, model.picked_boxes_, strict=True) if box}
        if model
        else set()
    )
    for label, slot in slots.items():
        with slot.container(gap=None):
            if label not in task.taught_classes():
                st.caption(":orange[Only in the spot check: label a photo, or type its name, to use it]")
            elif label not in usable:
                st.caption(":orange[Left out: add an example]")
            elif label in named and task.examples_of(label):
                st.caption(":green[Its name counts too]")
            items = [item for item in given if item.label == label][-_FLAGGED:]
            if found := [item for item in items if item.photo.key in picked] or scenes.ambiguous(
                items * (len(usable) > 1)
            ):
                words = "The name picked an object" if found[0].photo.key in picked else "Several objects?"
                about = f"{plain(found[0].photo.name)} seems to show several things. See which one counts."
                if st.button(
                    f":orange[:small[{words}]]", key=f"flag_{found[0].id}", type="tertiary", size="small", help=about
                ):
                    links.to_objects(found[0])


def _target(task: Task, needs_one: bool) -> str | None:
    """The class under "Add to". It stays through uploads and page switches, and follows a class that is renamed."""
    targets = st.session_state.setdefault("targets", {})
    label, was_class = targets.get(state.line(), (None, False))
    if was_class and label not in task.classes:
        text.note_once(f"The class “{label}” has been renamed or removed, so examples no longer go to it.")
        label = None
    targets[state.line()] = label, label in task.classes

    def choose(chosen: str | None, _: bool) -> None:
        targets[state.line()] = None if chosen == _BY_NAME else clean_label(chosen or NONE_OF_THESE), False

    choices = task.classes if needs_one else [_BY_NAME, *task.classes]
    about = "Each file becomes a class named after it, and so does each folder. Or choose a class, or type a new one."
    with st.container(gap="xxsmall"):
        st.markdown(":small[Add to]", help=about)
        shown = label or ("Choose or type a class" if needs_one else _BY_NAME)
        class_box.show("Add to", choices, choose, "example_target", shown)
    return label


def _class_list(task: Task) -> Slots:
    labels, slots = task.classes, {}
    if len(labels) > _LISTED:
        wanted = st.text_input(
            "Search the classes",
            placeholder=f"Search {len(labels):,} classes",
            label_visibility="collapsed",
            key=state.scoped("class_search"),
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
        if strangers := _given_strangers():
            with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
                pictures.show(strangers[0].photo, 44)
                st.markdown(f"*{NONE_OF_THESE}* :gray[:small[{len(strangers)}]]", wrap=False, width="stretch")
                if st.button(":material/edit:", key="strangers", type="tertiary", help="See these photos"):
                    _edit_strangers()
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
    _example_grid(state.task().examples_of(label))
    with st.popover("Remove this class", icon=":material/delete:"):
        st.markdown(_loss_with(label))
        if st.button("Remove the class", key=f"remove_class_{label}", type="primary"):
            state.apply(f"Removed the class {label}", Task.remove_class, label)
            st.rerun()


def _loss_with(label: str) -> str:
    """What goes with a class when it is removed."""
    task = state.task()
    labels = [item for item in (*task.annotated, *task.named_in_groups) if not item.is_thing]
    in_pile = [task.in_pile(item) for item in labels if item.label == label]
    losses = []
    if added := in_pile.count(False):
        losses.append(f"the {count(added, 'example')} that you added")
    if labelled := in_pile.count(True):
        losses.append(f"the label that you gave {count(labelled, 'photo')} of the pile")
    if boxes := sum(one.label == label for things in task.things.values() for one in things):
        losses.append(f"its {count(boxes, 'box', 'boxes')} on the Find page")
    return f"This also removes {', and '.join(losses)}." if losses else "No photo is labelled with this class."


@st.dialog(NONE_OF_THESE, width="medium", on_dismiss="rerun")
def _edit_strangers() -> None:
    st.caption("These were added as examples of what belongs to none of the classes.")
    _example_grid(_given_strangers())


def _given_strangers() -> list[Item]:
    """Those that the gallery doesn't show."""
    return [item for item in state.task().strangers if not state.task().in_pile(item)]


def _example_grid(examples: list[Item]) -> None:
    items = pictures.page_of(examples, "example_page", 12)
    pictures.prefetch([item.photo for item in items])
    grid = st.grid(min_column_width=140, border=True)
    for item in items:
        with grid.container(gap="xsmall"):
            pictures.show(item.photo)
            name_field(item)
            with st.popover("Remove", type="tertiary", key=f"removing_{item.id}"):
                if item.is_thing:
                    st.caption("This is a box on the Find page. It goes there too, and its photo is no longer done.")
                remove = (f"Removed the example {item.photo.short_name}", Task.remove_examples, [item])
                st.button("Remove this example", key=f"remove_{item.id}", on_click=state.apply, args=remove)


def _save(label: str, name: str, description: str | None) -> None:
    def what(before: Task, _: Task) -> str:
        if name == label:
            return f"Described {label}"
        return f"Merged {label} into {name}" if name in before.classes else f"Renamed {label} to {name}"

    with text.noting():
        with state.editing(what) as task:
            task.rename_class(label, name)
            if description is not None:
                task.describe(name, description)
        if st.session_state["targets"].get(state.line(), (None,))[0] == label:
            st.session_state["targets"][state.line()] = name, True


def name_field(item: Item) -> None:
    def rename(name: str) -> None:
        state.apply(f"Renamed {item.photo.short_name}", Task.rename_photo, item, name)

    st.text_input("Photo name", label_visibility="collapsed", **mirror(f"name_{item.id}", item.photo.name, rename))
