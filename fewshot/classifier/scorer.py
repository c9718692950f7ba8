"""All the evidence on a photo as one score for each class: the learner's, a metric's, and the patch distance."""

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from fewshot.classifier.inspection import Inspection
from fewshot.classifier.prototypes import Prototypes
from fewshot.encoders.method import Method
from fewshot.learner import membership as members
from fewshot.learner.learner import Learner, Parts, Reading
from fewshot.learner.lesson import Lesson, Summaries, centred
from fewshot.learner.pile import as_pile
from fewshot.matching.calibration import UNCALIBRATED, Calibration
from fewshot.matching.names import DEFAULT_METRIC, MEAN_METRICS
from fewshot.tasks.settings import DEFAULT_KEEP, DEFAULT_LEARNING, check_keep

_AT_ONCE = 64  # sets that are matched together


class Features(NamedTuple):
    """All that is needed of some queries once their sets are dropped. What a task doesn't use has a width of 0."""

    summaries: Tensor  # [queries, width]
    matched: Tensor  # [queries, classes]: what the metric adds
    differences: Tensor  # [queries, places]: from the good examples


class Scores(NamedTuple):
    logits: Tensor  # [queries, classes]; their softmax is the confidence
    score: Tensor  # [queries]: higher is more like a member of some class or, if there is a good class, of that one
    known: Tensor  # [queries]: False for "none of these", and where there is no verdict
    vectors: Tensor  # [queries, dim]: in the task's space


class Scorer:
    """Fitted to `sets` [examples, mappers, dim] and the rest of a `Lesson`. No query affects another.

    `pile` has the unlabelled photos' summaries, and `strangers` the sets of photos of no class.

    The learner reads the mean of a photo's mappers, which stands for the default metric. Another metric in which every
    mapper counts adds its difference from that one. With `learning="prototype"` or any other metric, the metric's
    score takes the place of what the learner makes of the examples, and the names and the pile add to it.
    """

    def __init__(
        self,
        method: Method,
        sets: Tensor,
        labels: Tensor,
        classes: int,
        learning: str = DEFAULT_LEARNING,
        names: Tensor | None = None,
        *,
        by_group: Tensor | None = None,
        pile: Tensor | None = None,
        strangers: Tensor | None = None,
        inspection: Inspection | None = None,
    ) -> None:
        self.method, self.inspection = method, inspection
        self._sets, self._labels, self._classes = sets, labels, classes
        calibration = Calibration.of(method.tuning, method.metric)
        self._calibration = calibration or UNCALIBRATED
        self.is_calibrated = bool(calibration) and not (inspection and classes == 1)  # one class gives no chances
        has_prototypes = len(sets) > 0 and classes > 1
        self.by_prototypes = has_prototypes and not (learning == "ridge" and method.metric in MEAN_METRICS)
        self.matches_sets = self.by_prototypes or (has_prototypes and method.metric != DEFAULT_METRIC)

        taught = [*sets.split(_AT_ONCE), *(sets[:0] if strangers is None else strangers).split(_AT_ONCE)]
        summaries = torch.cat([method.summarise(part) for part in taught])
        self._taught = Features(summaries, torch.cat([self.matched(part) for part in taught]), summaries[:, :0])
        self.widths = [
            summaries.shape[1],
            self._taught.matched.shape[1],
            inspection.distance.places if inspection else 0,
        ]
        examples = self._summaries(self._taught).take(slice(len(sets)))
        unlabelled = None if pile is None else as_pile(pile, sets.shape[-1])
        self._fit(Lesson(examples, labels, classes, names, by_group, unlabelled))

    @cached_property
    def prototypes(self) -> Prototypes:
        return Prototypes(self.method, self._sets, self._labels, self._classes, self._calibration)

    @property
    def gives_verdicts(self) -> bool:
        """False for a task of one class with too few examples to tell what a good photo may look like."""
        return self.inspection is None or self.inspection.distance.gives_verdicts

    def matched(self, sets: Tensor) -> Tensor:
        """For `Features`."""
        if not self.matches_sets:
            return sets.new_zeros(sets.shape[0], 0)
        return self.prototypes.scores(sets) if self.by_prototypes else self.prototypes.beyond_default(sets)

    def features(self, sets: Tensor, places: Tensor | None = None) -> Features:
        """`places` are the queries' patches, if the inspection reads other features than `sets`."""
        differences = sets.new_zeros(sets.shape[0], 0)
        if self.inspection:
            differences = self.inspection.distance.differences(sets if places is None else places)
        return Features(self.method.summarise(sets), self.matched(sets), differences)

    def with_pile(self, summaries: Tensor) -> Self:
        """A scorer that has also learnt from these photos."""
        other, lesson = copy.copy(self), self.learner.lesson
        if lesson.pile is not None:
            summaries = torch.cat([torch.cat(lesson.pile, 1), summaries])
        other._fit(replace(lesson, pile=as_pile(summaries, self._sets.shape[-1])))
        return other

    def scores(self, features: Features, keep: float = DEFAULT_KEEP) -> Scores:
        check_keep(keep)
        reading = self.read(features)
        vectors, logits, membership = reading.vectors, reading.logits, self.corrected(reading)
        is_member = membership >= torch.tensor(self.cutoff(keep))
        if self.inspection is None:
            return Scores(logits, membership, is_member, vectors)
        return Scores(*self.inspection.judge(logits, is_member, features.differences, keep), vectors)

    def parts(self, features: Features) -> Parts:
        """The logits by where they came from, before the confidence is set."""
        parts = self.learner.parts(self._summaries(features))
        if not self.matches_sets:
            return parts
        if not self.by_prototypes:
            return parts._replace(examples=parts.examples + centred(self.prototypes.logits(features.matched)))
        return self._with_prototypes(parts, features)[0]

    def read(self, features: Features) -> Reading:
        """The queries' vectors, logits and membership, before strangers and the patch distance count."""
        vectors, logits, membership = self.learner.read(self._summaries(features))
        if self.by_prototypes:
            parts, best, winners = self._with_prototypes(self.learner.parts(self._summaries(features)), features)
            by_name = membership - members.cutoff(DEFAULT_KEEP) + self._calibration.cutoff(DEFAULT_KEEP)
            membership = torch.where(
                self.prototypes.filled[winners], self.prototypes.membership(best, winners), by_name
            )
            return Reading(vectors, parts.examples + parts.names + parts.pile, membership)
        if self.matches_sets:
            logits = logits + centred(self.prototypes.logits(features.matched))
        return Reading(vectors, self.learner.confident(logits, membership), membership)

    def corrected(self, reading: Reading) -> Tensor:
        """The membership [queries], with the local corrections from examples and confirmed strangers."""
        return reading.membership + self._corrections.at(reading.vectors)[:, 0]

    def cutoff(self, keep: float) -> float:
        """The membership below which the answer is "none of these"."""
        if not self.is_calibrated:
            return -math.inf
        return self._calibration.cutoff(keep) if self.by_prototypes else members.cutoff(keep)

    def _fit(self, lesson: Lesson) -> None:
        method = self.method
        self.learner = Learner(lesson, method.rule, Calibration.for_learner(method.tuning, method.metric))
        vectors, logits, membership = self.read(self._taught)
        is_stranger = torch.arange(len(vectors)) >= len(lesson.labels)
        rows = torch.cat([lesson.looked_at, is_stranger[len(lesson.labels) :]])
        self._corrections = members.membership_corrections(
            vectors[rows], membership[rows], is_stranger[rows], self.learner.parameters, self.learner.space.spread
        )
        if self.inspection:
            left_out = self.learner.confident(self.learner.left_out, torch.zeros(len(lesson.labels)))
            self.inspection = self.inspection.fitted(torch.cat([left_out, logits[is_stranger]]))

    def _with_prototypes(self, parts: Parts, features: Features) -> tuple[Parts, Tensor, Tensor]:
        """The parts with the metric's logits for the examples', as far as all classes have a prototype.

        Also each query's best class, and its score under the metric.
        """
        prototypes = self.prototypes
        coverage = prototypes.filled.float().mean()
        rough = torch.lerp(parts.examples, prototypes.logits(features.matched), coverage) + parts.names + parts.pile
        winners = rough.argmax(1)
        best = features.matched.gather(1, winners[:, None])[:, 0]
        examples = torch.lerp(parts.examples, prototypes.logits(features.matched, best), coverage)
        return parts._replace(examples=examples), best, winners

    def _summaries(self, features: Features) -> Summaries:
        return Summaries.of(features.summaries, self._sets.shape[-1])
