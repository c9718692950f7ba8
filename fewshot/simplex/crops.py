"""Seeded random crops, and their features: real crops for any encoder, or window tokens on DINOv2."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fewshot.encoders.dinov2.network import WindowMappers
from fewshot.encoders.encoder import Encoder, to_pixels
from fewshot.photos.decoding import DECODERS, load_image
from fewshot.photos.sources import Source
from fewshot.simplex.settings import SimplexSettings

SMALLEST_AREA = 0.08
_WIDEST = 1.6  # a crop's shape, as a multiple of the photo's


class Crops(NamedTuple):
    """One image's crops. The last two are there for DINOv2 only."""

    features: Tensor  # [crops, dim]
    attention: Tensor | None = None  # [crops, patches]: where each window token looks, in the last block
    patches: Tensor | None = None  # [patches, width]: the last block's keys


def crop_boxes(count: int, seed: int) -> Tensor:
    """[count, 4] as fractions, the same for every image. Small crops, which hold one object, are the commonest."""
    draws = torch.from_numpy(np.random.default_rng(seed).random((count, 4))).float()
    area = SMALLEST_AREA + (1 - SMALLEST_AREA) * draws[:, 0] ** 2
    shape = ((2 * draws[:, 1] - 1) * math.log(_WIDEST)).exp()
    sides = torch.stack([area * shape, area / shape], 1).sqrt().clamp(max=1)
    corners = draws[:, 2:] * (1 - sides)
    return torch.cat([corners, corners + sides], 1).clamp(max=1)


def has_windows(encoder: Encoder) -> bool:
    return isinstance(encoder.network, WindowMappers)


def crop_dim(encoder: Encoder) -> int:
    return encoder.dim if has_windows(encoder) else encoder.mappers * encoder.dim


def working_copy(encoder: Encoder, image: Source) -> Image.Image:
    """The image at a size from which small crops still have detail, and no larger."""
    opened = load_image(image, at_least=2 * encoder.size)
    return opened.resize((min(opened.width, 3 * encoder.size), min(opened.height, 3 * encoder.size)))


def encode_cuts(encoder: Encoder, cuts: Sequence[tuple[Image.Image, Sequence[float]]]) -> Tensor:
    """One unit vector for each box of an image, cut out and encoded as an image: [cuts, dim].

    That is the whole-image token on DINOv2, and all mappers joined on SetFeat.
    """
    network, whole = encoder.network, torch.tensor([[0.0, 0, 1, 1]])
    step = (lambda x: network.read(network.trunk(x), whole)) if isinstance(network, WindowMappers) else None

    def pixels(cut: tuple[Image.Image, Sequence[float]]) -> Tensor:
        image, (x0, y0, x1, y1) = cut
        return to_pixels(
            image, encoder.size, (x0 * image.width, y0 * image.height, x1 * image.width, y1 * image.height)
        )

    sets = encoder.run(torch.stack(list(DECODERS.map(pixels, cuts))), step)
    return F.normalize(F.normalize(sets, dim=-1).flatten(1), dim=-1)


def encode_crops(encoder: Encoder, images: Sequence[Image.Image], settings: SimplexSettings) -> list[Crops]:
    boxes, network = crop_boxes(settings.crops, settings.seed), encoder.network

    def real(image: Image.Image) -> Tensor:
        return encode_cuts(encoder, [(image, box) for box in boxes.tolist()])

    if not isinstance(network, WindowMappers):
        return [Crops(real(image)) for image in images]

    def windows(image: Image.Image) -> Crops:
        attention: list[Tensor] = []
        patches = network.trunk(encoder.normalise(to_pixels(image, encoder.size)[None]))
        features = network.read(patches, boxes, attention)[0].cpu()
        return Crops(features, attention[-1][0].cpu(), patches.keys[-1][0].transpose(0, 1).flatten(1).float().cpu())

    crops = encoder.each(windows, images)  # one at a time: 200 windows already fill a core's cache
    if not settings.real_crops:
        return crops
    return [one._replace(features=real(image)) for one, image in zip(crops, images, strict=True)]
