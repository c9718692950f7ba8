"""Seeded N-way K-shot episodes."""

import numpy as np
import torch
from torch import Tensor

from fewshot.errors import InputError

_DRAWN_AT_ONCE = 2**18  # images


def draw_episodes(labels: Tensor, way: int, size: int, episodes: int, seed: int = 0) -> Tensor:
    """Image indices [episodes, way, size]: `way` different classes, and `size` different images of each.

    An episode depends on the seed and its own number, but not on how many are drawn after it.
    """
    _, counts = np.unique(labels.numpy(), return_counts=True)
    if len(counts) < way or counts.min() < size:
        raise InputError(f"Episodes need at least {way} classes, and at least {size} images of every class.")
    order, starts = labels.numpy().argsort(kind="stable"), counts.cumsum() - counts
    rng, step = np.random.default_rng(seed), max(1, _DRAWN_AT_ONCE // (way * size))
    drawn = np.empty((episodes, way, size), np.int64)
    for start in range(0, episodes, step):
        uniform = rng.random((min(step, episodes - start), way, size + 1))
        classes = _distinct(uniform[..., 0], np.array(len(counts)))
        drawn[start : start + step] = order[starts[classes][..., None] + _distinct(uniform[..., 1:], counts[classes])]
    return torch.from_numpy(drawn)


def _distinct(uniform: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Uniform numbers [..., picks] to different whole numbers below `totals` [...], at a cost that ignores `totals`.

    Pick k is a rank among what the earlier picks left, so it moves up by one for each that it passes.
    """
    ranks = (uniform * (totals[..., None] - np.arange(uniform.shape[-1]))).astype(np.int32)
    ranks = np.ascontiguousarray(np.moveaxis(ranks, -1, 0))
    for pick in reversed(range(len(ranks) - 1)):
        ranks[pick + 1 :] += ranks[pick + 1 :] >= ranks[pick]
    return np.moveaxis(ranks, 0, -1)
