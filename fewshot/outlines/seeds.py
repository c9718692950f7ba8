"""Where to prompt SAM when nobody has clicked: in each cluster of alike patches, and at the peaks of a heat map."""

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from fewshot.outlines.sam import Point
from fewshot.outlines.traits import unit_looks

SEEDS = 16
_ROUNDS = 8  # of k-means
_NEARNESS = 1.6  # the weight of a patch's place beside its look
_BACKGROUND = 0.1  # the weight of a patch that is no part of a thing
_PEAKS, _HOT = 4, 0.3  # how many at most, and the share of the highest heat that each reaches


def seed_points(grid: Tensor, thingness: Tensor) -> list[Point]:
    """From patches [rows, columns, width] and each one's chance of being in a thing, which draws the clusters to it."""
    rows, columns = thingness.shape
    places = torch.cartesian_prod(torch.arange(rows) / rows, torch.arange(columns) / columns)
    vectors, weights = torch.cat([unit_looks(grid), _NEARNESS * places], 1), thingness.flatten() + _BACKGROUND

    centres = vectors[weights.argmax(), None]
    while len(centres) < SEEDS:
        farthest = (torch.cdist(vectors, centres).amin(1) * weights.sqrt()).argmax()
        centres = torch.cat([centres, vectors[farthest, None]])
    for _ in range(_ROUNDS):
        members = F.one_hot(torch.cdist(vectors, centres).argmin(1), SEEDS).T * weights
        centres = F.normalize(members, p=1, dim=1) @ vectors
    return [deepest_point(cluster.view(rows, columns)) for cluster in members if cluster.any()]


def peak_points(heat: Tensor) -> list[Point]:
    """A point in each of the hottest separate parts of `heat` [rows, columns]."""
    labelled, count = ndimage.label((heat > _HOT * heat.max()).numpy())
    islands = [heat * torch.from_numpy(labelled == number) for number in range(1, count + 1)]
    return list(map(deepest_point, sorted(islands, key=lambda island: -float(island.max()))[:_PEAKS]))


def deepest_point(weights: Tensor) -> Point:
    """The middle of the cell that lies deepest among those of `weights` [rows, columns] that are over 0."""
    depths = torch.from_numpy(ndimage.distance_transform_edt(F.pad(weights > 0, (1, 1, 1, 1)).numpy()))[1:-1, 1:-1]
    row, column = divmod(int((depths + weights / weights.max()).argmax()), weights.shape[1])
    return round((column + 0.5) / weights.shape[1], 4), round((row + 0.5) / weights.shape[0], 4)
