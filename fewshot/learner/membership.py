"""How like a member of its class a photo is. Below a cutoff, the answer is "none of these"."""

import math
from statistics import NormalDist

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.learner.corrections import Corrections
from fewshot.learner.lesson import Lesson
from fewshot.learner.names import name_strength
from fewshot.learner.parameters import Parameters, Terms
from fewshot.learner.ridge import Ridge
from fewshot.learner.space import Space
from fewshot.runtime.kernels import linear

_LOW_TAIL = 0.2  # the share of the examples, left out, whose membership the threshold is set by
_TWINS = 0.9  # an example this close to the rest of its class, as video frames are, says nothing when left out
_EXAMPLES_AT_LEAST = 0.5  # the membership that an example is given if it has less


def cutoff(keep: float) -> float:
    """The membership below which a photo is refused, if that is to keep this share of members."""
    return -math.inf if keep == 1 else NormalDist().inv_cdf(1 - keep)


class Membership:
    """A score that is about standard normal over real members, from a photo's likeness to its class and to its name.

    `trust` [classes] is that in each name, and `pile_winners` [photos] are the best classes of the pile's photos.
    """

    def __init__(
        self,
        lesson: Lesson,
        space: Space,
        ridge: Ridge,
        trust: Tensor,
        pile_winners: Tensor | None,
        parameters: Parameters,
        terms: Terms,
    ) -> None:
        self._lesson, self._space, self._trust, self._parameters = lesson, space, trust, parameters
        self._sums = lesson.targets.T @ space.examples
        self._means = F.normalize(self._sums, dim=-1)
        self._regression = ridge.weights(lesson.targets).T.contiguous()
        self._terms = {**terms, "pile_closeness": self._pile_closeness(pile_winners) * terms["pile_size"]}
        self._shift = self._left_out_shift(space.examples @ self._regression.T - ridge.own_effect(lesson.targets))

    def of(self, vectors: Tensor, cosines: Tensor, winners: Tensor) -> Tensor:
        """[photos], from their vectors, their cosines with the names [photos, classes], and their best classes."""
        closeness = self._closeness(linear(vectors, self._means).gather(1, winners[:, None])[:, 0])
        return self._score(closeness, linear(vectors, self._regression), cosines, winners) - self._shift

    def _pile_closeness(self, winners: Tensor | None) -> Tensor:
        """How close the pile's photos come to their classes, which says how close members can be expected to."""
        if winners is None:
            return torch.tensor(0.0)
        closeness = self._closeness((self._space.pile * self._means[winners]).sum(1))
        return (closeness * self._lesson.filled[winners]).mean()

    def _left_out_shift(self, regressed: Tensor) -> Tensor:
        """How much more than expected the examples get from each other. `regressed` has each one left out."""
        lesson, vectors = self._lesson, self._space.examples
        closeness = self._closeness((vectors * F.normalize(self._sums[lesson.labels] - vectors, dim=-1)).sum(1))
        counts = (lesson.shots[lesson.labels] > 1) & (closeness < _TWINS)
        if not (count := int(counts.sum())):
            return torch.tensor(0.0)
        scores = self._score(closeness, regressed, lesson.name_cosines(lesson.examples), lesson.labels, fewer=1)
        gap = scores[counts].quantile(_LOW_TAIL) - cutoff(1 - _LOW_TAIL)
        return gap * count / (count + self._parameters.positive("few_left_out", self._terms))

    def _closeness(self, cosines: Tensor) -> Tensor:
        """1 for the class's own mean, and 0 for a photo that is as far as another class."""
        return 1 - (1 - cosines) / self._space.spread

    def _score(self, closeness: Tensor, regressed: Tensor, cosines: Tensor, winners: Tensor, fewer: int = 0) -> Tensor:
        filled = self._lesson.filled[winners].float()
        shots = (self._lesson.shots[winners] - fewer).clamp(min=1)
        terms = {**self._terms, "bare": 1 - filled, "class_shots": 1 - 1 / shots, "trust": self._trust[winners]}
        weigh, winners = self._parameters.positive, winners[:, None]
        return (
            weigh("closeness_weight", terms) * filled * closeness
            + weigh("regression_weight", terms) * filled * regressed.gather(1, winners)[:, 0]
            + weigh("member_name_weight", terms) * terms["trust"] * name_strength(cosines.gather(1, winners)[:, 0])
            + self._parameters.linear("membership_offset", terms)
        )


def membership_corrections(
    vectors: Tensor, membership: Tensor, is_stranger: Tensor, parameters: Parameters, spread: Tensor
) -> Corrections:
    """What makes every example a member, and no stranger, given their `vectors` and their `membership` so far."""
    raised = (_EXAMPLES_AT_LEAST - membership).relu()
    lowered = (membership + parameters.positive("stranger_depth", {})).relu()
    residuals = torch.where(is_stranger, -lowered, raised)[:, None]
    narrowness = parameters.positive("membership_narrowness", {"stranger": is_stranger.float()}) / spread
    return Corrections(vectors, residuals, narrowness, parameters.positive("correction_penalty", {}))
