"""One image's score for one class, taken apart into a term for each mapper."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import partners, shares
from fewshot.matching.names import DEFAULT_TOP_M


@dataclass(frozen=True)
class Terms:
    """Terms of a score as functions of an image's set: term t is mapper `mappers[t]` along `directions[t]`."""

    matcher: Matcher
    mappers: Tensor  # [terms]
    directions: Tensor  # [terms, dim], in the matcher's space
    joined: bool = False  # concat divides by the length of the whole set, not of each vector

    def __call__(self, sets: Tensor) -> Tensor:
        """[images, mappers, dim] to [images, terms]."""
        return (unit(self.matcher.place(sets.float().cpu()), self.joined)[:, self.mappers] * self.directions).sum(-1)


def unit(sets: Tensor, joined: bool) -> Tensor:
    """[..., mappers, dim] scaled so that a dot product of two mappers is a term."""
    if joined:
        return F.normalize(sets, dim=(-2, -1)) * sets.shape[-2] ** 0.5  # type: ignore[arg-type]
    return F.normalize(sets, dim=-1)


@dataclass(frozen=True)
class Match:
    """One image against one class. The score is the sum of `values` times `shares`, each [mappers]."""

    terms: Terms
    values: Tensor
    shares: Tensor
    partners: Tensor  # the class's mapper in each term
    cosines: Tensor  # [the image's mappers, the class's mappers]

    @classmethod
    def find(cls, matcher: Matcher, features: Tensor, target: int, metric: str, top_m: int = DEFAULT_TOP_M) -> "Match":
        """`features` is the image's set, and `target` the class's position in the matcher."""
        joined = metric == "concat"
        cosines = matcher.similarities(features[None])[0, target]
        matched = partners(cosines, metric)
        paired = Terms(matcher, torch.arange(len(features)), unit(matcher.prototypes[target], joined)[matched], joined)
        values = paired(features[None])[0]
        return cls(paired, values, shares(values, metric, matcher.rule, top_m), matched, cosines)

    @property
    def score(self) -> float:
        return float(self.values @ self.shares)

    @property
    def contributions(self) -> Tensor:
        """Each term's part of the score. Their sizes add up to 1, and one that speaks against is negative."""
        return F.normalize(self.values * self.shares, p=1, dim=0)

    def combine(self, maps: Tensor) -> Tensor:
        """A map for each term to one for the score: each counts as much as its term does."""
        return torch.tensordot(self.shares, maps, 1)
