"""Seeded random crops, and their features: real crops for any encoder, or in one pass where it reads regions."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import Regions
from fewshot.encoders.streams import to_pixels
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Source
from fewshot.runtime.workers import decoders
from fewshot.simplex.settings import SimplexSettings

SMALLEST_AREA = 0.08
_WIDEST = 1.6  # a crop's shape, as a multiple of the photo's


def crop_boxes(count: int, seed: int) -> Tensor:
    """[count, 4] as fractions, the same for every image. Small crops, which hold one object, are the commonest."""
    draws = torch.from_numpy(np.random.default_rng(seed).random((count, 4))).float()
    area = SMALLEST_AREA + (1 - SMALLEST_AREA) * draws[:, 0] ** 2
    shape = ((2 * draws[:, 1] - 1) * math.log(_WIDEST)).exp()
    sides = torch.stack([area * shape, area / shape], 1).sqrt().clamp(max=1)
    corners = draws[:, 2:] * (1 - sides)
    return torch.cat([corners, corners + sides], 1).clamp(max=1)


def crop_dim(encoder: Encoder) -> int:
    return encoder.dim if encoder.network.reads_regions else encoder.mappers * encoder.dim


def working_copy(encoder: Encoder, image: Source) -> Image.Image:
    """The image at a size from which small crops still have detail, and no larger."""
    opened = load_image(image, at_least=2 * encoder.size)
    return opened.resize((min(opened.width, 3 * encoder.size), min(opened.height, 3 * encoder.size)))


def encode_cuts(encoder: Encoder, cuts: Sequence[tuple[Image.Image, Sequence[float]]]) -> Tensor:
    """One unit vector for each box of an image, cut out and encoded as an image: [cuts, dim].

    That is the whole image's mapper on a network that reads regions, and all mappers joined on any other.
    """

    def pixels(cut: tuple[Image.Image, Sequence[float]]) -> Tensor:
        image, (x0, y0, x1, y1) = cut
        return to_pixels(
            image, encoder.size, (x0 * image.width, y0 * image.height, x1 * image.width, y1 * image.height)
        )

    sets = encoder.run(torch.stack(list(decoders().map(pixels, cuts))))[
        :, : 1 if encoder.network.reads_regions else None
    ]
    return F.normalize(F.normalize(sets, dim=-1).flatten(1), dim=-1)


def encode_crops(encoder: Encoder, images: Sequence[Image.Image], settings: SimplexSettings) -> list[Regions]:
    boxes, network = crop_boxes(settings.crops, settings.seed), encoder.network

    def real(image: Image.Image) -> Tensor:
        return encode_cuts(encoder, [(image, box) for box in boxes.tolist()])

    if not network.reads_regions:
        return [Regions(real(image)) for image in images]

    def windows(image: Image.Image) -> Regions:
        return network.regions(encoder.normalise(to_pixels(image, encoder.size)[None]), boxes)

    crops = encoder.each(windows, images)  # one at a time: 200 windows already fill a core's cache
    if not settings.real_crops:
        return crops
    return [one._replace(features=real(image)) for one, image in zip(crops, images, strict=True)]
