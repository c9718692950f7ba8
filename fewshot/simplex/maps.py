"""Where each vertex lives in the photo, and a tight box around it. The paper shows only the nearest crop."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from fewshot.encoders.network import Regions
from fewshot.encoders.windows import inside
from fewshot.photos.sources import Box

SIDE = 48  # of a map, whatever the photo's shape
_INSIDE = 0.3  # of a map's peak
_RIVALRY = 10  # how quickly a map fades where another vertex fits better


def vertex_maps(crops: Regions, boxes: Tensor, weights: Tensor, vertices: Tensor) -> Tensor:
    """[K, SIDE, SIDE], from 0 to 1."""
    if crops.attention is not None and crops.patches is not None:
        likeness = _by_patches(crops.attention, crops.patches, boxes, weights)
    else:
        likeness = _by_crops(boxes, weights if len(vertices) > 1 else crops.features @ vertices.T)
    maps = likeness.clamp(min=0) * (_RIVALRY * (likeness - likeness.amax(0))).exp()
    maps = maps.unflatten(-1, (round(maps.shape[1] ** 0.5), -1))
    maps = F.interpolate(maps[None], size=SIDE, mode="bilinear")[0]
    peaks = maps.amax((1, 2), keepdim=True)
    return torch.where(peaks > 1e-9, maps / peaks, 1.0)


def overlap(maps: Tensor) -> float:
    """The highest cosine between two of the maps. Parts of one object fade into each other; objects don't."""
    unit = F.normalize(maps.flatten(1), dim=-1)
    return float((unit @ unit.T).fill_diagonal_(0).max().clamp(max=1))


def _by_patches(attention: Tensor, patches: Tensor, boxes: Tensor, weights: Tensor) -> Tensor:
    """Each patch's cosine with the patches that a vertex's crops attend to: [K, patches]."""
    patches = F.normalize(patches - patches.mean(0), dim=-1)
    attended = weights.T @ attention / inside(boxes, math.isqrt(len(patches))).sum(0).clamp(min=1).sqrt()
    salience = attended.sum(0)
    # Crops mix objects, so the attended patches are dealt out again, to the vertex that each is most like.
    for _ in range(3):
        likeness = F.normalize(attended @ patches, dim=-1) @ patches.T
        attended = (2 * _RIVALRY * likeness).softmax(0) * salience
    return likeness


def _by_crops(boxes: Tensor, belonging: Tensor) -> Tensor:
    """How far the crops over each cell lean towards a vertex, small crops counting most: [K, cells]."""
    cover = inside(boxes, 16).float()
    votes = cover / cover.sum(1, keepdim=True).clamp(min=1) ** 2
    return (belonging - belonging.mean(0)).T @ votes / votes.sum(0).clamp(min=1e-9)


def tight_box(heat: Tensor) -> Box:
    """Around the map's heaviest region, and any other that weighs at least half as much."""
    values = heat.numpy()
    regions, _ = ndimage.label(values >= _INSIDE * values.max())
    mass = np.bincount(regions.ravel(), values.ravel())[1:]
    rows, columns = np.nonzero(np.isin(regions, 1 + np.flatnonzero(mass >= mass.max() / 2)))
    x0, y0, x1, y1 = (float(edge) / SIDE for edge in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))
    return x0, y0, x1, y1
