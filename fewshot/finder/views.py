"""The boxed photos as patches to learn from: at the resolution that their things need, and flipped."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewshot.errors import InputError
from fewshot.finder.things import BoxedPhoto, box_tensor
from fewshot.outlines.boxes import areas
from fewshot.outlines.heat import class_shares
from fewshot.outlines.patches import MOST_PATCHES, Resolution, stream_grids
from fewshot.progress import Progress, counted

_LADDER = (256, 432, 768, 1500, 3000, 6000, MOST_PATCHES)  # few steps, so that one more box seldom changes the choice
_BLOCKS = (2, 5, 8)  # early ones keep edges and textures; the last three added nothing on validation photos
_ACROSS_SMALLEST, _ACROSS_USUAL = 1.6, 4.0  # patches across a thing of the smallest class, and across the median thing
FLIPS = ((), (1,), (0,), (0, 1))
_PATCHES_TO_READ = 32_000  # over this many in all, photos are only mirrored, and not turned over too
_SAMPLE = 4_000  # patches that the class maps and the principal components are fitted on


class View(NamedTuple):
    grid: Tensor  # [rows, columns, width]
    boxes: Tensor  # [things, 4]
    labels: Tensor  # [things], counted from 0


class Views:
    """Each pass over them reads the patches again, from the cache, so that many photos needn't fit in memory."""

    def __init__(self, photos: Sequence[BoxedPhoto], classes: Sequence[Any]) -> None:
        self.photos, self.classes = [one.photo for one in photos], len(classes)
        things = [[thing for thing in one.things if thing.label is not None] for one in photos]
        self.boxes = list(map(box_tensor, things))
        self.labels = [torch.tensor([classes.index(thing.label) for thing in one]).long() for one in things]
        self.sides = areas(torch.cat(self.boxes)).sqrt()  # of each thing, as if it were square

    def needed_resolution(self) -> Resolution:
        labels = torch.cat(self.labels)
        smallest = min(self.sides[labels == label].median() for label in labels.unique())
        across = max(_ACROSS_SMALLEST / smallest, _ACROSS_USUAL / self.sides.median())
        return Resolution(next((step for step in _LADDER if step >= across**2), MOST_PATCHES), _BLOCKS)

    def flips(self, resolution: Resolution) -> tuple[tuple[int, ...], ...]:
        return FLIPS if len(FLIPS) * len(self.photos) * resolution.patches <= _PATCHES_TO_READ else FLIPS[:2]

    def read(self, resolution: Resolution, flips: Sequence[tuple[int, ...]]) -> Iterator[View]:
        for axes in flips:
            grids = stream_grids(self.photos, resolution._replace(flips=axes))
            for grid, boxes, labels in zip(grids, self.boxes, self.labels, strict=True):
                if isinstance(grid, InputError):
                    raise grid
                yield View(grid, _flipped(boxes, axes), labels)

    def sample(
        self, resolution: Resolution, flips: Sequence[tuple[int, ...]], progress: Progress | None
    ) -> tuple[Tensor, Tensor]:
        """Some patches [patches, width] of all the views, with their `class_shares`. Half are drawn from things."""
        count, generator, patches, shares = len(flips) * len(self.photos), torch.Generator().manual_seed(0), [], []
        for grid, boxes, labels in counted(self.read(resolution, flips), count, progress):
            own = class_shares(boxes, labels, self.classes, *grid.shape[:2])
            weights = 1 / len(own) + (own / own.sum(0).clamp(min=1)).sum(1) / max(len(labels.unique()), 1)
            rows = weights.multinomial(min(max(_SAMPLE // count, 1), len(own)), generator=generator)
            patches.append(grid.flatten(0, 1)[rows])
            shares.append(own[rows])
        return torch.cat(patches), torch.cat(shares)


def _flipped(boxes: Tensor, axes: tuple[int, ...]) -> Tensor:
    x0, y0, x1, y1 = boxes.T
    if 0 in axes:
        y0, y1 = 1 - y1, 1 - y0
    if 1 in axes:
        x0, x1 = 1 - x1, 1 - x0
    return torch.stack([x0, y0, x1, y1], 1)
