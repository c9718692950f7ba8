"""Any kind of pixel as 8-bit sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_WHITE = 240  # and lighter
_ODD_ONE_IN = 1000  # pixels


@lru_cache(maxsize=16)
def _colour_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged or doesn't fit the pixels, which viewers ignore too."""
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None


def to_srgb(image: Image.Image, at_least: int | None) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = stretched(np.array(image, np.float32))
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
        image = Image.composite(image, Image.new("RGB", image.size, _backdrop(image, alpha)), alpha)
    return image


def _backdrop(image: Image.Image, alpha: Image.Image) -> str:
    """White, or grey where most of what can be seen is white itself, as in a logo for dark pages."""
    opacity = np.asarray(alpha)
    seen = image.convert("L").histogram(Image.fromarray(opacity > opacity.max() // 2))
    return "grey" if sum(seen[_WHITE:]) > sum(seen) / 2 else "white"


def used_range(values: np.ndarray) -> tuple[float, float]:
    """The lowest and highest value, without a sensor's few hot or dead pixels where those lie far outside the rest."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0, 0
    odd = finite.size // _ODD_ONE_IN + (finite.size > 100)
    places = [0, odd, finite.size - 1 - odd, finite.size - 1]
    finite.partition(places)
    lowest, low, high, highest = finite[places].tolist()
    reach = (high - low) or np.inf
    return lowest if low - lowest <= reach else low, highest if highest - high <= reach else high


def stretched(values: np.ndarray) -> Image.Image:
    """Deep values as 8 bits, over the range that they use. Overwrites `values`."""
    low, high = used_range(values)
    if not high > low:
        return Image.new("L", values.shape[1::-1], 128)
    values -= low
    values *= 255 / (high - low)
    return Image.fromarray(np.nan_to_num(values, copy=False).clip(0, 255).round().astype(np.uint8))
