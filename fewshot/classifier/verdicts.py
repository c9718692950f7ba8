"""A fitted task's verdicts on encoded queries: the maths behind the classifier, batched over episodes."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from fewshot.classifier.confidence import UNCALIBRATED, Calibration, task_terms
from fewshot.classifier.refine import condense, distinct, refine
from fewshot.encoders.method import Method
from fewshot.tasks.settings import DEFAULT_KEEP


class Verdicts(NamedTuple):
    logits: Tensor  # [..., queries, classes]; their softmax is the confidence
    standing: Tensor  # [..., queries]: higher is more like a member of some class
    scale: Tensor  # [..., queries]: logits per unit of score

    @classmethod
    def join(cls, parts: Iterable["Verdicts"]) -> "Verdicts":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


class Judge:
    """From examples [..., examples, mappers, dim] and their classes [examples], counted from 0."""

    def __init__(self, method: Method, examples: Tensor, labels: Tensor) -> None:
        self.method, self.matcher = method, method.fit(examples, labels)
        self.calibration = Calibration.of(method.encoder.card.tuning, method.metric) or UNCALIBRATED
        self.shots = labels.bincount()
        typical_shots = 1 / (1 / self.shots).mean()
        self._terms = task_terms(self.matcher.likeness[..., None], typical_shots, len(self.shots))

    def verdicts(self, queries: Tensor) -> Verdicts:
        """Each query on its own."""
        return self.weigh(self.method.scores(self.matcher, queries))

    def weigh(self, scores: Tensor) -> Verdicts:
        best, winners = scores.max(-1)
        terms = task_terms(self.matcher.likeness[..., None], self.shots[winners], len(self.shots))
        scale = self.calibration.scale(best, self._terms)
        return Verdicts(scores * scale[..., None], self.calibration.standing(best, terms), scale)

    def known(self, verdicts: Verdicts, keep: float = DEFAULT_KEEP) -> Tensor:
        return verdicts.standing >= torch.tensor(self.calibration.cutoff(keep))

    def condense(self, queries: Tensor) -> Tensor:
        return condense(self.matcher, queries)

    def refined(self, verdicts: Verdicts, condensed: Tensor) -> Verdicts:
        """The verdicts after the queries have learnt from each other. Who is known doesn't change."""
        classes, scale = self.condense(self.matcher.unplaced), verdicts.scale.mean(-1)
        return verdicts._replace(logits=refine(verdicts.logits, condensed, classes, scale, self.known(verdicts)))

    def refined_without_copies(self, verdicts: Verdicts, condensed: Tensor) -> Verdicts:
        """The same for one task's queries, among which a photo may come several times."""
        first, copies = distinct(condensed)
        refined = self.refined(Verdicts(*(part[first] for part in verdicts)), condensed[first])
        return verdicts._replace(logits=refined.logits[copies])
