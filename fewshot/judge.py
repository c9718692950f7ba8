"""A fitted task's verdicts on encoded queries: the maths behind the classifier, batched over episodes."""

from typing import NamedTuple

import torch
from torch import Tensor

from fewshot.catalog import DEFAULT_KEEP
from fewshot.confidence import UNCALIBRATED, Calibration, task_terms
from fewshot.matching import Matcher
from fewshot.methods import Method
from fewshot.refine import condense, refine


class Verdicts(NamedTuple):
    logits: Tensor  # [..., queries, classes]; their softmax is the confidence
    standing: Tensor  # [..., queries]: higher is more like a member of some class


class Judge:
    """From examples [..., examples, mappers, dim] and their classes [examples], counted from 0."""

    def __init__(self, method: Method, examples: Tensor, labels: Tensor) -> None:
        self.method, self.prototypes = method, method.prototypes(examples, labels)
        self.matcher = Matcher(self.prototypes, method.rule)
        self.calibration = Calibration.of(method.encoder.card.tuning, method.metric) or UNCALIBRATED
        self.shots = labels.bincount()
        typical_shots = 1 / (1 / self.shots).mean()
        self.scale = self.calibration.scale(task_terms(self.matcher.likeness, typical_shots, len(self.shots)))

    def verdicts(self, queries: Tensor) -> Verdicts:
        """Each query on its own."""
        scores = self.method.scores(self.matcher, queries)
        best, winners = scores.max(-1)
        terms = task_terms(self.matcher.likeness[..., None], self.shots[winners], len(self.shots))
        return Verdicts(scores * self.scale[..., None, None], self.calibration.standing(best, terms))

    def known(self, verdicts: Verdicts, keep: float = DEFAULT_KEEP) -> Tensor:
        return verdicts.standing >= torch.tensor(self.calibration.cutoff(keep))

    def condense(self, queries: Tensor) -> Tensor:
        return condense(self.matcher, queries)

    def refined(self, verdicts: Verdicts, condensed: Tensor) -> Verdicts:
        """The verdicts after the queries have learnt from each other. Who is known doesn't change."""
        classes = self.condense(self.prototypes)
        return verdicts._replace(logits=refine(verdicts.logits, condensed, classes, self.scale, self.known(verdicts)))
