"""The three layers of a class's logit: its name, a regression on the examples, and local corrections."""

from typing import NamedTuple

import torch
from torch import Tensor

from fewshot.learner.corrections import Corrections
from fewshot.learner.lesson import Lesson, centred
from fewshot.learner.names import Names
from fewshot.learner.parameters import Parameters, Terms
from fewshot.learner.pile import Centres
from fewshot.learner.ridge import Ridge
from fewshot.learner.space import Space
from fewshot.runtime.kernels import linear

_MOST_SURPRISE = 12  # in the natural logarithm of a probability
_LEAST_PRESENCE = 1e-4
_GROUP_PENALTY = 0.3  # chosen on validation classes, where a group held two classes and a few photos were corrected


class Basis(NamedTuple):
    """What stays the same while the pile is learnt from."""

    lesson: Lesson
    space: Space
    names: Names
    ridge: Ridge  # on the examples
    foreign: Tensor  # [examples]: from 0 to 1, how surely each is from another domain than the rest
    parameters: Parameters


class Logits:
    """Fitted to the examples and, if they are given, to the pile's `centres`."""

    def __init__(self, basis: Basis, terms: Terms, centres: Centres | None = None) -> None:
        lesson, space, self._names, ridge, _, parameters = basis
        self.name_weights = self._names.weights(terms)
        cosines = lesson.name_cosines(lesson.examples)

        # The regression learns what the names leave unsaid.
        scale = parameters.positive("example_weight", terms)
        wanted = scale * centred(lesson.targets)
        said = parameters.positive("names_as_prior", terms) * self._names.logits(cosines, self.name_weights)
        self._weights, self._said_weights = ridge.weights(wanted - said), ridge.weights(said)
        lacking = (~lesson.filled).float()
        if centres:
            penalties = (
                parameters.positive("centre_penalty", terms) * space.spread / (centres.presence + _LEAST_PRESENCE)
            )
            targets = scale * centred(torch.eye(lesson.classes))
            self._weights, self.centre_duals = ridge.with_more_rows(self._weights, centres.vectors, targets, penalties)
            lacking = lacking * (1 - centres.presence)
        self._bias = parameters.linear("bare_bias", terms) * lacking

        fitted, own_effect = self._uncorrected(space.examples, cosines), ridge.own_effect(wanted - said)
        self.left_out = fitted - own_effect  # [examples, classes]: what each example gets from all the others

        judged = fitted - parameters.share("left_out_share", terms) * own_effect
        self._corrections = _corrections(basis, terms, judged)

    def of(self, vectors: Tensor, cosines: Tensor) -> Tensor:
        """[photos, classes], from their placed `vectors` and their `cosines` with the names."""
        return self._uncorrected(vectors, cosines) + self._corrections.at(vectors)

    def from_names(self, vectors: Tensor, cosines: Tensor) -> Tensor:
        """The part of that which the names give, less what the examples would have said too."""
        return self._names.logits(cosines, self.name_weights) - vectors @ self._said_weights

    def _uncorrected(self, vectors: Tensor, cosines: Tensor) -> Tensor:
        return self._names.logits(cosines, self.name_weights) + linear(vectors, self._weights.T) + self._bias


def _corrections(basis: Basis, terms: Terms, logits: Tensor) -> Corrections:
    """From the examples' `logits` so far. A group's label asks for no correction, but holds others back a little."""
    lesson, space, parameters = basis.lesson, basis.space, basis.parameters
    log_chances = (logits * parameters.positive("residual_sharpness", terms)).log_softmax(1)
    surprise = -(log_chances * lesson.targets).sum(1).clamp(min=-_MOST_SURPRISE)
    sizes = parameters.positive("correction_weight", {**terms, "foreign": basis.foreign})
    sizes = (sizes + parameters.positive("surprise_weight", terms) * surprise) * lesson.looked_at
    penalties = torch.where(lesson.looked_at, parameters.positive("correction_penalty", terms), _GROUP_PENALTY)
    rows = slice(None) if lesson.looked_at.any() else slice(0)
    return Corrections(
        space.examples[rows],
        (sizes[:, None] * (lesson.targets - log_chances.exp()))[rows],
        parameters.positive("narrowness", terms) / space.spread,
        penalties[rows],
    )
