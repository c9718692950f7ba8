"""A photo as a grid of DINOv2-S's patches, at any resolution. Finding reads these, whatever the encoder."""

import math
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from cachetools import cached
from PIL import Image
from torch import Tensor

from fewshot.encoders.dinov2.network import Dinov2
from fewshot.encoders.dinov2.transformer import PATCH
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import QUICK_ENCODER
from fewshot.encoders.streams import Encoded
from fewshot.errors import InputError
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Photo, Source

WIDTH = 384  # of a patch after one block
MOST_PATCHES = 12_000  # in a photo: 1,770 × 1,330 pixels

_TILE, _MARGIN = 36, 2  # in patches: the longest side that is read in one pass, and what a tile sees beyond its part
_TOP = 127  # patches are stored in int8, which loses nothing since only their direction counts


class Resolution(NamedTuple):
    """How a photo is read."""

    patches: int  # about how many, in a grid of the photo's own shape
    blocks: tuple[int, ...]  # whose outputs are joined, counted from 0
    flips: tuple[int, ...] = ()  # the axes that are reversed first: 0 turns it upside down, and 1 mirrors it


@cached({}, condition=threading.Condition())
def patch_encoder() -> Encoder:
    return load_encoder(QUICK_ENCODER)


def stream_grids(images: Iterable[Source], resolution: Resolution) -> Iterator[Encoded]:
    """For each image in turn, what is wrong with it or [rows, columns, blocks × 384], each block's part of length 1."""
    encoder, decode = patch_encoder(), partial(_pixels, resolution)

    def compute(batch: list[Tensor]) -> list[Tensor]:
        return encoder.each(partial(_read, encoder, resolution.blocks), batch)

    for grid in encoder.map_cached(images, ("grid", *resolution), decode, compute, chunk=encoder.lanes):
        yield grid if isinstance(grid, InputError) else F.normalize(grid.unflatten(2, (-1, WIDTH)), dim=-1).flatten(2)


def grid_of(image: Source, resolution: Resolution) -> Tensor:
    (grid,) = stream_grids([image], resolution)
    if isinstance(grid, InputError):
        raise grid
    return grid


def _pixels(resolution: Resolution, photo: Photo) -> Tensor:
    image = load_image(photo, at_least=PATCH * math.isqrt(resolution.patches))
    rows = min(max(round(math.sqrt(resolution.patches * image.height / image.width)), 2), resolution.patches // 2)
    size = PATCH * round(resolution.patches / rows), PATCH * rows
    pixels = torch.from_numpy(np.array(image.resize(size, Image.Resampling.BICUBIC)))
    return pixels.flip(resolution.flips).permute(2, 0, 1)


def _read(encoder: Encoder, blocks: tuple[int, ...], pixels: Tensor) -> Tensor:
    """In tiles, since attention's cost grows with the square of the number of patches."""
    transformer = cast(Dinov2, encoder.network).transformer
    rows, columns = (side // PATCH for side in pixels.shape[1:])
    grid = torch.empty(rows, columns, len(blocks), WIDTH, dtype=torch.int8)
    for top, bottom in _spans(rows):
        for left, right in _spans(columns):
            y, x = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
            tile = pixels[:, y * PATCH : (bottom + _MARGIN) * PATCH, x * PATCH : (right + _MARGIN) * PATCH]
            patches = transformer.dense(encoder.normalise(tile[None]), blocks)[0].float().cpu()
            own = patches[top - y : bottom - y, left - x : right - x].unflatten(2, (-1, WIDTH))
            grid[top:bottom, left:right] = (_TOP * F.normalize(own, p=math.inf, dim=-1)).round()
    return grid.flatten(2)


def _spans(length: int) -> Iterator[tuple[int, int]]:
    count = math.ceil(length / _TILE)
    return pairwise(length * index // count for index in range(count + 1))
