"""Encoded images held so that many episodes can be scored quickly, with the classifier's own answers.

Centring and normalising every query again for every episode would cost more than its cosines do. With the
matcher's centre c and scale s, and a unit prototype p,

    cos((q − c) s, p) = (q · sp − c · sp) / |(q − c) s|,    |(q − c) s|² = |qs|² − 2 q · s²c + |cs|²,

so one product of the stored q with each sp and with s²c gives everything. Where the processor has bf16, that
product is taken in it, and the queries whose lead is within its rounding are scored again in fp32.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.method import Method
from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import TERM_METRICS, pool, term_values
from fewshot.runtime.precision import pick_dtype

_ROUNDING = 2**-8  # bf16's relative step
_ROUGH_METRICS = ("sum-min", "match-sum")  # means, in which rounding averages out
_ROUGH_DIM = 256  # shorter vectors gain nothing
_GATHERED_BYTES = 2**22  # stays in the processor's cache until it is multiplied


class Bank:
    def __init__(self, method: Method, features: Tensor) -> None:
        self.method, self.features, dim = method, features, features.shape[-1]
        rough = method.metric in _ROUGH_METRICS and dim >= _ROUGH_DIM
        self.rough = features.to(pick_dtype(features.device)) if rough else features
        halves = features.split([dim - method.rule.detail_dim, method.rule.detail_dim], -1)
        self.squares = torch.stack([torch.linalg.vector_norm(half, dim=-1).square() for half in halves], -1)

    @staticmethod
    def suits(method: Method, features: Tensor) -> bool:
        return type(method) is Method and method.metric in TERM_METRICS and features.is_cpu

    def predict(self, matcher: Matcher, queries: Tensor) -> Tensor:
        """The best class for each of [episodes, queries] image indices."""
        probes = _probes(matcher)
        scores = self._scores(matcher, probes, queries, self.rough)
        top, best = scores.max(1)
        if self.rough is self.features:
            return best
        doubtful = (scores > (top - _ROUNDING * (top.abs() + 0.25))[:, None]).sum(1) > 1
        if doubtful.any():
            again = doubtful.float().topk(int(doubtful.sum(1).max())).indices
            best.scatter_(1, again, self._scores(matcher, probes, queries.gather(1, again), self.features).argmax(1))
        return best

    def _scores(self, matcher: Matcher, probes: tuple[Tensor, Tensor], queries: Tensor, table: Tensor) -> Tensor:
        """[episodes, classes, queries]. The queries lie along memory, so that the largest over j is vectorised."""
        (episodes, count), (mappers, dim), (vectors, offsets) = queries.shape, table.shape[1:], probes
        step = max(1, _GATHERED_BYTES // (count * table[0].nbytes))
        products = table.new_empty(episodes, vectors.shape[1], count * mappers)
        for left, right, out in zip(
            *(x.split(step) for x in (vectors.to(table.dtype), queries, products)), strict=True
        ):
            torch.bmm(left, table.index_select(0, right.flatten()).view(len(right), -1, dim).mT, out=out)
        products = products.float().sub_(offsets)
        plain, detail = self.squares[queries].flatten(1, 2).unbind(-1)
        squares = plain + detail * matcher.scale[:, 0, :, -1].square() - 2 * products[:, -1] - offsets[:, -1]
        dots = products[:, :-1].view(episodes, -1, mappers, count, mappers)  # class, j, query, i
        values = term_values(dots.movedim(2, -1), self.method.metric)
        values = values * squares.clamp_(min=1e-24).rsqrt_().view(episodes, 1, count, mappers)
        return pool(values, self.method.metric, self.method.rule, self.method.top_m)


def _probes(matcher: Matcher) -> tuple[Tensor, Tensor]:
    """Each sp and then s²c, [episodes, classes × mappers + 1, dim], and their products with c."""
    centre, scale = matcher.centre[:, 0], matcher.scale[:, 0]
    vectors = torch.cat([F.normalize(matcher.prototypes, dim=-1).flatten(1, 2), centre * scale], 1).mul_(scale)
    return vectors, torch.linalg.vecdot(vectors, centre)[..., None]
