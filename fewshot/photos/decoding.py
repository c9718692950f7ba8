"""Bytes to an upright sRGB image: the only place that opens one."""

import io
import math
import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from fewshot.errors import InputError
from fewshot.photos.sources import Box, Photo, Source, as_photo, check_size

MAX_PIXELS = 250_000_000

# Pillow can open more, but some of the rest run outside programs (EPS) or aren't pictures.
FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")

# Shared, so that however many callers there are, few full-size photos are in memory at once.
DECODERS = ThreadPoolExecutor(min(8, os.cpu_count() or 1), thread_name_prefix="decode")

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit is below a 200-megapixel phone photo
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", message=r".*(Corrupt EXIF|Truncated File Read|decompression bomb)", module="PIL")


def load_image(source: Source, *, at_least: int | None = None) -> Image.Image:
    """Open an image as upright sRGB, with transparency on white. Raises InputError.

    With `at_least`, the result may be smaller than the original, which is much quicker for large
    photos, but each side keeps at least that many pixels.
    """
    photo = as_photo(source)
    content = photo.read()
    if at_least and photo.box:
        x0, y0, x1, y1 = photo.box
        at_least = math.ceil(at_least / min(x1 - x0, y1 - y0))
    try:
        image = _decode(content, photo.name, at_least) if isinstance(content, bytes) else content
        if 0 in image.size:
            raise InputError(f"{photo.name}: the image has no pixels.")
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        image = _to_srgb(image, at_least)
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
        image = image.crop(pixel_box(photo.box, image.size))
    if image is content or image.format:  # a decoder's object keeps metadata of its own, and needs its `info`
        image = image.copy()
    image.info = {}  # so that nothing rotates or converts it twice, and no location travels on
    return image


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


def _decode(data: bytes, name: str, at_least: int | None) -> Image.Image:
    if not data:
        raise InputError(f"{name}: the file is empty.")
    check_size(name, len(data))
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(name)
    if at_least and image.format in ("JPEG", "MPO"):
        image.draft(None, (at_least, at_least))
    deep_colour = image.mode == "RGB" and any("RGB;16" in str(tile.args) for tile in image.tile)
    image.load()
    if deep_colour and np.asarray(image).max() < 64:
        return _with_low_bytes(image, data)
    return image


def _with_low_bytes(high: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour, which leaves 10- to 14-bit sensor data nearly black."""

    def swap(args: object) -> object:
        if isinstance(args, tuple):
            return (swap(args[0]), *args[1:])
        return re.sub(r";16(.)", lambda found: ";16L" if found[1] == "B" else ";16B", str(args))

    low = Image.open(io.BytesIO(data), formats=FORMATS)
    low.tile = [tile._replace(args=swap(tile.args)) for tile in low.tile]  # type: ignore[arg-type]
    image = _stretched(np.asarray(high, np.float32) * 256 + np.asarray(low))
    image.info = high.info
    return image


def _stretched(values: np.ndarray) -> Image.Image:
    """Deep values as 8 bits, over the range that they use. Overwrites `values`."""
    finite = np.isfinite(values)
    low = values.min(where=finite, initial=np.inf)
    high = values.max(where=finite, initial=-np.inf)
    if not high > low:
        return Image.new("L", values.shape[1::-1], 128)
    values -= low
    values *= 255 / (high - low)
    return Image.fromarray(np.nan_to_num(values, copy=False, posinf=255, neginf=0).round().astype(np.uint8))


def _to_srgb(image: Image.Image, at_least: int | None) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = _stretched(np.array(image, np.float32))
    elif image.has_transparency_data and image.mode not in ("RGBA", "LA"):
        image = image.convert("LA" if image.mode in ("1", "L", "La") else "RGBA")
    elif image.mode not in ("RGB", "RGBA", "L", "LA", "CMYK"):
        image = image.convert("L" if image.mode == "1" else "RGB")

    if at_least and (factor := min(image.size) // at_least) > 1:
        image = image.reduce(factor)
    alpha = None
    if image.mode in ("RGBA", "LA"):
        alpha, image = image.getchannel("A"), image.convert(image.mode[:-1])
    if profile and (transform := _colour_transform(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


@lru_cache(maxsize=16)
def _colour_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged or doesn't fit the pixels, which viewers ignore too."""
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None
