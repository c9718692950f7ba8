"""Photos on a page. Streamlit only ever gets small, upright JPEGs made here."""

import math
import threading
from collections.abc import Sequence
from typing import Literal, TypeVar

import streamlit as st
from cachetools import LRUCache, cached
from PIL import Image, ImageOps
from streamlit import runtime

from fewshot.errors import InputError
from fewshot.photos.decoding import preview, to_bytes
from fewshot.photos.sources import Photo
from fewshot.photos.thumbnails import SIDE, thumbnail
from fewshot.runtime.workers import decoders

T = TypeVar("T")

LARGE = 720


def small(photo: Photo) -> bytes:
    """Grey if the file is gone."""
    try:
        return thumbnail(photo)
    except InputError:
        return to_bytes(Image.new("RGB", (SIDE, SIDE), "lightgrey"))


def prefetch(photos: Sequence[Photo]) -> None:
    """Make thumbnails on all cores before they are drawn one by one."""
    list(decoders().map(small, photos))


def show(photo: Photo, width: int | Literal["stretch"] = "stretch") -> None:
    st.image(small(photo), width=width, output_format="JPEG", alt=photo.name)


def captioned(photo: Photo, caption: str, width: int = 110) -> None:
    with st.container(width=width, gap=None):
        show(photo)
        st.caption(caption)


@cached(LRUCache(16), key=lambda photo, side=LARGE: (photo.key, side), lock=threading.Lock())
def large(photo: Photo, side: int = LARGE) -> Image.Image:
    """The photo in its own shape, with a longer side of `side`. Callers must not change it."""
    image = preview(photo, side)
    return ImageOps.contain(image, (side, side)) if min(image.size) > 1 else image


def page_of(items: Sequence[T], key: str, size: int = 24) -> Sequence[T]:
    """The items on the chosen page, under a pager if there are several."""
    pages = math.ceil(len(items) / size)
    if pages <= 1:
        return items
    page = min(st.pagination(pages, key=key), pages)
    return items[(page - 1) * size : page * size]


def url(photo: Photo, side: int | None = None) -> str:
    """For a custom component: where the server gives the photo's thumbnail, or a larger copy, during this run."""
    data = small(photo) if side is None else to_bytes(large(photo, side))
    place = f"{photo.key}-{side}"
    return (
        runtime.get_instance().media_file_mgr.add(data, "image/jpeg", place).removeprefix("/")
        if runtime.exists()
        else ""
    )
