"""Naming a photo, and going from it to another page."""

from typing import NoReturn

import streamlit as st

from common import photo_choice, state
from fewshot.photos.sources import Photo
from fewshot.tasks.task import Task


def to_saliency(photo: Photo, task: Task | None = None) -> NoReturn:
    """`task`, if given, is stored and becomes the current one first."""
    if task:
        state.adopt(task)
    photo_choice.select(photo)
    st.switch_page("saliency/page.py")


def to_objects(photo: Photo) -> NoReturn:
    photo_choice.select(photo)
    st.switch_page("objects/page.py")


def to_classify(task: Task) -> NoReturn:
    state.adopt(task)
    st.switch_page("classify/page.py")
