"""A task's prototypes, and the space in which they are compared."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.matching.metrics import PAPER_RULE, Rule, scores, similarities
from fewshot.matching.names import DEFAULT_TOP_M


def likeness(prototypes: Tensor, rule: Rule) -> Tensor:
    """The mean cosine between different classes, by their first mapper and without detail: [...]."""
    classes, dim = prototypes.shape[-3], prototypes.shape[-1]
    total = F.normalize(prototypes[..., 0, : dim - rule.detail_dim], dim=-1).sum(-2)
    return ((total.square().sum(-1) - classes) / max(classes * (classes - 1), 1)).clamp(min=0)


class Matcher:
    """Scores queries [..., queries, mappers, dim] against prototypes [..., classes, mappers, dim].

    The rule's centring and detail are fitted to the prototypes alone, so no query affects another.
    """

    def __init__(self, prototypes: Tensor, rule: Rule = PAPER_RULE) -> None:
        self.rule = rule
        self.likeness = likeness(prototypes, rule)
        several = prototypes.shape[-3] > 1
        self.centre = prototypes.mean((-3, -2), keepdim=True) * (rule.centring * several)
        gate = (rule.detail_gain**0.5 * self.likeness**1.5)[..., None, None, None]
        dim = prototypes.shape[-1]
        self.scale = torch.where(torch.arange(dim, device=prototypes.device) < dim - rule.detail_dim, 1.0, gate)
        self.unplaced, self.prototypes = prototypes, self.place(prototypes)

    def place(self, sets: Tensor) -> Tensor:
        """Sets in the space where this task's cosines are taken."""
        if not (self.rule.centring or self.rule.detail_dim):
            return sets
        return torch.addcmul(-self.centre * self.scale, sets, self.scale)

    def against(self, sets: Tensor) -> "Matcher":
        """A matcher in this task's space that scores against other sets, such as single examples."""
        other = copy.copy(self)
        other.unplaced, other.prototypes = sets, self.place(sets)
        return other

    def condense(self, sets: Tensor) -> Tensor:
        """Sets [..., mappers, dim] as one unit vector each, in the task's space."""
        placed = self.place(sets)
        weights = self.rule.weights(placed[..., 0]) / placed.norm(dim=-1).clamp(min=1e-12)
        return F.normalize((weights[..., None, :] @ placed)[..., 0, :], dim=-1)

    def similarities(self, queries: Tensor) -> Tensor:
        return similarities(self.place(queries), self.prototypes)

    def scores(self, queries: Tensor, metric: str, top_m: int = DEFAULT_TOP_M) -> Tensor:
        return scores(self.place(queries), self.prototypes, metric, self.rule, top_m)
