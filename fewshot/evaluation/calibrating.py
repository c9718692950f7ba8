"""Fit an encoder's confidence and "none of these" on episodes of classes that it was not trained on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewshot.classifier.confidence import KEEP_LEVELS, MOST_CLASSES, MOST_SHOTS, Calibration, query_terms, task_terms
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method
from fewshot.errors import InputError
from fewshot.evaluation.drawing import draw_episodes
from fewshot.matching.names import SET_METRICS
from fewshot.methods import make_method
from fewshot.photos.sources import Source

_WAYS = (2, 5, 10, MOST_CLASSES)
_SHOTS = (1, 1, 2, 5, MOST_SHOTS)  # one example a class is what users bring most
_QUERIES = 400  # for each data set and size of task
_RIDGE = 1e-3  # holds still what the data doesn't decide, as when it has a single domain


class _Trials(NamedTuple):
    terms: Tensor  # [episodes, terms]
    scores: Tensor  # [episodes, way, way], for one query of each class


def calibrate(encoder: Encoder, images: Iterable[Source], labels: Iterable[Any]) -> dict[str, Any]:
    """The entry for a checkpoint's `tuning`, from validation images."""
    sets = [(encoder.encode(images), torch.from_numpy(np.unique(list(labels), return_inverse=True)[1]))]
    return {"calibration": {name: asdict(fit_calibration(make_method(encoder, name), sets)) for name in SET_METRICS}}


def fit_calibration(method: Method, sets: Sequence[tuple[Tensor, Tensor]]) -> Calibration:
    """`sets` holds the features and labels of each data set."""
    # A set with few classes counts once at its largest size, or it would stand for all the larger tasks too.
    ways = [sorted({min(way, len(labels.unique())) for way in _WAYS}) for _, labels in sets]
    sizes = [(*data, way, shot) for data, own in zip(sets, ways, strict=True) for way, shot in product(own, _SHOTS)]
    drawn = [
        _trials(method, features, labels, way, shot, seed) for seed, (features, labels, way, shot) in enumerate(sizes)
    ]
    if not (trials := [one for one in drawn if one]):
        raise InputError("Calibration needs two classes with at least two images each.")
    terms = torch.cat([one.terms.repeat_interleave(one.scores.shape[1], 0) for one in trials])
    best = torch.cat([one.scores.amax(-1).flatten() for one in trials])

    per_query = [query_terms(one.scores.amax(-1), one.terms[:, None]) for one in trials]

    def surprise(sharpness: Tensor) -> Tensor:
        logits = (one.scores * (each @ sharpness).exp()[..., None] for one, each in zip(trials, per_query, strict=True))
        return -torch.stack([each.log_softmax(-1).diagonal(dim1=1, dim2=2).mean() for each in logits]).mean()

    # The location is that of the members' low tail, since that is where the cut falls.
    def tail(typical: Tensor) -> Tensor:
        above = (best - terms @ typical) / best.std()
        return torch.maximum(0.15 * above, -0.85 * above).mean() * 10

    count = terms.shape[1]
    sharpness, typical = _minimise(surprise, per_query[0].shape[-1], 3.0), _minimise(tail, count, float(best.mean()))
    offsets = best - terms @ typical
    spread = _minimise(lambda s: (offsets.abs() / (terms @ s).exp() + terms @ s).mean(), count, float(best.std().log()))
    cutoffs = np.quantile((offsets / (terms @ spread).exp()).numpy(), 1 - np.array(KEEP_LEVELS))
    return Calibration(
        *([round(value, 4) for value in part.tolist()] for part in (sharpness, typical, spread, cutoffs))
    )


def _trials(method: Method, features: Tensor, labels: Tensor, way: int, shot: int, seed: int) -> _Trials | None:
    large = labels.bincount()[labels] > shot
    features, labels = features[large], labels[large].unique(return_inverse=True)[1]
    if len(labels) == 0 or (way := min(way, int(labels.max()) + 1)) < 2:
        return None
    terms, scores = [], []
    for batch in draw_episodes(labels, way, shot + 1, _QUERIES // way, seed).split(max(1, 200 // (way * shot))):
        matcher = method.fit(features[batch[..., :shot].flatten(1)], torch.arange(way).repeat_interleave(shot))
        terms.append(task_terms(matcher.likeness, torch.tensor(shot), way))
        scores.append(method.scores(matcher, features[batch[..., shot]]))
    return _Trials(torch.cat(terms), torch.cat(scores))


def _minimise(loss: Callable[[Tensor], Tensor], count: int, constant: float) -> Tensor:
    start = torch.tensor([constant] + [0.0] * (count - 1))
    values = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([values], max_iter=60, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimiser.zero_grad()
        total = loss(values) + _RIDGE * ((values - start)[1:].square().sum() + 0.1 * (values - start)[0].square())
        total.backward()
        return total

    optimiser.step(step)
    return values.detach()
