"""Seeded N-way K-shot episodes over encoded images."""

import numpy as np
import torch
from torch import Tensor

from fewshot.bank import Bank
from fewshot.errors import InputError
from fewshot.lanes import in_lanes
from fewshot.matching import Matcher
from fewshot.methods import Method
from fewshot.progress import Progress

_DRAWN_AT_ONCE = 2**18  # images
_BATCHES_A_REPORT = 16
_SCORED_AT_ONCE = 2**22  # numbers in a batch's largest tensor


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


def batches_of(features: Tensor, episodes: Tensor) -> tuple[Tensor, ...]:
    """Some episodes at a time, so that memory stays bounded."""
    return episodes.split(max(1, _images_at_once(features, episodes) // episodes[0].numel()))


def fit_batch(method: Method, features: Tensor, batch: Tensor, shot: int) -> tuple[Matcher, tuple[Tensor, ...]]:
    """The episodes' matcher, and their queries' indices in pieces of [episodes, queries] that are small enough.

    Each class's first `shot` images are examples.
    """
    examples = features.index_select(0, batch[..., :shot].flatten()).unflatten(0, (len(batch), -1))
    matcher = method.fit(examples, torch.arange(batch.shape[1]).repeat_interleave(shot))
    return matcher, batch[..., shot:].flatten(1).split(_images_at_once(features, batch), 1)


def _images_at_once(features: Tensor, episodes: Tensor) -> int:
    vectors, dim = features.shape[1:]
    return max(1, _SCORED_AT_ONCE // (vectors * max(dim, episodes.shape[1] * vectors)))


@torch.no_grad()
def episode_predictions(
    method: Method, features: Tensor, episodes: Tensor, shot: int, progress: Progress | None = None
) -> Tensor:
    """Which of its episode's classes each query is given: [episodes, way, queries]."""
    bank = Bank(method, features) if Bank.suits(method, features) else None

    def predict(batch: Tensor) -> Tensor:
        matcher, pieces = fit_batch(method, features, batch, shot)
        best = [bank.predict(matcher, q) if bank else method.scores(matcher, features[q]).argmax(-1) for q in pieces]
        return torch.cat(best, 1)

    count, way, size = episodes.shape
    predictions, done = torch.empty(count, way * (size - shot), dtype=torch.int16), 0
    batches = batches_of(features, episodes)
    for start in range(0, len(batches), _BATCHES_A_REPORT):
        for best in in_lanes(predict, batches[start : start + _BATCHES_A_REPORT]):
            predictions[done : (done := done + len(best))] = best
        if progress:
            progress(done, count)
    return predictions.view(count, way, -1)


def episode_accuracies(method: Method, features: Tensor, episodes: Tensor, shot: int) -> Tensor:
    """Each episode's share of right answers: [episodes]."""
    return is_right(episode_predictions(method, features, episodes, shot)).float().mean((1, 2))


def is_right(predictions: Tensor) -> Tensor:
    return predictions == torch.arange(predictions.shape[1])[:, None]
