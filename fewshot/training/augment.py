"""Random changes to a whole batch at once, on its device, with no branch that depends on the values."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.training.recipes import SMALLEST_CROP

MAX_ASPECT = 4 / 3
SHIFT = 8  # pixels
JITTER = 0.4


def augment(pixels: Tensor, size: int, crop_share: float, flip: bool = True, smallest: float = SMALLEST_CROP) -> Tensor:
    """uint8 [images, 3, side, side] to floats in 0..1, [images, 3, size, size]."""
    return jitter(reframe(pixels.float() / 255, size, crop_share, flip, smallest))


def reframe(images: Tensor, size: int, crop_share: float, flip: bool, smallest: float = SMALLEST_CROP) -> Tensor:
    """Crop `crop_share` of the images, shift the others by whole pixels, mirror half, and only then shrink."""
    area, aspect, cropped, mirrored = torch.rand(4, len(images), 1, device=images.device)
    place = torch.rand(len(images), 2, device=images.device) * 2 - 1
    area = smallest + (1 - smallest) * area
    aspect = ((aspect * 2 - 1) * math.log(MAX_ASPECT)).exp()
    sides = torch.cat([area * aspect, area / aspect], 1).sqrt().clamp(max=1)
    is_crop = cropped < crop_share
    centre = torch.where(is_crop, place * (1 - sides), (place * SHIFT).round() * 2 / size)
    sides = torch.where(is_crop, sides, 1.0)
    if flip:
        sides = torch.cat([torch.where(mirrored < 0.5, -sides[:, :1], sides[:, :1]), sides[:, 1:]], 1)
    # Not affine_grid: its matrix product would run in bf16, which can't tell neighbouring pixels apart.
    steps = (torch.arange(size, device=images.device) + 0.5) * 2 / size - 1
    square = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    grid = square * sides[:, None, None] + centre[:, None, None]
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def jitter(images: Tensor) -> Tensor:
    """Brightness, saturation and contrast, each by a factor within 1 ± JITTER."""
    brightness, saturation, contrast = 1 + JITTER * (torch.rand(3, len(images), 1, 1, 1, device=images.device) * 2 - 1)
    images = images * brightness
    grey = 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
    mean = grey.mean((2, 3), keepdim=True)
    return (mean + contrast * (grey + saturation * (images - grey) - mean)).clamp(0, 1)


def rotate_half(images: Tensor) -> tuple[Tensor, Tensor]:
    """Turn the second half of a shuffled batch by 90°, 180° or 270°. Also gives each image's quarter turns."""
    third = len(images) // 6
    parts = images.split([len(images) - 3 * third, third, third, third])
    turns = [torch.full((len(part),), k, device=images.device) for k, part in enumerate(parts)]
    return torch.cat([part.rot90(k, (2, 3)) for k, part in enumerate(parts)]), torch.cat(turns)
