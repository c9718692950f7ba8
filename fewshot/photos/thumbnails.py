"""Small copies of photos, so that checking, showing and encoding a large one decode it only once."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from fewshot.errors import FewshotError, InputError
from fewshot.photos.decoding import load_image, to_bytes
from fewshot.photos.sources import Photo
from fewshot.runtime.workers import PerProcess, decoders
from fewshot.storage.files import write_whole

SIDE = 256
DECODED_AT = 336  # what DINOv2's encoders ask of `load_image`

_CHECKED_AT_ONCE = 256  # so that a stopped check leaves no long queue
_RECENT: LRUCache[str, Image.Image] = LRUCache(48 * 2**20, getsizeof=lambda image: 4 * image.width * image.height)
_lock = PerProcess(threading.Lock)


def reduced(photo: Photo, at_least: int) -> Image.Image:
    """`load_image` to shrink, unless a thumbnail has just decoded the same. Callers must not change the image."""
    with _lock():
        held = _RECENT.get(photo.key) if at_least == DECODED_AT and photo.known_digest else None
    return load_image(photo, at_least=at_least, to_shrink=True) if held is None else held


def thumbnail_path(stored_at: str | Path) -> Path:
    return Path(stored_at).parent.with_name("thumbnails") / Path(stored_at).name


def thumbnail(photo: Photo) -> bytes:
    """A square JPEG of the photo, on the colour of its edges. A stored photo's is kept beside it. Raises InputError."""
    if photo.box or not photo.stored_at:
        pinned = photo.pinned()
        photo.known_digest = photo.known_digest or pinned.digest
        return _made(pinned)
    path = thumbnail_path(photo.stored_at)
    with suppress(OSError, InputError):
        return _stored(path, path.stat().st_mtime_ns)
    data = _made(photo)
    if Path(photo.stored_at).exists():  # the photo may have been removed since
        with suppress(FewshotError):
            write_whole(path, data)
    return data


def problems(photos: Sequence[Photo], use: Callable[[Photo], object] = thumbnail) -> Iterator[InputError | None]:
    """For each photo in turn, why it can't be opened, if so. `use` opens it."""

    def check(photo: Photo) -> InputError | None:
        try:
            use(photo)
        except InputError as error:
            return error
        return None

    for start in range(0, len(photos), _CHECKED_AT_ONCE):
        yield from decoders().map(check, photos[start : start + _CHECKED_AT_ONCE])


@cached(LRUCache(8 * 2**20, getsizeof=len), lock=threading.Lock())
def _stored(path: Path, _changed: int) -> bytes:
    load_image(data := path.read_bytes())  # a damaged one is made again
    return data


@cached(LRUCache(48 * 2**20, getsizeof=len), key=lambda photo: photo.key, lock=threading.Lock())
def _made(photo: Photo) -> bytes:
    image = reduced(photo, DECODED_AT)
    with _lock(), suppress(ValueError):  # raised for an image larger than the whole cache
        _RECENT[photo.key] = image
    scale = SIDE / max(image.size)
    fitted = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    values = np.asarray(fitted)
    edges = values[[0, -1]] if fitted.width == SIDE else values[:, [0, -1]]
    square = Image.new("RGB", (SIDE, SIDE), tuple(np.median(edges, (0, 1)).astype(int).tolist()))
    square.paste(fitted, ((SIDE - fitted.width) // 2, (SIDE - fitted.height) // 2))
    return to_bytes(square)
