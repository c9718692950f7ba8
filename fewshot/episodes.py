"""Seeded N-way K-shot episodes over encoded images."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fewshot.bank import Bank
from fewshot.errors import InputError
from fewshot.matching import Matcher
from fewshot.methods import Method
from fewshot.progress import Progress

_DRAWN_AT_ONCE = 2**18  # images
_SCORED_AT_ONCE = 2**23  # numbers in a batch's largest tensor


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


def fitted_batches(
    method: Method, features: Tensor, episodes: Tensor, shot: int
) -> Iterator[tuple[Matcher, tuple[Tensor, ...]]]:
    """For some episodes at a time, their matcher and their queries' indices, in pieces of [episodes, queries].

    Each class's first `shot` images are examples. Batches and pieces keep memory bounded whatever the episode.
    """
    (_, way, size), (vectors, dim) = episodes.shape, features.shape[1:]
    labels = torch.arange(way).repeat_interleave(shot)
    images = max(1, _SCORED_AT_ONCE // (vectors * max(dim, way * vectors)))
    for batch in episodes.split(max(1, images // (way * size))):
        examples = features.index_select(0, batch[..., :shot].flatten()).unflatten(0, (len(batch), -1))
        yield method.fit(examples, labels), batch[..., shot:].flatten(1).split(images, 1)


@torch.no_grad()
def episode_predictions(
    method: Method, features: Tensor, episodes: Tensor, shot: int, progress: Progress | None = None
) -> Tensor:
    """Which of its episode's classes each query is given: [episodes, way, queries]."""
    count, way, size = episodes.shape
    predictions, done = torch.empty(count, way * (size - shot), dtype=torch.int16), 0
    bank = Bank(method, features) if Bank.suits(method, features) else None
    for matcher, pieces in fitted_batches(method, features, episodes, shot):
        best = [bank.predict(matcher, q) if bank else method.scores(matcher, features[q]).argmax(-1) for q in pieces]
        predictions[done : (done := done + len(best[0]))] = torch.cat(best, 1)
        if progress:
            progress(done, count)
    return predictions.view(count, way, -1)


def episode_accuracies(method: Method, features: Tensor, episodes: Tensor, shot: int) -> Tensor:
    """Each episode's share of right answers: [episodes]."""
    return is_right(episode_predictions(method, features, episodes, shot)).float().mean((1, 2))


def is_right(predictions: Tensor) -> Tensor:
    return predictions == torch.arange(predictions.shape[1])[:, None]
