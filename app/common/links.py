"""Going from a photo or a task to another page."""

from typing import NoReturn

import streamlit as st

from common import photo_choice, state
from fewshot.photos.sources import Box
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task


def to_saliency(item: Item, task: Task | None = None) -> NoReturn:
    """`task`, if given, is the item's own, and is stored and becomes the current one first."""
    if task:
        state.adopt(task)
    photo_choice.select(item.id)
    st.switch_page("saliency/page.py")


def to_saliency_in_data(item: Item, data: Task) -> NoReturn:
    """For a photo of a data set. Only its examples are stored, once, and each photo that is looked into joins them."""
    examples = data.copy()
    examples.remove_photos(data.queries)
    state.adopt(examples, with_any_pile=True)
    if data.in_pile(item):
        state.apply(f"Added {item.photo.short_name}", Task.add_queries, [item.photo], [item.label])
    to_saliency(item)


def box_to_saliency(photo_id: str, box: Box) -> NoReturn:
    photo_choice.select(photo_choice.box_id(photo_id, box))
    st.switch_page("saliency/page.py")


def to_objects(item: Item) -> NoReturn:
    photo_choice.select(item.id)
    st.switch_page("objects/page.py")


def to_classify(task: Task) -> NoReturn:
    state.adopt(task)
    st.switch_page("classify/page.py")
