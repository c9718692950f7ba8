"""Fit an encoder's confidence and "none of these" on episodes of classes that it was not trained on."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.classes import ClassJudge
from fewshot.classifier.confidence import KEEP_LEVELS, MOST_CLASSES, MOST_SHOTS, TABLES, Calibration, query_terms
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method
from fewshot.errors import InputError
from fewshot.evaluation.drawing import draw_episodes
from fewshot.matching.names import SET_METRICS
from fewshot.methods import make_method
from fewshot.runtime.lanes import in_lanes

_WAYS = (2, 5, 10, MOST_CLASSES)
_SHOTS = (1, 1, 2, 5, MOST_SHOTS)  # one example a class is what users bring most
_RIDGE = 1e-3  # holds still what the data doesn't decide, as when it has a single domain


class LabelledSets(NamedTuple):
    features: Tensor
    labels: Tensor
    names: Tensor | None = None  # a vector for each class


class _Trial(NamedTuple):
    """Some members of one task."""

    terms: Tensor  # [queries, terms], the names' strength last
    best: Tensor  # [queries]
    scores: Tensor  # [queries, classes]
    truth: Tensor


def calibrate(encoder: Encoder, features: Tensor, labels: Tensor) -> dict[str, Any]:
    """The entries for a checkpoint's `tuning`, from the sets of validation images. What names add stays as it was."""
    tuning: dict[str, Any] = {table: {} for table in TABLES.values()}
    for metric in SET_METRICS:
        for fitted, found in fit_calibrations(
            make_method(encoder, metric), [LabelledSets(features, labels)], 60
        ).items():
            before = Calibration.of(encoder.card.tuning, metric, fitted) or found
            tuning[TABLES[fitted]][metric] = asdict(replace(found, named=before.named))
    return tuning


def fit_calibrations(method: Method, sets: Sequence[LabelledSets], classes: int = 120) -> dict[bool, Calibration]:
    """For prototypes (False) and the ridge regression (True). Each data set and size of task gets about `classes`."""
    # A set with few classes counts once at its largest size, or it would stand for all the larger tasks too.
    ways = [sorted({min(way, len(data.labels.unique())) for way in _WAYS}) for data in sets]
    sizes = [(data, way, shot) for data, own in zip(sets, ways, strict=True) for way, shot in product(own, _SHOTS)]
    drawn = in_lanes(lambda seed: _trials(method, *sizes[seed], classes, seed), range(len(sizes)))
    if not (groups := [one for one in drawn if one]):
        raise InputError("Calibration needs two classes with at least two images each.")
    return {fitted: _fit([group[fitted] for group in groups]) for fitted in groups[0]}


def _trials(method: Method, data: LabelledSets, way: int, shot: int, classes: int, seed: int) -> dict[bool, _Trial]:
    rows = (data.labels.bincount()[data.labels] > shot).nonzero()[:, 0]
    if len(rows) == 0 or (way := min(way, len(sizes := data.labels[rows].unique(return_counts=True)[1]))) < 2:
        return {}
    each = min(4, int(sizes.min()) - shot)
    labels, truth = (torch.arange(way).repeat_interleave(count) for count in (shot, each))
    found = defaultdict(list)
    for number, drawn in enumerate(draw_episodes(data.labels[rows], way, shot + each, max(classes // way, 2), seed)):
        examples, queries = (data.features[rows[part.flatten()]] for part in drawn.tensor_split([shot], 1))
        names = None if data.names is None or number % 2 else data.names[data.labels[rows[drawn[:, 0]]]]
        judge = ClassJudge(method, examples, labels, way, "ridge", names, adjust=False)
        readings = judge.read(queries)
        parts, terms = judge.parts(readings), judge.task_terms().expand(len(truth), -1)
        scores = {False: readings.matched} | ({True: parts.examples + parts.names} if judge.regresses else {})
        for fitted, values in scores.items():
            best = judge.membership(readings, parts, values.argmax(1), fitted)
            found[fitted].append(_Trial(F.pad(terms, (0, 1), value=judge.strength * fitted), best, values, truth))
    return {fitted: _Trial(*map(torch.cat, zip(*trials, strict=True))) for fitted, trials in found.items()}


def _fit(trials: list[_Trial]) -> Calibration:
    terms, best = torch.cat([one.terms for one in trials]), torch.cat([one.best for one in trials])
    per_query = [torch.cat([query_terms(one.best, one.terms[:, :-1]), one.terms[:, -1:]], 1) for one in trials]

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
    return Calibration(
        models[0][:-1], models[1][:-1], models[2][:-1], cutoffs.round(4).tolist(), [part[-1] for part in models]
    )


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
