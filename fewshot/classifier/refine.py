"""Better answers from the unlabelled queries themselves.

Two queries that are each other's near neighbours, and closer to each other than to any class, share their
evidence. Then each class moves towards the queries that it won. Nothing assumes that classes are equally
frequent, and no query is moved by itself, so a single query keeps its answer.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.matching.matcher import Matcher

MAX_QUERIES = 50_000

# Chosen on validation classes. Margins are in logits, so they suit any calibrated encoder.
_NEIGHBOURS = 6
_PULL = 1.5  # of one neighbour, against the query's own evidence
_MARGIN = 1.0  # by which a neighbour must beat the best class
_CAUTION = 3.0  # added to the margin per class and query: a small batch rarely holds true neighbours
_ANCHOR = 6.0  # how many queries a class's examples weigh
_ROUNDS = 20


def condense(matcher: Matcher, sets: Tensor) -> Tensor:
    """Sets [..., mappers, dim] as one unit vector each, in the task's space."""
    unit = F.normalize(matcher.place(sets), dim=-1)
    return F.normalize(matcher.rule.weights(unit[..., 0]) @ unit, dim=-1)


def distinct(queries: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The rows of [queries, dim] that differ, and each row's place among them. Copies would vouch for each other."""
    return np.unique(queries.numpy().round(5), axis=0, return_index=True, return_inverse=True)[1:]


def refine(logits: Tensor, queries: Tensor, classes: Tensor, scale: Tensor, known: Tensor) -> Tensor:
    """New logits [..., queries, classes].

    `queries` [..., queries, dim] and `classes` [..., classes, dim] are condensed; `scale` [...] turns their
    cosines into logits. Queries that are not `known` [..., queries] don't move a class.
    """
    count = queries.shape[-2]
    if count < 2:
        return logits
    scale, to_classes = scale[..., None, None], queries @ classes.mT
    cosines, neighbours = _nearest(queries, min(_NEIGHBOURS, count - 1))

    def of_neighbours(values: Tensor) -> Tensor:
        """[..., queries, n] to [..., queries, neighbours, n]."""
        return values.take_along_dim(neighbours.flatten(-2)[..., None], -2).unflatten(-2, (count, -1))

    mutual = (of_neighbours(neighbours) == torch.arange(count)[:, None, None]).any(-1)
    best = to_classes.amax(-1, keepdim=True)
    lead = scale * (cosines - torch.maximum(best, of_neighbours(best)[..., 0]))
    links = _PULL * mutual * (1.5 * (lead - _MARGIN - _CAUTION * classes.shape[-2] / count)).sigmoid()

    def share(own: Tensor) -> Tensor:
        shared = own
        for _ in range(_ROUNDS):
            shared = (own + (links[..., None] * of_neighbours(shared)).sum(-2)) / (1 + links.sum(-1, keepdim=True))
        return shared

    # A query that nothing is linked to says little about its class.
    won = share(logits).softmax(-1) * known[..., None] * links.sum(-1, keepdim=True).clamp(max=1)
    moved = _ANCHOR * classes + won.mT @ queries
    dots = queries @ moved.mT - won  # without the query's own part
    lengths = (moved.square().sum(-1)[..., None, :] - 2 * won * dots - won.square()).clamp(min=1e-12).sqrt()
    return share(logits + scale * (dots / lengths - to_classes))


def _nearest(queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each query's k nearest others, a block of rows at a time, so that memory grows with the count alone."""
    blocks = []
    for start in range(0, queries.shape[-2], 512):
        cosines = queries[..., start : start + 512, :] @ queries.mT
        cosines.diagonal(start, -2, -1).fill_(-2)
        blocks.append(cosines.topk(k))
    return torch.cat([block.values for block in blocks], -2), torch.cat([block.indices for block in blocks], -2)
