"""SetFeat's set metrics (Afrasiyabi et al., 2022), for the classifier, evaluation and training alike.

Every function takes any leading batch dimensions, such as episodes, and is differentiable. Where the
paper sums ten cosines we take their mean, which ranks classes alike and stays between -1 and 1.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.errors import InputError, check_number
from fewshot.matching.names import DEFAULT_TOP_M
from fewshot.runtime.kernels import linear

TERM_METRICS = ("sum-min", "match-sum", "min-min", "top-m")  # those that need only the mappers' cosines
_OWN_MAPPER = ("match-sum", "concat")


@dataclass(frozen=True)
class Rule:
    """How an encoder's sets are compared. The defaults are the paper's; a checkpoint may carry others."""

    whole_weight: float = 1.0  # of the first mapper's term, where every other counts 1
    centring: float = 0.0  # the share of the classes' mean that is taken off every vector
    detail_dim: int = 0  # this many trailing dimensions count only as far as the classes look alike
    detail_gain: float = 0.0

    def __post_init__(self) -> None:
        check_number("whole_weight", self.whole_weight, 1e-3, 1e3)
        check_number("centring", self.centring, 0, 1)
        check_number("detail_dim", self.detail_dim, 0, 4096, whole=True)
        check_number("detail_gain", self.detail_gain, 0, 1e3)

    def weights(self, terms: Tensor) -> Tensor:
        """The share of each of [..., mappers] terms in a score: [mappers]."""
        weights = torch.cat([terms.new_full((1,), self.whole_weight), terms.new_ones(terms.shape[-1] - 1)])
        return weights / weights.sum()


PAPER_RULE = Rule()


def class_means(examples: Tensor, labels: Tensor) -> Tensor:
    """[..., examples, mappers, dim] to [..., classes, mappers, dim]. `labels` [examples] counts from 0."""
    counts = labels.bincount()
    sums = examples.new_zeros(*examples.shape[:-3], len(counts), *examples.shape[-2:])
    return sums.index_add(-3, labels, examples) / counts[:, None, None]


def similarities(queries: Tensor, prototypes: Tensor) -> Tensor:
    """The cosine of each query's mapper i with each prototype's mapper j: [..., queries, classes, i, j]."""
    rows = F.normalize(queries, dim=-1).flatten(-3, -2)
    columns = F.normalize(prototypes, dim=-1).flatten(-3, -2)
    products = linear(rows, columns) if columns.ndim == 2 else rows @ columns.mT
    cosines = products.unflatten(-1, (-1, prototypes.shape[-2]))
    return cosines.unflatten(-3, (-1, queries.shape[-2])).transpose(-3, -2)


def term_values(cosines: Tensor, metric: str) -> Tensor:
    """From [..., i, j] cosines, each query mapper's term: [..., i]."""
    return cosines.diagonal(dim1=-2, dim2=-1) if metric in _OWN_MAPPER else cosines.amax(-1)


def partners(cosines: Tensor, metric: str) -> Tensor:
    """The prototype's mapper that gives each of those terms."""
    own = torch.arange(cosines.shape[-1], device=cosines.device).expand(cosines.shape[:-1])
    return own if metric in _OWN_MAPPER else cosines.argmax(-1)


def shares(values: Tensor, metric: str, rule: Rule = PAPER_RULE, top_m: int = DEFAULT_TOP_M) -> Tensor:
    """How much each of the [..., mappers] terms counts in the metric's score. They sum to 1."""
    weights = (PAPER_RULE if metric == "concat" else rule).weights(values)
    if metric not in ("min-min", "top-m"):
        return weights.expand(values.shape)
    kept = values.topk(1 if metric == "min-min" else min(top_m, values.shape[-1])).indices
    weights = torch.zeros_like(values).scatter(-1, kept, 1.0) * weights
    return weights / weights.sum(-1, keepdim=True)


def scores(
    queries: Tensor, prototypes: Tensor, metric: str, rule: Rule = PAPER_RULE, top_m: int = DEFAULT_TOP_M
) -> Tensor:
    """[..., queries, classes]; higher is closer."""
    if metric == "concat":
        return F.normalize(queries.flatten(-2), dim=-1) @ F.normalize(prototypes.flatten(-2), dim=-1).mT
    if metric not in TERM_METRICS:
        raise InputError(f"{metric!r} is not a set metric.")
    if top_m < 1:
        raise InputError(f"top_m is at least 1, not {top_m}.")
    return pool(term_values(similarities(queries, prototypes), metric), metric, rule, top_m)


def pool(values: Tensor, metric: str, rule: Rule = PAPER_RULE, top_m: int = DEFAULT_TOP_M) -> Tensor:
    """From [..., mappers] terms, the score [...] under one of TERM_METRICS."""
    if metric == "top-m":
        return top_means(values, rule)[..., min(top_m, values.shape[-1]) - 1]
    return values.amax(-1) if metric == "min-min" else (values * rule.weights(values)).sum(-1)


def top_means(values: Tensor, rule: Rule) -> Tensor:
    """top-m's score for m = 1, 2, ...: a running weighted mean over the [..., mappers] terms, best first."""
    values, order = values.topk(values.shape[-1])
    weights = rule.weights(values)[order]
    return (values * weights).cumsum(-1) / weights.cumsum(-1)
