from dataclasses import replace

import streamlit as st

from common import adding, encoders, fitted, pictures, scenes, state, uploads, work
from common.text import count, page_head, plain
from fewshot.photos.sources import Box, crop
from fewshot.tasks.task import Item, Task
from objects import controls

_BADGES = ("orange", "blue", "green")
_SEARCHED = 40  # examples, for the next one that holds several objects


def add_upload(files: uploads.Files) -> None:
    if added := adding.add_queries(files):
        st.session_state["objects_photo"] = added[0].digest


def labels_now() -> dict[tuple[str, str], str | None]:
    task = state.task()
    if len(task.filled_classes()) < 2:
        return {}
    answers = zip(task.queries, fitted.answers(fitted.classifier()), strict=True)
    return {
        item.id: answer.label if answer.known else None for item, answer in answers if not isinstance(answer, Exception)
    }


def choose(example: Item, box: Box | None) -> None:
    st.session_state["labels_before"] = labels_now()
    state.apply(f"Chose what counts in {example.photo.short_name}", Task.choose_object, example, box)
    st.rerun()


head = page_head("Objects", "A photo may show several things. See which, and say which one an example is about.")
if state.reference() != "two-objects":
    head.button("Open the two-object sample", on_click=state.open_task, args=("two-objects",))

task = state.task()
items = {item.photo.digest: (item, True) for item in task.examples}
items |= {item.photo.digest: (item, False) for item in task.queries[::-1] if item.photo.digest not in items}


def describe(digest: str) -> str:
    item, is_example = items[digest]
    return f"Example of {item.label}: {item.photo.name}" if is_example else f"To classify: {item.photo.name}"


choice, options = st.columns([1, 1], vertical_alignment="bottom")
with choice:
    wanted = st.session_state.get("objects_photo")
    st.session_state["objects_pick"] = wanted if wanted in items else next(iter(items), None)
    digest = st.selectbox(
        "Photo",
        items,
        format_func=describe,
        key="objects_pick",
        on_change=lambda: st.session_state.update(objects_photo=st.session_state["objects_pick"]),
    )
with options, st.container(horizontal=True, vertical_alignment="bottom"):
    by_hand = st.segmented_control(
        "Objects (K)", ["Auto", "1", "2", "3"], default="Auto", required=True, help="Set it by hand if one was missed."
    )
    with st.popover("Upload a photo", icon=":material/upload:"):
        uploads.intake("objects", "A photo to look into", add_upload)
        st.caption("It joins the task's photos to classify.")
if digest is None:
    st.info("This task has no photos yet. Upload one, or open the two-object sample.", icon=":material/info:")
    st.stop()

item, is_example = items[digest]
photo = crop(item.photo, None)
encoder, settings = encoders.current(), scenes.settings()

from fewshot.explain.simplex_views import class_plane  # noqa: E402
from fewshot.simplex.objects import find_scene  # noqa: E402
from objects import simplex_charts  # noqa: E402

with st.spinner("Reading the crops…"):
    scene = find_scene(encoder, photo, replace(settings, k=None if by_hand == "Auto" else int(by_hand)))

left, right = st.columns([1, 1.15], gap="medium")
with left:
    scenes.show(photo, dict(enumerate(scene.objects)))
with right:
    st.subheader(count(len(scene.objects), "object"))
    for index, one in enumerate(scene.objects):
        with st.container(border=True, horizontal=True, vertical_alignment="center", key=f"object_{index}"):
            for box, caption in ((one.box, "Its box"), (one.crop, "Nearest crop")):
                with st.container(width=88, gap=None):
                    pictures.show(crop(photo, box), 88)
                    st.caption(caption)
            with st.container(gap="xsmall"):
                st.markdown(f":{_BADGES[index]}-badge[Object {index + 1}] {one.share:.0%} of the crops")
                if is_example and item.photo.box == crop(photo, one.box).box:
                    st.markdown(f":material/check_circle: Stands for **{plain(item.label)}**")
                elif is_example and st.button("This is the object I meant", key=f"meant_{index}", type="primary"):
                    choose(item, one.box)
    if item.photo.box:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            pictures.show(item.photo, 40)
            st.caption("Only this part is the example now.")
            if st.button("Undo", icon=":material/undo:", help="Use the whole photo again."):
                choose(item, None)
    elif not is_example:
        st.caption("Choose one of the examples above to say which of its objects you meant.")
    outcome = st.container(key="outcome")

with st.expander("Settings", icon=":material/tune:"):
    controls.show(settings)

grid = st.grid(3, min_column_width=260, gap="medium")
with grid.container():
    st.subheader("The simplex", help="The shape with one corner, or *vertex*, per object: a point, line or triangle.")
    simplex_charts.simplex(photo, scene, f"simplex_{digest}")
with grid.container():
    st.subheader("How many objects")
    simplex_charts.errors(scene, settings)
with outcome:
    now, before = labels_now(), st.session_state.pop("labels_before", None)
    if before is not None:
        st.success(f"{count(sum(before.get(key) != label for key, label in now.items()), 'answer')} changed.")
    if checked := [now[one.id] == one.label for one in task.queries if one.label is not None and one.id in now]:
        st.caption(f"{sum(checked)} of the {len(checked)} photos whose class is known are labelled right.")
    if is_example and (others := [one for one in scenes.ambiguous(task.examples[:_SEARCHED]) if one.id != item.id]):
        then = {"objects_photo": others[0].photo.digest}
        st.button(
            f"Next example with several objects ({len(others)} left)", on_click=st.session_state.update, args=(then,)
        )
with grid.container():
    st.subheader("Among the classes")
    if len(task.filled_classes()) < 3:
        st.caption("With examples of three classes or more, this shows where the crops lie between them.")
    else:
        model = fitted.classifier()
        view = work.remember("plane", (model, digest, by_hand), lambda: class_plane(model, task, photo, scene))
        simplex_charts.plane(scene, view)
