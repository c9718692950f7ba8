"""Which photo a page looks into. It is held in the address, so a refresh finds it again."""

from collections.abc import Callable, Sequence

import streamlit as st

from common import pictures
from common.text import plain, shortened
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task


def select(item_id: str) -> None:
    st.session_state["next_photo"] = item_id


def choose(items: Sequence[Item], first: Callable[[], int] = int) -> int:
    """Draws the buttons, and gives the index of the photo that this or another page last asked for, or else `first`."""
    ids = [item.id for item in items]
    if asked := st.session_state.pop("next_photo", None):
        st.query_params["photo"] = asked
    wanted = st.session_state["last_photo"] = st.query_params.get("photo") or st.session_state.get("last_photo")
    index = ids.index(wanted) if wanted in ids else first()
    with st.container(horizontal=True, gap="xxsmall", width="content", wrap=False):
        before, after = ids[index - 1], ids[(index + 1) % len(ids)]
        st.button(":material/chevron_left:", key="previous", help="Previous photo", on_click=select, args=(before,))
        if st.button("Choose photo"):
            _photo_list(items)
        st.button(":material/chevron_right:", key="next", help="Next photo", on_click=select, args=(after,))
    return index


def first_untaught(task: Task) -> int:
    """The index of the first query that is no example, since an example only matches itself."""
    return next((index for index, item in enumerate(task.queries) if not item.is_example), 0)


def task_photos(task: Task) -> list[Item]:
    """The queries, and then the examples that are not among them."""
    return [*task.queries, *task.given_examples()]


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
