"""Maps as pictures: over their photo, and with a legend."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw
from plotly.colors import sample_colorscale
from torch import Tensor

from fewshot.explain.saliency import fit_to
from fewshot.photos.decoding import pixel_box
from fewshot.photos.sources import Box

OPACITY = 0.6

# Both scales can be read with any common kind of colour blindness.
_SCALES = {False: "Viridis", True: ["rgb(0, 90, 200)", "rgb(247, 247, 247)", "rgb(230, 97, 1)"]}
_FAULT_COLOUR, _FAULT_OPACITY = (230, 60, 1), 170
_FAINTEST = 1e-4  # of a cosine, over the whole map
_FLATTEST = 1e-3  # range, as a share of the peak


def has_signal(heat: Tensor) -> bool:
    """False for a map that is empty or even, which stretching to the colour scale would turn into noise."""
    return bool(heat.abs().mean() > _FAINTEST and heat.max() - heat.min() > _FLATTEST * heat.abs().max())


@cache
def _colours(signed: bool) -> np.ndarray:
    return (np.array(sample_colorscale(_SCALES[signed], 256, colortype="tuple")) * 255).round().astype(np.uint8)


def overlay(
    image: Image.Image,
    heat: Tensor,
    opacity: float = OPACITY,
    signed: bool = False,
    window: Box | None = None,
    peak: float | None = None,
) -> Image.Image:
    """The map over its photo, scaled to `peak` or its own, with `window` outlined. With no signal, a grey photo."""
    if has_signal(heat):
        values = fit_to(heat[None], image.size)[0] / (peak or heat.abs().max())
        levels = ((values + 1) / 2 if signed else values).clamp(0, 1).mul(255).round().long().numpy()
        # The photo loses its own colours as the map comes in, so that they can't be read as values.
        base = Image.blend(image, image.convert("L").convert("RGB"), min(1.0, 2 * opacity))
        picture = Image.blend(base, Image.fromarray(_colours(signed)[levels]), opacity)
    else:
        picture = image.convert("L").convert("RGB")
    if window:
        x0, y0, x1, y1 = pixel_box(window, image.size)
        ImageDraw.Draw(picture).rectangle((x0, y0, x1 - 1, y1 - 1), outline="white", width=max(image.size) // 200 + 1)
    return picture


def legend(signed: bool = False, size: tuple[int, int] = (256, 12)) -> Image.Image:
    return Image.fromarray(_colours(signed)[None]).resize(size)


def fault_overlay(image: Image.Image, fault_map: np.ndarray) -> Image.Image:
    """`image`, tinted where an answer's `fault_map` puts it further from the good examples than good ones get."""
    opacity = Image.fromarray((fault_map.clip(0, 1) * _FAULT_OPACITY).astype(np.uint8))
    tint = Image.new("RGB", image.size, _FAULT_COLOUR)
    return Image.composite(tint, image, opacity.resize(image.size, Image.Resampling.BICUBIC))
