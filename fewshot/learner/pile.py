"""What unlabelled photos teach: where each class's photos really lie."""

import threading
from typing import NamedTuple

import torch
import torch.nn.functional as F
from cachetools import LRUCache, cached
from torch import Tensor

from fewshot.learner.lesson import Summaries
from fewshot.learner.parameters import Parameters, Terms
from fewshot.matching.neighbours import distinct, nearest
from fewshot.photos.sources import content_digest

MOST_PHOTOS = 2_000  # that are learnt from; of a larger pile, a sample
FEWEST_PHOTOS = 3
ROUNDS = 3

_NEIGHBOURS, _SMOOTHINGS = 6, 3
_CENTRING = 0.7  # of the pile's mean, in finding neighbours
_LEAST_MASS = 1e-3
_USUAL_AGREEMENT, _AGREEMENT_RANGE = 0.75, 0.2  # these only put the term on a scale of about 1


class Centres(NamedTuple):
    """The mean of each class's photos in the pile, by the current guesses. Each is one more example of its class."""

    vectors: Tensor  # [classes, dim]
    presence: Tensor  # [classes]: from 0 to 1, how far each is to be believed
    shares: Tensor  # [photos, classes]: each photo's part in each


def as_pile(summaries: Tensor, dim: int) -> Summaries | None:
    """What is learnt from, of `summaries` [photos, dim + width]: each photo once, in an order of its own."""
    rows = distinct(summaries)[0]
    rows = rows[torch.linspace(0, len(rows) - 1, min(len(rows), MOST_PHOTOS)).round().long()]
    return Summaries.of(summaries[rows], dim) if len(rows) >= FEWEST_PHOTOS else None


@cached(LRUCache(2), key=lambda looks: content_digest(looks.numpy().tobytes()), lock=threading.Lock())
def neighbours_in(looks: Tensor) -> tuple[Tensor, Tensor]:
    """Each photo's nearest others, and whether it is among theirs: [photos, k] both. No answer changes them."""
    _, indices = nearest(F.normalize(looks - _CENTRING * looks.mean(0), dim=-1), min(_NEIGHBOURS, len(looks) - 1))
    return indices, (indices[indices] == torch.arange(len(looks))[:, None, None]).any(-1)


class PileGraph:
    """The pile's `looks` and their placed `vectors`, [photos, dim] both, with first `logits` [photos, classes].

    Where neighbours often get different answers, what the photos have in common is not their class, and `trust` is low.
    """

    def __init__(self, looks: Tensor, vectors: Tensor, logits: Tensor, parameters: Parameters, terms: Terms) -> None:
        self._vectors, self._parameters = vectors, parameters
        self._neighbours, is_mutual = neighbours_in(looks)
        answers = logits.argmax(1)
        agreement = (is_mutual & (answers[self._neighbours] == answers[:, None])).sum() / is_mutual.sum().clamp(min=1)
        self._terms = {**terms, "agreement": (agreement - _USUAL_AGREEMENT) / _AGREEMENT_RANGE}
        self.trust = parameters.share("pile_trust", self._terms)
        self._links = is_mutual * self.trust * parameters.positive("neighbour_pull", self._terms)

    def centres(self, logits: Tensor) -> Centres:
        """Nothing assumes that classes are equally frequent, or that every class is there."""
        smooth = logits
        for _ in range(_SMOOTHINGS):
            pulled = F.embedding_bag(self._neighbours, smooth, mode="sum", per_sample_weights=self._links)
            smooth = (logits + pulled) / (1 + self._links.sum(1, keepdim=True))
        guesses = (smooth * self._parameters.positive("guess_sharpness", self._terms)).softmax(1)
        mass = guesses.sum(0) + _LEAST_MASS
        presence = self.trust * mass / (mass + self._parameters.positive("few_photos", self._terms))
        shares = guesses / mass
        return Centres(shares.T @ self._vectors, presence, shares)

    def own_effect(self, centres: Centres, duals: Tensor) -> Tensor:
        """What each photo's logits owe to its own part in the centres, whose regression has `duals`."""
        own = centres.shares * (1 - self._vectors @ centres.vectors.T)
        return self._parameters.positive("own_part", self._terms) * own @ duals
