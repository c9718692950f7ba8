"""Telling several classes apart: the metric, the ridge regression and the names in one score, and how sure it is."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier import naming
from fewshot.classifier.confidence import UNCALIBRATED, Calibration, task_sharpening, task_terms
from fewshot.classifier.refine import Examples, refinement
from fewshot.classifier.ridge import Ridge, crowding, spread, usual_penalty
from fewshot.classifier.verdicts import Judge, Readings, Verdicts
from fewshot.encoders.method import Method
from fewshot.matching.matcher import Matcher
from fewshot.matching.names import MEAN_METRICS
from fewshot.matching.neighbours import distinct
from fewshot.tasks.settings import DEFAULT_KEEP, DEFAULT_LEARNING

_LEFT_OUT = 400  # examples, at most, from which the confidence and the threshold are adjusted
_TWINS = 0.95  # an example this like another of its class, as video frames are, says nothing when it is left out
_PRIOR_EXAMPLES, _PRIOR_STRANGERS = 12, 6  # what the checkpoint's calibration weighs against the task's own


class Parts(NamedTuple):
    """A score, on the scale of a cosine, is the sum of the first two. Each is [queries, classes]."""

    examples: Tensor
    names: Tensor
    regressed: Tensor  # the ridge regression with the names, on its own scale


class ClassJudge(Judge):
    """From `sets` [examples, mappers, dim] and their classes [examples], counted from 0 among `classes`.

    `names` [classes, width] come from the encoder's text half. `strangers` are sets that belong to no class.
    """

    def __init__(
        self,
        method: Method,
        sets: Tensor,
        labels: Tensor,
        classes: int,
        learning: str = DEFAULT_LEARNING,
        names: Tensor | None = None,
        strangers: Tensor | None = None,
        adjust: bool = True,
    ) -> None:
        self.method, self.sets, self.labels, self.names = method, sets, labels, names
        self.regresses = learning == "ridge" and method.metric in MEAN_METRICS
        self.shots = labels.bincount(minlength=classes)
        self.filled = self.shots > 0
        self.places = self.filled.cumsum(0) - 1  # each class's position in the matcher
        self._spread_out = torch.eye(classes)[self.filled] if len(sets) else torch.zeros(1, classes)
        self.matcher = (
            method.fit(sets, self.places[labels]) if len(sets) else Matcher(torch.zeros(1, *method.shape), method.rule)
        )
        self._centres = self.matcher.condense(self.matcher.unplaced).T @ self._spread_out

        self.examples = torch.cat([self.matcher.condense(part) for part in sets.split(64)])
        targets = F.one_hot(labels, classes).float()
        width = spread(self.examples, targets)
        self._ridge = Ridge(self.examples, usual_penalty(targets, width) * crowding(targets))
        self.unit = width + usual_penalty(targets, width)  # turns the regression's scores into cosines
        self.naming = None if names is None else naming.Naming(self._named(sets), targets, self._ridge)
        self._taught = Examples(self.examples, targets, self._evidence(self._named(sets)), width)
        self._weights = self._ridge.weights(torch.cat([targets, self._taught.prior], 1))
        self._strangers = self.matcher.condense(sets[:0] if strangers is None else strangers)

        fitted = Calibration.of(method.tuning, method.metric, fitted=True) if self.regresses else None
        calibration = fitted or Calibration.of(method.tuning, method.metric)
        self.calibration, self.is_calibrated, self._is_fitted = (
            calibration or UNCALIBRATED,
            bool(calibration),
            bool(fitted),
        )
        self.strength = self.naming.weight * self.naming.lead if self.naming else 0.0
        self._sharpening, self._shift = 1.0, 0.0
        if adjust and self.regresses:
            self._adjust_to_examples()
        if len(self._strangers) and strangers is not None:
            self._adjust_to_strangers(strangers)

    def read(self, queries: Tensor) -> Readings:
        matched = self.method.scores(self.matcher, queries) @ self._spread_out
        return Readings(matched, self.matcher.condense(queries), self._named(queries))

    def parts(self, readings: Readings) -> Parts:
        regressed, explained = (readings.vectors @ self._weights).chunk(2, -1)
        return self._parts(readings, readings.vectors @ self._centres, regressed, explained)

    def refinement(self, readings: Readings, parts: Parts) -> Tensor:
        """What the other queries add to each one's score. A photo may come several times, and counts once."""
        first, copies = distinct(readings.vectors)
        prior = self._evidence(readings.named[first])
        return refinement(self._taught, readings.vectors[first], prior, parts.regressed[first])[copies].mul_(self.unit)

    def verdicts(self, readings: Readings, refine: bool = False) -> Verdicts:
        parts = self.parts(readings)
        logits, standing = self._weigh(readings, parts, self.refinement(readings, parts) if refine else None)
        if len(self._strangers):  # a photo that is more like a stranger than any example is one too
            nearest = (
                readings.vectors @ torch.cat([self.examples, self.examples.new_zeros(1, self.examples.shape[1])]).T
            ).amax(-1)
            standing = (
                standing - 30 * ((readings.vectors @ self._strangers.T).amax(-1) - nearest.clamp(min=0.25)).relu()
            )
        return Verdicts(logits, standing)

    def cutoff(self, keep: float) -> float:
        return self.calibration.cutoff(keep)

    def left_out(self, indices: Tensor) -> Verdicts:
        """The verdict on each of these examples from all the others. Each needs another in its class."""
        readings, labels = self.read_all(self.sets[indices]), self.labels[indices]
        pooled = readings.vectors @ self._centres
        for label in labels.unique():
            members, rows = (self.labels == label).nonzero()[:, 0], (labels == label).nonzero()[:, 0]
            rest = self.method.prototypes_without(self.sets[members], torch.searchsorted(members, indices[rows]))
            scores = self.method.scores(self.matcher.against(rest[:, None]), self.sets[indices[rows], None])
            readings.matched[rows, label] = scores.flatten()
            pooled[rows, label] = torch.linalg.vecdot(readings.vectors[rows], self.matcher.condense(rest))
        guesses = self._ridge.left_out(torch.cat([self._taught.targets, self._taught.prior], 1))[indices]
        return self._weigh(readings, self._parts(readings, pooled, *guesses.chunk(2, -1)))

    def task_terms(self, shots: Tensor | None = None) -> Tensor:
        """For the calibration, with the given numbers of examples or else the task's typical one."""
        typical = self.filled.sum().clamp(min=1) / (1 / self.shots[self.filled]).sum().clamp(min=1e-9)
        shots = typical if shots is None else shots
        return task_terms(self.matcher.likeness, shots.clamp(min=1), max(len(self.shots), 2))

    def membership(self, readings: Readings, parts: Parts, winners: Tensor, fitted: bool) -> Tensor:
        """How like a member of its best class each query is, before calibration."""
        evidence = readings.matched
        if fitted:
            evidence = (evidence + self.unit * parts.regressed) / 2
            if self.naming:
                evidence = evidence + min(self.naming.weight, 4) / 2 * (readings.named - self.naming.own_cosine)
        return evidence.gather(-1, winners[:, None])[:, 0]

    def _named(self, sets: Tensor) -> Tensor:
        if self.names is None:
            return sets.new_zeros(sets.shape[0], len(self.shots))
        return self.method.encoder.network.meaning(sets[:, 0]) @ self.names.T

    def _evidence(self, named: Tensor) -> Tensor:
        return self.naming.evidence(named) if self.naming else named

    def _parts(self, readings: Readings, pooled: Tensor, regressed: Tensor, explained: Tensor) -> Parts:
        names, examples = self._evidence(readings.named) - explained, readings.matched
        if self.regresses:  # the regression takes the place of one cosine, and what the set metric adds to that stays
            extra = examples - pooled
            extra = (extra - extra.sum(-1, keepdim=True) / len(self._spread_out)) * self.filled
            examples = self.unit * regressed + extra
        return Parts(examples, self.unit * names, regressed + names)

    def _weigh(self, readings: Readings, parts: Parts, refinement: Tensor | None = None) -> Verdicts:
        scores = parts.examples + parts.names
        winners = scores.argmax(-1)  # who is known doesn't depend on the other queries
        best = self.membership(readings, parts, winners, self._is_fitted)
        standing = self.calibration.standing(best, self.task_terms(self.shots[winners]), self.strength) - self._shift
        scale = self.calibration.scale(best, self.task_terms(), self.strength)[:, None] * self._sharpening
        if self.naming:
            by_name = (readings.named.gather(-1, winners[:, None])[:, 0] - naming.TYPICAL) / naming.SPREAD
            standing = torch.where(self.filled[winners], standing, by_name)
        if not len(self.sets):
            scale = torch.tensor(naming.LOGITS / naming.NAME_ALONE / self.unit)
        return Verdicts((scores if refinement is None else scores + refinement) * scale, standing)

    def _adjust_to_examples(self) -> None:
        indices = (self.shots[self.labels] > 1).nonzero()[:, 0]
        indices = indices[:: math.ceil(len(indices) / _LEFT_OUT) or 1]
        alike = (self.examples[indices] @ self.examples.T > _TWINS) & (self.labels[indices, None] == self.labels)
        if len(indices := indices[alike.sum(1) < 2]) < 2 or len(self.shots) < 2:
            return
        logits, standing = self.left_out(indices)
        self._sharpening = task_sharpening(logits, self.labels[indices])
        if self.is_calibrated:
            gap = float(standing.quantile(0.2)) - self.calibration.cutoff(0.8)
            self._shift = gap * len(indices) / (len(indices) + _PRIOR_EXAMPLES)

    def _adjust_to_strangers(self, strangers: Tensor) -> None:
        """Strangers that would have been let in raise the threshold, by half a deviation at most."""
        readings = self.read_all(strangers)
        gap = self._weigh(readings, self.parts(readings)).standing.median() - self.cutoff(DEFAULT_KEEP)
        self._shift += float(gap.clamp(0, 0.5)) * len(strangers) / (len(strangers) + _PRIOR_STRANGERS)
