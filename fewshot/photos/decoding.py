"""Bytes to an upright sRGB image: the only place that opens one."""

import io
import math
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from fewshot.errors import InputError
from fewshot.photos.colour import stretched, to_srgb, used_range
from fewshot.photos.damage import JPEG_END, check_boxes, is_nearly_whole
from fewshot.photos.sources import Box, Photo, Source, as_photo, check_size, crop
from fewshot.runtime.workers import PerProcess

MAX_PIXELS = 250_000_000
_USUAL_LIMIT = 89_000_000

# Pillow can open more, but some of the rest run outside programs (EPS) or aren't pictures.
FORMATS = ("JPEG", "PNG", "AVIF", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")


_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_LIMIT_RAISED = PerProcess(threading.Lock)


def load_image(source: Source, *, at_least: int | None = None, to_shrink: bool = False) -> Image.Image:
    """Open an image as upright sRGB, with transparency on white, or on grey under white artwork. Raises InputError.

    With `at_least`, the result may be smaller than the original, which is much quicker for large
    photos, but each side keeps at least that many pixels. If it is `to_shrink` by a third or more, the small copy that
    phones put in a HEIC file serves where it is large enough: the full picture can't be decoded at a reduced size.
    """
    photo = as_photo(source)
    content = photo.read()
    if at_least and photo.box:
        x0, y0, x1, y1 = photo.box
        at_least = math.ceil(at_least / min(x1 - x0, y1 - y0))
    try:
        image = _decode(content, photo.name, at_least, to_shrink) if isinstance(content, bytes) else content
        if 0 in image.size:
            raise InputError(f"{photo.name}: the image has no pixels.")
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        image = to_srgb(image, at_least)
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(
            f"{photo.name}: not an image, or not in a format that can be read "
            "(JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP, TIFF, PNM, JPEG 2000)."
        ) from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large(photo.name) from error
    except Exception as error:  # each of Pillow's decoders has error types of its own
        raise InputError(f"{photo.name}: the file is damaged or cut short ({str(error).strip()}).") from error
    if turn is not None:
        image = image.transpose(turn)
    if photo.box:
        with _room_for(image.width * image.height):
            image = image.crop(pixel_box(photo.box, image.size))
    if image is content or image.format:  # a decoder's object keeps metadata of its own, and needs its `info`
        image = image.copy()
    image.info = {}  # so that nothing rotates or converts it twice, and no location travels on
    return image


def upright_size(photo: Photo) -> tuple[int, int]:
    """The width and height that `load_image` would give the whole photo, without decoding it. Raises InputError."""
    content = photo.read()
    try:
        image = _open(content) if isinstance(content, bytes) else content
        is_on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    except Exception:  # of any decoder's type; `load_image` opens a very large one, or says what is wrong
        return load_image(crop(photo, None)).size
    return (image.height, image.width) if is_on_its_side else image.size


def pixel_box(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """`box` in pixels, at least one wide and high."""
    width, height = size
    x0, y0 = min(round(box[0] * width), width - 1), min(round(box[1] * height), height - 1)
    return x0, y0, max(round(box[2] * width), x0 + 1), max(round(box[3] * height), y0 + 1)


def preview(source: Source, side: int) -> Image.Image:
    """The image with its longer side at most `side`."""
    image = load_image(source, at_least=side * 2 // 3)
    image.thumbnail((side, side), Image.Resampling.BICUBIC)
    return image


def to_bytes(image: Image.Image, kind: str = "JPEG") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=88)
    return buffer.getvalue()


def file_bytes(photo: Photo) -> bytes:
    """The whole photo as a file: its own bytes, or a lossless copy of a PIL image."""
    content = photo.read()
    return content if isinstance(content, bytes) else to_bytes(load_image(content), "PNG")


def _too_large(name: str) -> InputError:
    return InputError(f"{name}: the image is over the limit of {MAX_PIXELS // 10**6} megapixels.")


def _decode(data: bytes, name: str, at_least: int | None, to_shrink: bool = False, mended: bool = False) -> Image.Image:
    if not data:
        raise InputError(f"{name}: the file is empty.")
    check_size(name, len(data))
    try:
        image = _open(data)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):  # some formats check as they open
        with _room_for(MAX_PIXELS):
            image = _open(data)
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(name)
    height, is_jpeg = image.height, image.format in ("JPEG", "MPO")
    if at_least and is_jpeg:
        image.draft(None, (at_least, at_least))
    elif at_least and to_shrink and image.format == "HEIF":
        image.draft(None, (at_least * 2 // 3,) * 2)
    deep_colour = image.mode == "RGB" and any("RGB;16" in str(tile.args) for tile in image.tile)
    try:
        with _room_for(image.width * image.height):
            image.load()
    except OSError:
        if mended or not is_jpeg:
            raise
        return _decode(data + JPEG_END, name, at_least, mended=True)
    if mended and not is_nearly_whole(image, data, image.height / height):
        raise EOFError("part of the picture is missing")
    if deep_colour and used_range(np.asarray(image))[1] < 64:
        return _with_low_bytes(image, data)
    return image


def _open(data: bytes) -> ImageFile.ImageFile:
    """As Image.open, which would need the host program's limit raised and HEIC registered with it."""
    Image.init()
    if data[4:8] == b"ftyp":
        check_boxes(data)
    for kind in FORMATS:
        factory, accepts = Image.OPEN.get(kind, (None, None))
        if factory and accepts and accepts(data[:16]) is True:
            with suppress(SyntaxError, IndexError, TypeError, struct.error):  # how a plugin says "not mine"
                return factory(io.BytesIO(data), "")
    if pillow_heif.is_supported(data):
        return pillow_heif.HeifImageFile(io.BytesIO(data))
    raise UnidentifiedImageError


@contextmanager
def _room_for(pixels: int) -> Iterator[None]:
    """Pillow's own limit is below a 200-megapixel phone photo. It is lifted only while such a one is handled."""
    with ExitStack() as stack:
        if pixels > _USUAL_LIMIT:
            stack.enter_context(_LIMIT_RAISED())
            stack.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
            Image.MAX_IMAGE_PIXELS = MAX_PIXELS
        yield


def _with_low_bytes(high: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour, which leaves 10- to 14-bit sensor data nearly black."""

    def swap(args: object) -> object:
        if isinstance(args, tuple):
            return (swap(args[0]), *args[1:])
        return re.sub(r";16(.)", lambda found: ";16L" if found[1] == "B" else ";16B", str(args))

    low = _open(data)
    low.tile = [tile._replace(args=swap(tile.args)) for tile in low.tile]  # type: ignore[arg-type]
    with _room_for(low.width * low.height):
        low.load()
    image = stretched(np.asarray(high, np.float32) * 256 + np.asarray(low))
    image.info = high.info
    return image
