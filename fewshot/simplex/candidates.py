"""Boxes to offer a user, however many objects the simplex counts: the likeliest, the one at a point, one by name.

Alike patches are merged into ever larger segments, in three ways. Each segment's box is scored by how much it looks
like an object, and boxes are picked so that they cover the likely ones best. An encoder that can't read regions
offers the boxes of its simplex vertices.
"""

import math

import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import linkage
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.sentences import sentence
from fewshot.encoders.windows import WHOLE
from fewshot.errors import InputError
from fewshot.photos.sources import Box, Source
from fewshot.simplex.naming import name_cosines
from fewshot.simplex.objects import find_objects

MOST = 6

# Chosen on every other photo of the benchmarks' `scenes`.
_TREES = (("average", 0.5), ("ward", 0.5), ("average", 1.5))  # how patches merge, and the weight of their places
_OBJECTNESS = torch.tensor([0.203, 0.027, -0.054, 0.142, 0.028, 0.297, -0.03])  # of `_traits`
_SMALLEST = 0.023  # of the photo
_STRAY = 0.02  # of a segment's patches may lie beyond each side of its box
_NAMED_FROM = 0.7  # of the range of a name's cosines


class Candidates:
    def __init__(self, encoder: Encoder, image: Source) -> None:
        self.encoder, self.image = encoder, image
        self._segments: Tensor | None = None
        if encoder.network.reads_regions:
            pixels = encoder.pixels(image)
            ((_, attention, patches),) = encoder.each(
                lambda one: encoder.network.regions(one, WHOLE), [encoder.normalise(pixels[None])]
            )
            assert attention is not None and patches is not None
            self._patches = F.normalize(patches - patches.mean(0), dim=-1).nan_to_num()
            self._segments = torch.cat([_segments(self._patches, *tree) for tree in _TREES])
            self.boxes = _boxes(self._segments)
            self._scores = _traits(self._segments, self.boxes, self._patches, attention[0]) @ _OBJECTNESS
            self._scores -= 2 * _is_plain(self._segments, pixels)
        else:
            found = [one for k in (1, 2, 3) for one in find_objects(encoder, image, k=k)]
            self.boxes = torch.tensor([one.box for one in found] + [one.crop for one in found])
            self._scores = torch.zeros(len(self.boxes))
        self._overlaps = overlaps(self.boxes, self.boxes)

    def best(self, count: int = MOST) -> list[Box]:
        """Up to `count`, each adding most to what those before it cover."""
        chances, covered, chosen = (3 * self._scores).softmax(0), torch.zeros(len(self.boxes)), list[Box]()
        while len(chosen) < count and (gains := (self._overlaps - covered).relu() @ chances).max() > 1e-3:
            chosen.append(self._box(gains))
            covered = torch.maximum(covered, self._overlaps[gains.argmax()])
        return chosen

    def at(self, x: float, y: float) -> Box:
        """The thing at a point, given in fractions of the photo. A small one is preferred to what is around it."""
        point = torch.tensor([x, y])
        holds = ((self.boxes[:, :2] <= point) & (point <= self.boxes[:, 2:])).all(1)
        if self._segments is not None:
            side = math.isqrt(self._segments.shape[1])
            column, row = (point * side).long().clamp(0, side - 1)
            holds = self._segments[:, row * side + column] > 0
        chances = (6 * self._scores - 1.5 * _areas(self.boxes).log() + 30 * holds).softmax(0)
        return self._box(self._overlaps @ chances)

    def named(self, name: str) -> Box:
        """The thing that a name fits best."""
        if self._segments is None or not self.encoder.network.reads_text:
            raise InputError(
                f"Finding a thing by its name needs an encoder that reads text, such as {DEFAULT_ENCODER}."
            )
        cosines = name_cosines(self.encoder, self.image, self.encoder.read_text([sentence(name)])[0]).flatten()
        smooth = (8 * self._patches @ self._patches.T).softmax(1) @ cosines
        fits = (((smooth - smooth.min()) / (smooth.max() - smooth.min() + 1e-9) - _NAMED_FROM) / 0.06).sigmoid()
        shared = self._segments @ fits
        return self._box(self._overlaps @ (15 * shared / (fits.sum() + self._segments.sum(1) - shared)).softmax(0))

    def _box(self, merits: Tensor) -> Box:
        x0, y0, x1, y1 = self.boxes[merits.argmax()].tolist()
        return x0, y0, x1, y1


def overlaps(first: Tensor, second: Tensor) -> Tensor:
    """Each box's intersection over union with each other. torchvision's would take a second to import."""
    low, high = torch.maximum(first[:, None, :2], second[:, :2]), torch.minimum(first[:, None, 2:], second[:, 2:])
    shared = (high - low).clamp(min=0).prod(-1)
    return shared / (_areas(first)[:, None] + _areas(second) - shared)


def _areas(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def _segments(patches: Tensor, method: str, nearness: float) -> Tensor:
    """Which patches each holds: [segments, patches]."""
    steps = torch.arange(side := math.isqrt(len(patches))) / side
    merges = linkage(torch.cat([patches, nearness * torch.cartesian_prod(steps, steps)], 1).numpy(), method)
    members = list(torch.eye(len(patches)))
    for first, second, *_ in merges[:-1]:
        members.append(members[int(first)] + members[int(second)])
    segments = torch.stack(members)
    return segments[segments.mean(1) >= _SMALLEST]


def _boxes(segments: Tensor) -> Tensor:
    side = math.isqrt(segments.shape[1])
    grid = segments.view(-1, side, side)
    passed = torch.stack([grid.sum(1), grid.sum(2)], 1).cumsum(2) / segments.sum(1)[:, None, None]
    return torch.cat([(passed <= _STRAY).sum(2), (passed < 1 - _STRAY).sum(2) + 1], 1) / side


def _traits(segments: Tensor, boxes: Tensor, patches: Tensor, attention: Tensor) -> Tensor:
    """A box's size, how its segment fills it, how alike its patches are, how much they are looked at, and the edge."""
    sizes, areas, side = segments.sum(1), _areas(boxes), math.isqrt(len(patches))
    share, looked = sizes / len(patches), (segments @ attention / attention.sum()).clamp(min=1e-6)
    edge = F.pad(torch.zeros(side - 2, side - 2), (1, 1, 1, 1), value=1).flatten()
    alike = (segments @ patches).square().sum(1) / sizes.square()
    traits = areas.log(), areas.log().square(), share / areas, alike, (looked / share).log(), looked.sqrt()
    return torch.stack([*traits, segments @ edge / sizes], 1)


def _is_plain(segments: Tensor, pixels: Tensor) -> Tensor:
    """Whether a segment is a backdrop: hardly any of its patches shows a change of brightness."""
    grey, side = pixels.float().mean(0, keepdim=True), math.isqrt(segments.shape[1])
    varies = (F.adaptive_max_pool2d(grey, side) + F.adaptive_max_pool2d(-grey, side)).flatten() > 4
    return segments @ varies.float() < 0.25 * segments.sum(1)
