"""Photos on a page. Streamlit only ever gets small, upright JPEGs made here."""

import math
import threading
from collections.abc import Sequence
from typing import Literal, TypeVar

import streamlit as st
from cachetools import LRUCache, cached
from PIL import Image, ImageOps

from fewshot.errors import InputError
from fewshot.images import DECODERS, preview, to_bytes
from fewshot.sources import Photo

T = TypeVar("T")

THUMBNAIL = 256
LARGE = 720
_BACKDROP = (255, 255, 255)


@cached(LRUCache(48 * 2**20, getsizeof=len), key=lambda photo, side: (photo.key, side), lock=threading.Lock())
def _jpeg(photo: Photo, side: int) -> bytes:
    image = preview(photo, side)
    fit = (
        ImageOps.pad(image, (side, side), color=_BACKDROP)
        if side == THUMBNAIL
        else ImageOps.contain(image, (side, side))
    )
    return to_bytes(fit)


def jpeg(photo: Photo, side: int = THUMBNAIL) -> bytes:
    """A square thumbnail, or at any other `side` the photo in its own shape. Grey if the file is gone."""
    try:
        return _jpeg(photo, side)
    except InputError:
        return to_bytes(Image.new("RGB", (side, side), "lightgrey"))


def prefetch(photos: Sequence[Photo]) -> None:
    """Make thumbnails on all cores before they are drawn one by one."""
    list(DECODERS.map(jpeg, photos))


def show(photo: Photo, width: int | Literal["stretch"] = "stretch", side: int = THUMBNAIL) -> None:
    st.image(jpeg(photo, side), width=width, output_format="JPEG", alt=photo.name)


def page_of(items: Sequence[T], key: str, size: int = 24) -> Sequence[T]:
    """The items on the chosen page, under a pager if there are several."""
    pages = math.ceil(len(items) / size)
    if pages <= 1:
        return items
    page = min(st.pagination(pages, key=key), pages)
    return items[(page - 1) * size : page * size]
