"""Nearest neighbours and copies among many unit vectors, at a cost that grows in step with their number."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.runtime.kernels import linear

_BLOCK = 4096  # vectors among which neighbours are looked for


def distinct(queries: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of [queries, dim] that differ, and each row's place among them. Copies would vouch for each other.

    They come in an order of their own, so the order of the queries plays no part.
    """
    marks = queries.double() @ torch.randn(queries.shape[1], 2, generator=torch.Generator().manual_seed(0)).double()
    _, first, places = np.unique(marks.numpy().round(4), axis=0, return_index=True, return_inverse=True)
    return torch.from_numpy(first), torch.from_numpy(places)


def nearest(vectors: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The cosines and indices of each unit vector's k nearest others. Many are first halved along their main axis."""
    if len(vectors) <= _BLOCK:
        blocks = []
        for start in range(0, len(vectors), 512):
            cosines = linear(vectors[start : start + 512], vectors)
            cosines.diagonal(start).fill_(-2)
            blocks.append(cosines.topk(k))
        return torch.cat([block.values for block in blocks]), torch.cat([block.indices for block in blocks])
    sample = vectors[:: len(vectors) // 512]
    sample = sample - sample.mean(0)
    axis = sample[0]
    for _ in range(8):
        axis = F.normalize(sample @ axis @ sample, dim=0)
    values, indices = torch.empty(len(vectors), k), torch.empty(len(vectors), k, dtype=torch.long)
    for half in (vectors @ axis).argsort(stable=True).chunk(2):
        values[half], among = nearest(vectors[half], k)
        indices[half] = half[among]
    return values, indices
