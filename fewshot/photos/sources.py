"""A photo before it is decoded: its name, its content's digest, and the part of it that is meant."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from fewshot.errors import InputError
from fewshot.photos.arrays import array_image, is_array, is_one_image
from fewshot.runtime.workers import PerProcess

MAX_BYTES = 256 * 2**20

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 as fractions of the upright image
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
BOX_DIGITS = 4  # after the point


@dataclass(eq=False)
class Photo:
    """An image that is read only when needed. `name` is for display and is never used as a path."""

    name: str
    read: Callable[[], bytes | Image.Image]
    known_digest: str | None = None
    box: Box | None = None
    stored_at: str | None = None  # its file in a task's folder, if it has one
    is_passing: bool = False  # such as a camera's frame: nothing that is computed from it is kept

    @property
    def digest(self) -> str:
        """SHA-256 of the content, whatever the name or box."""
        if self.known_digest is None:
            self.known_digest = content_digest(self.read())
        return self.known_digest

    @property
    def key(self) -> str:
        """Equal for photos that give the same pixels."""
        return self.digest if self.box in (None, WHOLE) else f"{self.digest}{self.box}"

    @property
    def short_name(self) -> str:
        """Without the folders."""
        return self.name.replace("\\", "/").rpartition("/")[2]

    def pinned(self) -> "Photo":
        """The photo as one read gives it, with that content's digest. Whatever is kept by digest is made from this,
        since a camera may replace a file between two reads. A task's own copies never change.
        """
        if self.stored_at:
            return self
        content = self.read()
        return replace(self, read=lambda: content, known_digest=content_digest(content))


Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Photo  # or a torch tensor

_LOADING = PerProcess(lambda: [threading.Lock() for _ in range(31)])


def content_digest(content: bytes | Image.Image) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    digest = hashlib.sha256(content.tobytes())
    colour = [content.getpalette("RGBA"), *map(content.info.get, ("icc_profile", "transparency"))]
    digest.update(repr((content.mode, content.size, content.getexif().get(0x0112), colour)).encode())
    return digest.hexdigest()


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name}: {size / 2**20:,.0f} MB is over the limit of {MAX_BYTES >> 20} MB an image.")


def _read_file(place: str, name: str) -> bytes:
    path = Path(place)
    try:
        check_size(name, path.stat().st_size)
        if not path.is_file():
            raise InputError(f"{name}: is not a file.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}.") from error


def _read_pil(image: Image.Image, name: str) -> Image.Image:
    """Crops of one opened file share its position in that file, so only one of them may load it."""
    try:
        with _LOADING()[id(image) % 31]:
            image.getexif()
            image.load()
    except Exception as error:  # each of Pillow's decoders has error types of its own
        raise InputError(f"{name}: the image is damaged or closed ({error}).") from error
    return image


def as_photo(source: Source, name: str | None = None) -> Photo:
    if isinstance(source, Photo):
        return source
    if isinstance(source, str | os.PathLike):
        name = name or os.fspath(source)
        return Photo(name, partial(_read_file, os.fspath(source), name))
    if isinstance(source, bytes | bytearray | memoryview):
        return Photo(name or "image", partial(bytes, source))
    if isinstance(source, Image.Image):
        name = name or str(getattr(source, "filename", "") or "image")
        if getattr(source, "is_animated", False):  # the caller may go on to its next frame
            source = ImageOps.exif_transpose(_read_pil(source, name))
        return Photo(name, partial(_read_pil, source, name))
    if is_array(source):
        return as_photo(array_image(source, name or "image"), name)
    raise InputError(f"An image is a path, bytes, a PIL image, an array or a tensor, not {type(source).__name__}.")


def several(sources: Any) -> Iterable[Source]:
    """One image counts as a list of one, so that a path is never read letter by letter."""
    alone = isinstance(sources, str | os.PathLike | bytes | bytearray | Image.Image | Photo)
    return [sources] if alone or (is_array(sources) and is_one_image(sources)) else sources


def as_photos(sources: Iterable[Source] | Source) -> list[Photo]:
    return list(map(as_photo, several(sources)))


def crop(source: Source, box: Iterable[float] | None) -> Photo:
    """The part of an image inside `box`, usable wherever an image is. None gives the whole image."""
    photo = as_photo(source)
    if box is None:
        return replace(photo, box=None)
    edges = tuple(round(float(edge), BOX_DIGITS) for edge in box)
    if len(edges) != 4 or not (0 <= edges[0] < edges[2] <= 1 and 0 <= edges[1] < edges[3] <= 1):
        raise InputError(f"A box is (x0, y0, x1, y1), as fractions with x0 < x1 and y0 < y1, not {edges}.")
    left, top, right, bottom = photo.box or WHOLE
    x0, x1 = (left + x * (right - left) for x in edges[::2])
    y0, y1 = (top + y * (bottom - top) for y in edges[1::2])
    return replace(photo, box=(x0, y0, x1, y1))
