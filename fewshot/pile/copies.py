"""Copies and near-copies: the same photo saved again, resized, or taken twice in a burst."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Photo
from fewshot.photos.thumbnails import thumbnail

_ALIKE = 0.975  # the cosine of two photos' looks
_RESAVED, _ANYWHERE = 0.88, 0.08  # compression moves the vector further, but no place of a small version
_SIDE = 32
_DIFFERENT = 0.15  # the difference of two small versions' pixels, against their own contrast


def find_copies(photos: Sequence[Photo], looks: Tensor, neighbours: Tensor) -> list[int]:
    """For each photo, the first of those that it is a copy of, or else itself. Features and pixels must both agree."""
    first: dict[str, int] = {}
    pairs = [(first.setdefault(photo.key, index), index) for index, photo in enumerate(photos)]
    small = cache(lambda index: _small(photos[index]))
    for column in neighbours.T:
        cosines = torch.linalg.vecdot(looks, looks[column])
        for one in (cosines > _RESAVED).nonzero()[:, 0].tolist():
            gaps, contrast = small(one) - small(int(column[one])), small(one).std((0, 1)).mean()
            is_burst = cosines[one] > _ALIKE and np.square(gaps).mean() ** 0.5 <= _DIFFERENT * contrast
            if is_burst or np.abs(gaps.mean(-1)).max() <= _ANYWHERE * contrast:
                pairs.append((one, int(column[one])))
    links = coo_array((np.ones(len(pairs)), tuple(np.array(pairs, int).reshape(-1, 2).T)), (len(photos),) * 2)
    _, firsts, places = np.unique(
        connected_components(links, directed=False)[1], return_index=True, return_inverse=True
    )
    return firsts[places].tolist()


def _small(photo: Photo) -> np.ndarray:
    return np.asarray(load_image(thumbnail(photo)).resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float32)
