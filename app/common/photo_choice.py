"""Which photo a page looks into. It is held in the address, so a refresh finds it again."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import streamlit as st

from common import pictures, state
from common.text import plain, shortened
from fewshot.photos.sources import Photo, content_digest
from fewshot.tasks.task import Item, Role, Task


def photo_id(photo: Photo) -> str:
    return _photo_id(photo.digest, photo.name)


@lru_cache(2**16)
def _photo_id(digest: str, name: str) -> str:
    return content_digest(f"{digest}{name}".encode())[:12]


def select(photo: Photo) -> None:
    st.session_state["next_photo"] = photo


def choose(photos: Sequence[Photo], first: Callable[[], int] = int) -> int:
    """Draws the buttons, and gives the index of the photo that this or another page last asked for, or else `first`."""
    ids = list(map(photo_id, photos))
    if asked := st.session_state.pop("next_photo", None):
        twins = [id for id, photo in zip(ids, photos, strict=True) if photo.digest == asked.digest]
        st.query_params["photo"] = photo_id(asked) if photo_id(asked) in twins or not twins else twins[0]
    wanted = st.session_state["last_photo"] = st.query_params.get("photo") or st.session_state.get("last_photo")
    index = ids.index(wanted) if wanted in ids else first()
    with st.container(horizontal=True, gap="xxsmall", width="content", wrap=False):
        before, after = photos[index - 1], photos[(index + 1) % len(photos)]
        st.button(":material/chevron_left:", key="previous", help="Previous photo", on_click=select, args=(before,))
        if st.button("Choose photo"):
            _photo_list(photos)
        st.button(":material/chevron_right:", key="next", help="Next photo", on_click=select, args=(after,))
    return index


def first_untaught(task: Task) -> int:
    """The index of the first query that is no example, since an example only matches itself."""
    taught = task.taught()
    return next((index for index, item in enumerate(task.queries) if item.photo.key not in taught), 0)


def task_photos() -> list[tuple[Item, Role]]:
    """The queries and then the examples, with a query that is also an example once."""
    task = state.task()
    queries: list[tuple[Item, Role]] = [(item, "queries") for item in task.queries]
    return queries + [(item, "examples") for item in task.given_examples()]


@st.dialog("Choose a photo", width="large")
def _photo_list(photos: Sequence[Photo]) -> None:
    grid = st.grid(min_column_width=120)
    shown = pictures.page_of(photos, "photo_page", 40)
    pictures.prefetch(shown)
    for index, photo in enumerate(shown):
        with grid.container(gap="xxsmall"):
            pictures.show(photo)
            if st.button(
                plain(shortened(photo.short_name, 18)),
                key=f"pick_{index}_{photo_id(photo)}",
                width="stretch",
                type="tertiary",
            ):
                select(photo)
                st.rerun()
