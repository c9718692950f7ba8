"""The numbers that outlines are ranked by. SAM's own score prefers parts, so most of these come from the patches."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.outlines.boxes import areas, centres, coverage, overlaps, sizes
from fewshot.outlines.sam import MASK_SIDE, Outlines, Point

_TINY = 1e-4
_RING = 5  # the side, in patches, of the square by which a mask is grown to find its surroundings
_EDGE = 0.02  # a box this close to the photo's edge touches it
_SAME = 0.8  # the IoU from which two outlines are of the same thing
_WITHIN = 0.85  # the share of an outline that lies in another, from which it is a part of that one
_AFFINITY = 10  # the inverse temperature with which alike patches share their heat


class Measured:
    """Outlines of one photo, on its patches [rows, columns, width] with their `thingness` [rows, columns]."""

    def __init__(self, outlines: Outlines, grid: Tensor, thingness: Tensor) -> None:
        self.outlines, self._thingness = outlines, thingness.flatten()
        self._looks = unit_looks(grid)
        masks = F.adaptive_avg_pool2d(outlines.masks, (thingness.shape[0], thingness.shape[1]))
        self._masks = masks.flatten(1)
        self._rings = (F.max_pool2d(masks, _RING, 1, _RING // 2) * (masks < 0.1)).flatten(1)
        self._boxes = coverage(outlines.boxes, *thingness.shape).flatten(1)
        cells = outlines.masks.flatten(1)
        self.inside = cells @ cells.T / (cells.square().sum(1, keepdim=True) + _TINY)  # [i, j]: the share of i in j
        self.traits = torch.cat([self._of_shape(), self._of_patches(), self._among_the_others()], 1)

    def at_point(self, point: Point) -> Tensor:
        """`traits`, and how each outline lies around a click. The click's own outlines are the last three."""
        boxes, place = self.outlines.boxes, torch.tensor(point)
        column, row = (place * MASK_SIDE).long().clamp(0, MASK_SIDE - 1)
        offsets = ((place - centres(boxes)).abs() / sizes(boxes)).clamp(max=1)
        is_own = (torch.arange(len(boxes)) >= len(boxes) - 3).float()
        around = [self.outlines.masks[:, row, column], offsets.amax(1), offsets.amin(1), is_own]
        return torch.cat([self.traits, torch.stack(around, 1), self.inside[-3:].T], 1)

    def with_heat(self, heat: Tensor) -> Tensor:
        """`traits`, and how each outline agrees with `heat` [rows, columns], which is high where a class shows."""
        columns = []
        for values in (heat.flatten(), shared_among_alike(heat, self._looks).flatten()):
            values = values / (values.max() + _TINY)
            held, around = self._masks @ values, self._rings @ values
            columns += [
                _mean(self._masks, values),
                _mean(self._rings, values),
                _mean(self._boxes, values),
                (self._masks * values).amax(1),
                held / (values.sum() + _TINY),
                held / (held + around + _TINY),
                held / (values.sum() + self._masks.sum(1) - held + _TINY),
            ]
        return torch.cat([self.traits, torch.stack(columns, 1)], 1)

    def _of_shape(self) -> Tensor:
        masks, boxes, quality, stability, levels = self.outlines
        width, height = sizes(boxes).T
        edges = torch.cat([boxes[:, :2] < _EDGE, boxes[:, 2:] > 1 - _EDGE], 1).float().sum(1)
        fill = masks.mean((1, 2)) / areas(boxes)
        columns = [areas(boxes).log(), areas(boxes).sqrt(), fill, (width / height).log().abs(), edges]
        return torch.stack([*columns, quality, stability, levels.float()], 1)

    def _of_patches(self) -> Tensor:
        inner, outer = _mean(self._masks, self._looks), _mean(self._rings, self._looks)
        alike = (F.normalize(inner, dim=1) @ self._looks.T).relu().square()  # [outlines, patches]
        held = (alike * self._masks).sum(1)
        columns = [
            _mean(self._masks, self._thingness),
            _mean(self._rings, self._thingness),
            _mean(self._boxes, self._thingness),
            inner.norm(dim=1),
            F.cosine_similarity(inner, outer),
            held / (alike.sum(1) + _TINY),
            held / (held + (alike * self._rings).sum(1) + _TINY),
        ]
        return torch.stack(columns, 1)

    def _among_the_others(self) -> Tensor:
        """How many points gave the same outline, whether it is part of a likely thing, and whether it has parts."""
        outlines = self.outlines
        is_same = overlaps(outlines.boxes, outlines.boxes) > _SAME
        is_part = ((self.inside > _WITHIN) & ~is_same).float()
        merit = outlines.quality * _mean(self._masks, self._thingness)
        looks = F.normalize(_mean(self._masks, self._looks), dim=1)
        columns = [
            is_same.sum(1).float().log(),
            (is_same * outlines.quality).amax(1),
            (is_part * merit).amax(1),
            (is_part * merit * (looks @ looks.T)).amax(1),
            is_part.sum(0).log1p(),
        ]
        return torch.stack(columns, 1)


def unit_looks(grid: Tensor) -> Tensor:
    """Each patch's direction from the photo's mean patch: [patches, width]."""
    return F.normalize(grid.flatten(0, 1) - grid.mean((0, 1)), dim=-1)


def shared_among_alike(heat: Tensor, looks: Tensor) -> Tensor:
    """`heat` [rows, columns], averaged over the patches that look like each, so that it keeps to a thing's shape."""
    return ((_AFFINITY * looks @ looks.T).softmax(1) @ heat.flatten()).view(heat.shape)


def _mean(weights: Tensor, values: Tensor) -> Tensor:
    """For each row of `weights` [outlines, patches], the weighted mean of `values` [patches, ...]."""
    return (weights / (weights.sum(1, keepdim=True) + _TINY)) @ values
