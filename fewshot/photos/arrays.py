"""NumPy arrays and torch tensors as images."""

from typing import Any

import numpy as np
from PIL import Image

from fewshot.errors import InputError
from fewshot.photos.colour import stretched

_CHANNELS = (1, 3, 4)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or (hasattr(value, "detach") and hasattr(value, "shape"))


def is_one_image(array: Any) -> bool:
    """As against a batch of them, or an array of paths."""
    shape = array.shape
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS))


def to_numpy(array: Any) -> np.ndarray:
    if not hasattr(array, "detach"):
        return np.asarray(array)
    return (array.float() if array.is_floating_point() else array).detach().cpu().numpy()


def array_image(array: Any, name: str) -> Image.Image:
    """A copy, since a camera may fill the same array again. Channels come last, or first as in torch."""
    values = to_numpy(array)
    if not is_one_image(values) or values.dtype.kind not in "buif" or not values.size:
        raise InputError(
            f"{name}: an image is an array of numbers, [height, width] or with 1, 3 or 4 channels first or last, "
            f"not {values.dtype} {list(values.shape)}."
        )
    if values.ndim == 3:
        values = values if values.shape[2] in _CHANNELS else values.transpose(1, 2, 0)
        values = values[..., 0] if values.shape[2] == 1 else values
    if values.dtype == np.uint8:
        return Image.fromarray(values.copy())
    values, is_fraction = values.astype(np.float32), values.dtype.kind in "bf"
    low, high = values.min(), values.max()
    if is_fraction and low > -0.01 and high < 1.01:
        return Image.fromarray((values * 255).clip(0, 255).round().astype(np.uint8))
    if values.ndim == 3 and not low >= 0:
        raise InputError(
            f"{name}: colours run from 0 to 1 or to 255, but this has {low:.2f}. Don't normalise it first."
        )
    return Image.fromarray(values.round().astype(np.uint8)) if low >= 0 and high <= 255 else stretched(values)
