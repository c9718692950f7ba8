"""The papers' way: a class is the mean of its examples, and a metric matches sets."""

import torch
from torch import Tensor

from fewshot.encoders.method import Method
from fewshot.matching.calibration import Calibration, task_terms
from fewshot.matching.matcher import Matcher
from fewshot.matching.names import DEFAULT_METRIC


class Prototypes:
    """From `sets` [examples, mappers, dim] and their classes [examples], counted from 0 among `classes`."""

    def __init__(self, method: Method, sets: Tensor, labels: Tensor, classes: int, calibration: Calibration) -> None:
        self._method, self._sets, self._labels, self.calibration = method, sets, labels, calibration
        self._shots = labels.bincount(minlength=classes)
        self.filled = self._shots > 0
        self.places = self.filled.cumsum(0) - 1  # each class's position in the matcher
        if len(sets):
            self.matcher, self._spread_out = method.fit(sets, self.places[labels]), torch.eye(classes)[self.filled]
        else:
            self.matcher, self._spread_out = (
                Matcher(torch.zeros(1, *method.shape), method.rule),
                torch.zeros(1, classes),
            )

    def scores(self, sets: Tensor) -> Tensor:
        """The metric's scores [queries, classes], with 0 for a class that has no example."""
        return self._method.scores(self.matcher, sets) @ self._spread_out

    def beyond_default(self, sets: Tensor) -> Tensor:
        """How those differ from the default metric's."""
        return self.scores(sets) - self.matcher.scores(sets, DEFAULT_METRIC) @ self._spread_out

    def logits(self, scores: Tensor, best: Tensor | None = None) -> Tensor:
        """Scores times the calibration's scale, for queries whose `best` score is given or else typical.

        A class with no example gets the mean of the others.
        """
        filled = self.filled.sum().clamp(min=1)
        usual_shots = filled / (1 / self._shots[self.filled]).sum().clamp(min=1e-9)
        terms = self._terms(usual_shots)
        best = self.calibration.typical_score(terms) if best is None else best
        scores = torch.where(self.filled, scores, scores.sum(1, keepdim=True) / filled)
        return scores * self.calibration.scale(best, terms)[..., None]

    def membership(self, best: Tensor, winners: Tensor) -> Tensor:
        return self.calibration.membership(best, self._terms(self._shots[winners]))

    def _terms(self, shots: Tensor) -> Tensor:
        return task_terms(self.matcher.likeness, shots.clamp(min=1), max(len(self._shots), 2))
