"""The space in which one task's photos are compared."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.learner.lesson import Lesson
from fewshot.learner.parameters import Parameters, Terms
from fewshot.matching.metrics import Rule

_LEAST_SPREAD, _LEAST_LIKENESS = 1e-3, 1e-3
_LEAST_DEVIATION = 0.015  # of a cosine, so that a few classes that happen to agree make nothing look foreign


class Space:
    """Looks are centred on the task, and their detail counts as far as its classes look alike.

    `likeness` is the mean cosine between different classes before that, and `spread` is one less that cosine after it.
    Each class that has examples counts once in these means, and the pile counts as `pile_weight` classes.
    """

    def __init__(self, lesson: Lesson, rule: Rule, parameters: Parameters, terms: Terms) -> None:
        means = lesson.class_means(lesson.examples.looks)[lesson.filled]
        pile = means[:0] if lesson.pile is None else lesson.pile.looks
        self.pile_weight = parameters.positive("pile_in_space", terms) * lesson.classes * terms["pile_size"]

        total = means.sum(0) + self.pile_weight * pile.sum(0) / max(len(pile), 1)
        count = len(means) + self.pile_weight
        self._centre = parameters.share("centring", terms) * total / count.clamp(min=1)

        coarse = means.shape[1] - rule.detail_dim
        self.likeness = self._mean_cosine(means[:, :coarse], pile[:, :coarse]).clamp(min=_LEAST_LIKENESS)
        detail = rule.detail_gain**0.5 * self.likeness**1.5  # as the prototypes' matcher weighs it
        self._gains = torch.cat([torch.ones(coarse), detail.expand(rule.detail_dim)])

        self.examples, self.pile = self.place(lesson.examples.looks), self.place(pile)
        self.spread = (1 - self._mean_cosine(self.place(means), self.pile)).clamp(min=_LEAST_SPREAD)

    def place(self, looks: Tensor) -> Tensor:
        """[photos, dim] as unit vectors."""
        return F.normalize(torch.addcmul(-self._centre * self._gains, looks, self._gains), dim=-1)

    def _mean_cosine(self, means: Tensor, pile: Tensor) -> Tensor:
        """Over pairs of classes and pairs of the pile's photos. It is 0 if there is no pair."""
        class_pairs, pile_pairs = len(means) * (len(means) - 1), self.pile_weight**2
        total = class_pairs * _mean_pair(means) + pile_pairs * _mean_pair(pile)
        return total / (class_pairs + pile_pairs).clamp(min=1e-9)


def _mean_pair(vectors: Tensor) -> Tensor:
    """The mean cosine between different rows."""
    count = len(vectors)
    return (F.normalize(vectors, dim=-1).sum(0).square().sum() - count) / max(count * (count - 1), 1)


def foreignness(lesson: Lesson) -> Tensor:
    """How much less each example is like the other classes than its class's most typical one is: [examples].

    It is in deviations among those most typical examples. A shop photo among catalogue pictures gets about 3, and
    would attract every other shop photo if it counted like them.
    """
    if not len(lesson.labels):
        return torch.zeros(0)
    looks, labels = F.normalize(lesson.examples.looks, dim=-1), lesson.labels
    others = max(int(lesson.filled.sum()) - 1, 1)
    representatives = lesson.class_means(looks)
    for _ in range(2):  # foreign examples blur the first measure, so it is taken again without them
        typicality = (looks * (representatives.sum(0) - representatives[labels])).sum(1) / others
        best, rows = typicality[:, None].masked_fill(lesson.targets == 0, -2).max(0)
        representatives = looks[rows] * lesson.filled[:, None]
    deviation = best[lesson.filled].std(correction=0) + _LEAST_DEVIATION
    return (best[labels] - typicality) / deviation
