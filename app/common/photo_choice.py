"""Which photo a page looks into. It is held in the address, so a refresh finds it again."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from common import adding, pictures, uploads
from common.text import plain, shortened
from fewshot.errors import InputError
from fewshot.photos.sources import Box, crop
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task


def select(item_id: str) -> None:
    """On every page that has this photo."""
    st.session_state.update(chosen_photo=item_id, is_photo_just_chosen=True)


def choose(items: Sequence[Item], place: str, first: Callable[[], int] = int) -> int:
    """Draws the buttons, and gives the index of the photo that the user last chose, here or on another page.

    Until they choose one it is `first`, which is asked only once for each `place`.
    """
    ids, held = [item.id for item in items], st.session_state
    # A quick second click still carries the address from before the first.
    in_address, is_just_chosen = st.query_params.get("photo"), held.pop("is_photo_just_chosen", False)
    if in_address and in_address != held.get("photo_in_address") and not is_just_chosen:
        held["chosen_photo"] = in_address  # by a refresh, a link or Back
    wanted = next((one for one in (held.get("chosen_photo"), held.get(f"photo_on_{place}")) if one in ids), None)
    index = first() if wanted is None else ids.index(wanted)
    held[f"photo_on_{place}"] = held["photo_in_address"] = ids[index]
    if in_address != ids[index]:
        st.query_params["photo"] = ids[index]
    with st.container(horizontal=True, gap="xxsmall", width="content", wrap=False):
        before, after = ids[index - 1], ids[(index + 1) % len(ids)]
        st.button(":material/chevron_left:", key="previous", help="Previous photo", on_click=select, args=(before,))
        if st.button("Choose photo"):
            _photo_list(items)
        st.button(":material/chevron_right:", key="next", help="Next photo", on_click=select, args=(after,))
    return index


def upload(head: DeltaGenerator, key: str) -> None:
    """A button that adds a photo to the task, and chooses it."""

    def add(files: uploads.Files) -> None:
        if added := adding.add_queries(files):
            select(added[0])

    with head.popover("Upload a photo", icon=":material/upload:"):
        uploads.intake(key, "A photo to look into", add)
        st.caption("It joins the task's photos to classify.")


def first_untaught(task: Task) -> int:
    """The index of the first query that is no example, since an example only matches itself."""
    return next((index for index, item in enumerate(task.queries) if not item.is_example), 0)


def task_photos(task: Task) -> list[Item]:
    """The queries, and then the examples that are not among them."""
    return [*task.queries, *task.given_examples()]


def box_id(photo_id: str, box: Box) -> str:
    """For `select`: a box in one of the task's photos, whoever found it."""
    return "_".join(map(str, (photo_id, *box)))


def task_boxes(task: Task) -> list[Item]:
    """The boxed things that are examples, and any box that has been chosen by its `box_id`."""
    items = [item for item in task.examples if item.is_thing]
    for id in dict.fromkeys([st.session_state.get("chosen_photo", ""), st.query_params.get("photo", "")]):
        photo_id, *edges = id.split("_")
        with suppress(KeyError, ValueError, InputError):  # it is no box, or its photo is gone
            part = crop(task.photos[photo_id].whole, map(float, edges))
            said = next((one for one in task.things.get(photo_id, ()) if one.box == part.box), None)
            is_example = any(item.photo.key == part.key for item in items)
            items.append(Item(id, photo_id, part, said and said.label, said if is_example else None))
    return items


@st.dialog("Choose a photo", width="large")
def _photo_list(items: Sequence[Item]) -> None:
    grid = st.grid(min_column_width=120)
    shown = pictures.page_of(items, "photo_page", 40)
    pictures.prefetch([item.photo for item in shown])
    for item in shown:
        with grid.container(gap="xxsmall"):
            pictures.show(item.photo)
            if st.button(
                plain(shortened(item.photo.short_name, 18)),
                key=f"pick_{item.id}",
                width="stretch",
                type="tertiary",
            ):
                select(item.id)
                st.rerun()
