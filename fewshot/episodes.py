"""Seeded N-way K-shot episodes over encoded images."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fewshot.methods import Method


def draw_episodes(labels: Tensor, way: int, size: int, episodes: int, seed: int = 0) -> Tensor:
    """Image indices [episodes, way, size]: `way` different classes, and `size` different images of each."""
    rng = np.random.default_rng(seed)
    classes = rng.random((episodes, int(labels.max()) + 1)).argsort(1)[:, :way]
    drawn = np.empty((episodes, way, size), np.int64)
    for label in np.unique(classes):
        members, slots = np.flatnonzero(labels.numpy() == label), classes == label
        drawn[slots] = members[rng.random((slots.sum(), len(members))).argsort(1)[:, :size]]
    return torch.from_numpy(drawn)


def episode_scores(method: Method, features: Tensor, episodes: Tensor, shot: int) -> Iterator[Tensor]:
    """Scores [some episodes, way, queries, way], a batch at a time. Each class's first `shot` images are examples."""
    way = episodes.shape[1]
    labels = torch.arange(way).repeat_interleave(shot)
    for batch in episodes.split(8):
        matcher = method.fit(features[batch[..., :shot].flatten(1)], labels)
        yield method.scores(matcher, features[batch[..., shot:].flatten(1)]).unflatten(1, (way, -1))


def episode_accuracies(method: Method, features: Tensor, episodes: Tensor, shot: int) -> Tensor:
    """Each episode's share of right answers: [episodes]."""
    truth = torch.arange(episodes.shape[1])[:, None]
    batches = episode_scores(method, features, episodes, shot)
    return torch.cat([(scores.argmax(-1) == truth).float().mean((1, 2)) for scores in batches])
