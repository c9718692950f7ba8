"""Arithmetic on boxes [boxes, 4], each (x0, y0, x1, y1) in fractions of its photo.

torchvision has most of this, but takes a second to import.
"""

import torch
from torch import Tensor

from fewshot.photos.sources import BOX_DIGITS, Box

_TINY = 1e-12


def sizes(boxes: Tensor) -> Tensor:
    """Width and height: [boxes, 2]."""
    return boxes[:, 2:] - boxes[:, :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def areas(boxes: Tensor) -> Tensor:
    return sizes(boxes).prod(1)


def intersections(first: Tensor, second: Tensor) -> Tensor:
    """The area that each pair shares: [first, second]."""
    low, high = torch.maximum(first[:, None, :2], second[:, :2]), torch.minimum(first[:, None, 2:], second[:, 2:])
    return (high - low).clamp(min=0).prod(-1)


def overlaps(first: Tensor, second: Tensor) -> Tensor:
    """Each pair's intersection over union (IoU): [first, second]."""
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared + _TINY)


def coverage(boxes: Tensor, rows: int, columns: int) -> Tensor:
    """The share of each cell of a grid that lies inside each box: [boxes, rows, columns]."""

    def along(low: Tensor, high: Tensor, cells: int) -> Tensor:
        starts = torch.arange(cells)
        return (torch.minimum(high[:, None] * cells, starts + 1) - torch.maximum(low[:, None] * cells, starts)).relu()

    return along(boxes[:, 1], boxes[:, 3], rows)[:, :, None] * along(boxes[:, 0], boxes[:, 2], columns)[:, None, :]


def without_repeats(repeats: Tensor, scores: Tensor) -> list[int]:
    """Non-maximum suppression: the indices, best first, of those that repeat no better one that is kept.

    `repeats[i, j]` says whether j is a repeat of i.
    """
    rows, kept = repeats.numpy(), []
    is_out = torch.zeros(len(scores), dtype=torch.bool).numpy()
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not is_out[index]:
            kept.append(index)
            is_out |= rows[index]
    return kept


def as_box(row: Tensor) -> Box:
    x0, y0, x1, y1 = (round(edge, BOX_DIGITS) for edge in row.tolist())
    return x0, y0, x1, y1
