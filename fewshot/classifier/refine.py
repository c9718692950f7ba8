"""Better answers from the unlabelled queries themselves, as far as they can help.

Each class gains one more example, the mean of the queries that it wins, and the ridge regression is fitted again.
Two checks come first. Where a query's nearest neighbours often get other answers than it does, what the photos have
in common is not their class, and nothing is changed. Where all queries lie to one side of the examples, as shop
photos do of catalogue pictures, that direction is taken out. Nothing assumes that classes are equally frequent.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.ridge import Ridge, crowding, usual_penalty
from fewshot.matching.neighbours import nearest

MAX_QUERIES = 50_000

# Chosen on validation classes. Scores are on the scale of the ridge regression's one-hot targets.
_NEIGHBOURS = 6
_PULL = 1.5  # of one neighbour, against the query's own evidence
_AGREEMENT = 0.77  # the share of neighbours with the same answer, from which they are trusted
_SHIFT = 0.08  # the squared length of a shift that all classes share, from which it is one of domain
_COVERED = 0.75  # the share of classes with an example from the queries' side, from which the shift is left in
_ROUNDS = 3
_PENALTY, _FEW = 0.3, 2.0  # of a class's mean query, against an example's; a mean of few counts less
_TAUGHT_WEIGHT, _TAUGHT_PENALTY = 3.0, 20.0  # of an example from the queries' side of a shift


class Examples(NamedTuple):
    vectors: Tensor  # [examples, dim]
    targets: Tensor  # [examples, classes], one-hot
    prior: Tensor  # [examples, classes]: the names' evidence
    spread: float


def refinement(examples: Examples, queries: Tensor, prior: Tensor, scores: Tensor) -> Tensor:
    """What to add to `scores` [queries, classes], which are the names' `prior` and the regression on `examples`."""
    if len(queries) < 2 or scores.shape[1] < 2:
        return torch.zeros_like(scores)
    vectors, targets = examples.vectors, examples.targets
    neighbours, links, is_mutual = _links(queries, _means(vectors, targets))
    start, taught = scores, torch.zeros(len(vectors), dtype=torch.bool)
    if len(vectors) and (shift := _domain_shift(vectors, targets, queries, scores.argmax(1))):
        direction, taught = shift
        vectors, queries = (one - (one @ direction)[:, None] * direction for one in (vectors, queries))
    usual, residuals = usual_penalty(targets[~taught], examples.spread), targets - examples.prior
    penalties = torch.full((len(vectors),), _TAUGHT_PENALTY).masked_scatter(~taught, crowding(targets[~taught])) * usual
    if vectors is not examples.vectors:
        start = queries @ Ridge(vectors[~taught], penalties[~taught]).weights(residuals[~taught]) + prior

    answers = start.argmax(1)
    agreement = (is_mutual & (answers[neighbours] == answers[:, None])).sum() / is_mutual.sum().clamp(min=1)
    trust, learnt = ((agreement - _AGREEMENT) / 0.02).sigmoid(), start
    for _ in range(_ROUNDS if trust > 0.01 else 0):
        top, best = _shared(learnt, neighbours, links).topk(2)
        won, sureness = best[:, 0], ((top[:, 0] - top[:, 1]) / 0.04).sigmoid()
        members = torch.cat([won, targets[taught].argmax(1)])
        weights = torch.cat([sureness, torch.full((int(taught.sum()),), _TAUGHT_WEIGHT)])
        mass = members.bincount(weights, minlength=targets.shape[1]).float()
        averaging = torch.sparse_coo_tensor(
            torch.stack([members, torch.arange(len(members))]),
            weights / mass[members],
            (len(mass), len(members)),
            check_invariants=False,
        )
        centres = averaging @ torch.cat([queries, vectors[taught]])
        wanted = torch.eye(len(mass)) - averaging @ torch.cat([prior, examples.prior[taught]])
        ridge = Ridge(
            torch.cat([vectors, centres]), torch.cat([penalties, usual * _PENALTY * (1 + _FEW / mass.clamp(min=1e-3))])
        )
        wanted = torch.cat([residuals, wanted])
        # A query is part of its class's mean, and half of that is taken back so that it doesn't vouch for itself.
        own = 0.5 * sureness / mass[won] * (queries * (queries - centres[won])).sum(1)
        learnt = torch.addmm(prior, queries, ridge.weights(wanted))
        learnt.addcmul_(own[:, None], ridge.duals(wanted)[len(vectors) + won], value=-1)
    return torch.lerp(start, learnt, trust) - scores


def _means(vectors: Tensor, targets: Tensor) -> Tensor:
    return targets.T @ vectors / targets.sum(0).clamp(min=1)[:, None]


def _domain_shift(vectors: Tensor, targets: Tensor, queries: Tensor, answers: Tensor) -> tuple[Tensor, Tensor] | None:
    """The direction from the examples to the queries, if they differ in one, and the examples on the queries' side.

    Such an example is nearer to all queries than any other is, and would take them over. Many of them would also
    hide the shift, so it is measured again without them. Once most classes have one, the shift does no harm.
    """
    direction, _ = _shared_gap(vectors, targets, queries, answers)
    along = vectors @ direction
    farthest = along[:, None].masked_fill(targets == 0, torch.inf).amin(0)[targets.any(0)]
    taught = along > ((queries @ direction).mean() + farthest.median()) / 2
    taught &= targets @ targets[~taught].any(0).float() > 0
    direction, size = _shared_gap(vectors[~taught], targets[~taught], queries, answers)
    covered = targets[taught].any(0).sum() / targets.any(0).sum()
    return (direction, taught) if size > _SHIFT and covered < _COVERED else None


def _shared_gap(vectors: Tensor, targets: Tensor, queries: Tensor, answers: Tensor) -> tuple[Tensor, float]:
    """The direction in which queries differ from their classes' examples, and how much several classes share it."""
    means, filled = _means(vectors, targets), targets.any(0)
    counts = answers.bincount(minlength=len(means)) * filled
    sums = torch.zeros_like(means).index_add(0, answers, queries) * filled[:, None]
    gaps = (sums - counts[:, None] * means) / counts.sum().clamp(min=1)
    alike = float((counts / counts.sum().clamp(min=1)).square().sum())  # the chance that two queries share a class
    shared = float(gaps.sum(0).square().sum() - gaps.square().sum())
    return F.normalize(gaps.sum(0), dim=0), shared / (1 - alike) if 0 < alike < 0.4 else 0.0


def _links(queries: Tensor, means: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's neighbours, how far it is closer to each than to any class, and whether it is theirs too."""
    count = len(queries)
    cosines, neighbours = nearest(queries, min(_NEIGHBOURS, count - 1))
    is_mutual = (neighbours[neighbours] == torch.arange(count)[:, None, None]).any(-1)
    best = (queries @ F.normalize(means, dim=-1).T).amax(1)
    caution = 0.1 * len(means) / count  # a small batch rarely holds true neighbours
    lead = cosines - torch.maximum(best[:, None], best[neighbours]) - caution
    return neighbours, _PULL * is_mutual * (lead / 0.03).sigmoid(), is_mutual


def _shared(scores: Tensor, neighbours: Tensor, links: Tensor) -> Tensor:
    """Scores averaged along the links, which are weaker between queries that lean to different classes."""
    leanings = F.normalize((10 * scores).softmax(1), dim=1)
    links = links * torch.stack([(leanings * leanings[column]).sum(1) for column in neighbours.T], 1)
    shared = scores
    for _ in range(10):
        shared = F.embedding_bag(neighbours, shared, mode="sum", per_sample_weights=links)
        shared = shared.add_(scores).div_(1 + links.sum(1, keepdim=True))
    return shared
