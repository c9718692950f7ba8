"""Fit an encoder's confidence and "none of these" on episodes of classes that it was not trained on."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method
from fewshot.errors import InputError
from fewshot.evaluation.drawing import draw_episodes
from fewshot.matching.calibration import (
    KEEP_LEVELS,
    MOST_CLASSES,
    MOST_SHOTS,
    OF_MEANS,
    TABLE,
    Calibration,
    query_terms,
    task_terms,
)
from fewshot.matching.names import DEFAULT_METRIC, SET_METRICS
from fewshot.methods import make_method
from fewshot.runtime.lanes import in_lanes

_WAYS = (2, 5, 10, MOST_CLASSES)
_SHOTS = (1, 1, 2, 5, MOST_SHOTS)  # one example a class is what users bring most
_RIDGE = 1e-3  # holds still what the data doesn't decide, as when it has a single domain


class LabelledSets(NamedTuple):
    features: Tensor
    labels: Tensor


class _Trial(NamedTuple):
    """Some members of one task."""

    terms: Tensor  # [queries, terms]
    best: Tensor  # [queries]
    scores: Tensor  # [queries, classes]
    truth: Tensor


def calibrate(encoder: Encoder, features: Tensor, labels: Tensor) -> dict[str, Any]:
    """The entries for a checkpoint's `tuning`, from the sets of validation images."""
    sets = [LabelledSets(features, labels)]
    table = {metric: asdict(fit_calibration(make_method(encoder, metric), sets, 60)) for metric in SET_METRICS}
    return {TABLE: table | calibrate_means(encoder, sets)}


def calibrate_means(encoder: Encoder, sets: Sequence[LabelledSets]) -> dict[str, Any]:
    """The learner's own entry, for an encoder whose offsets raise the metrics' scores but cancel in the mean."""
    if "offsets" not in encoder.card.architecture:
        return {}
    means = [LabelledSets(data.features.mean(1, keepdim=True), data.labels) for data in sets]
    return {OF_MEANS: asdict(fit_calibration(Method(encoder, DEFAULT_METRIC), means))}


def fit_calibration(method: Method, sets: Sequence[LabelledSets], classes: int = 120) -> Calibration:
    """Each data set and size of task gets about `classes` classes in all."""
    # A set with few classes counts once at its largest size, or it would stand for all the larger tasks too.
    ways = [sorted({min(way, len(data.labels.unique())) for way in _WAYS}) for data in sets]
    sizes = [(data, way, shot) for data, own in zip(sets, ways, strict=True) for way, shot in product(own, _SHOTS)]
    drawn = in_lanes(lambda seed: _trial(method, *sizes[seed], classes, seed), range(len(sizes)))
    if not (trials := [one for one in drawn if one]):
        raise InputError("Calibration needs two classes with at least two images each.")
    return _fit(trials)


def _trial(method: Method, data: LabelledSets, way: int, shot: int, classes: int, seed: int) -> _Trial | None:
    rows = (data.labels.bincount()[data.labels] > shot).nonzero()[:, 0]
    if len(rows) == 0 or (way := min(way, len(sizes := data.labels[rows].unique(return_counts=True)[1]))) < 2:
        return None
    each = min(4, int(sizes.min()) - shot)
    labels, truth = (torch.arange(way).repeat_interleave(count) for count in (shot, each))
    found = []
    for drawn in draw_episodes(data.labels[rows], way, shot + each, max(classes // way, 2), seed):
        examples, queries = (data.features[rows[part.flatten()]] for part in drawn.tensor_split([shot], 1))
        matcher = method.fit(examples, labels)
        scores, terms = method.scores(matcher, queries), task_terms(matcher.likeness, torch.tensor(shot), way)
        found.append(_Trial(terms.expand(len(truth), -1), scores.amax(1), scores, truth))
    return _Trial(*map(torch.cat, zip(*found, strict=True)))


def _fit(trials: list[_Trial]) -> Calibration:
    terms, best = torch.cat([one.terms for one in trials]), torch.cat([one.best for one in trials])
    per_query = [query_terms(one.best, one.terms) for one in trials]

    def surprise(sharpness: Tensor) -> Tensor:
        pairs = zip(trials, per_query, strict=True)
        return torch.stack(
            [F.cross_entropy(one.scores * (each @ sharpness).exp()[:, None], one.truth) for one, each in pairs]
        ).mean()

    # The location is that of the members' low tail, since that is where the cut falls.
    def tail(typical: Tensor) -> Tensor:
        above = (best - terms @ typical) / best.std()
        return torch.maximum(0.15 * above, -0.85 * above).mean() * 10

    count = terms.shape[1]
    sharpness, typical = _minimise(surprise, per_query[0].shape[-1], 3.0), _minimise(tail, count, float(best.mean()))
    offsets = best - terms @ typical
    spread = _minimise(lambda s: (offsets.abs() / (terms @ s).exp() + terms @ s).mean(), count, float(best.std().log()))
    cutoffs = np.quantile((offsets / (terms @ spread).exp()).numpy(), 1 - np.array(KEEP_LEVELS))
    models = [[round(value, 4) for value in part.tolist()] for part in (sharpness, typical, spread)]
    return Calibration(models[0], models[1], models[2], cutoffs.round(4).tolist())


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
