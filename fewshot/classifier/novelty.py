"""A task of one class: how unlike the good examples a photo is, and where.

Each patch is set against the most alike patch of any example, and the photo is judged by its worst twentieth, as in
PatchCore (Roth et al., 2022). The threshold comes from judging each example by the others.
"""

import math
from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from scipy.special import stdtrit
from torch import Tensor

from fewshot.classifier.verdicts import Judge, Readings, Verdicts
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method
from fewshot.encoders.network import Network
from fewshot.encoders.streams import Encoded
from fewshot.photos.sources import Source
from fewshot.runtime.kernels import linear
from fewshot.tasks.settings import DEFAULT_KEEP, check_keep

MAX_EXAMPLES = 100  # more are thinned evenly: each costs every query as much again
FEWEST_FOR_VERDICTS = 3

_WORST = 0.05  # of the patches
_LEAST_SPREAD = 0.05  # of the logarithm of a good photo's distance
_PRIOR_STRANGERS = 6


class PatchMethod(Method):
    """An image as its patches, for an encoder that reads them."""

    def __init__(self, encoder: Encoder, metric: str) -> None:
        super().__init__(encoder, metric)
        blank = torch.zeros(1, 3, encoder.size, encoder.size, dtype=torch.uint8)
        self.shape = tuple(encoder.run(blank, self.step).shape[1:])

    def step(self, pixels: Tensor, network: Network | None = None) -> Tensor:
        return (network or self.encoder.network).patches(pixels)

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        encoder = self.encoder
        return encoder.map_cached(
            images, "patches", encoder.pixels, lambda batch: encoder.run(torch.stack(batch), self.step).half()
        )


class NoveltyJudge(Judge):
    """From the good examples' patches, or else their mappers: [examples, places, dim]."""

    is_calibrated = False  # with one class there is no chance to give

    def __init__(self, sets: Tensor, strangers: Tensor) -> None:
        self.examples = self._condense(sets)
        unit = F.normalize(sets[:: math.ceil(len(sets) / MAX_EXAMPLES)], dim=-1)
        self._bank, self._centre, self._spread, self._count, self._shift = unit.flatten(0, 1), 0.0, 1.0, 0, 0.0
        means = self._condense(unit)
        others = means @ means.T < 0.9995  # a copy would make its twin look perfect
        own = [
            self._distance(self._map(one, unit[rest].flatten(0, 1)))
            for one, rest in zip(unit, others, strict=True)
            if rest.any()
        ]
        if len(own) >= FEWEST_FOR_VERDICTS:
            logs, self._count = torch.stack(own), len(own)
            self._centre, self._spread = float(logs.mean()), max(float(logs.std()), _LEAST_SPREAD)
        if self._count and len(strangers):  # the threshold moves up to halfway from the good ones to these
            halfway = float(self.read_all(strangers).matched.median()) / 2
            gap = min(halfway, -0.5) - self.cutoff(DEFAULT_KEEP)
            self._shift = max(gap, 0) * len(strangers) / (len(strangers) + _PRIOR_STRANGERS)

    @property
    def gives_verdicts(self) -> bool:
        return self._count > 0

    @property
    def usual_distance(self) -> float | None:
        """Of a good photo's worst places."""
        return math.exp(self._centre) if self.gives_verdicts else None

    def differences(self, queries: Tensor) -> Tensor:
        """How far each place is from the nearest good one, as 1 − cosine: [queries, places]."""
        each = [self._map(one, self._bank) for one in F.normalize(queries, dim=-1).unbind()]
        return torch.stack(each) if each else queries[..., 0]

    def read(self, queries: Tensor) -> Readings:
        standing = (self._centre - self._distance(self.differences(queries)))[:, None] / self._spread
        return Readings(standing, self._condense(queries), torch.zeros_like(standing))

    def verdicts(self, readings: Readings, refine: bool = False) -> Verdicts:
        return Verdicts(readings.matched, readings.matched[:, 0] - self._shift)

    def cutoff(self, keep: float) -> float:
        """Where the next good photo falls, given that the mean and spread come from so few."""
        check_keep(keep)
        if keep == 1 or not self.gives_verdicts:
            return -math.inf
        return float(-stdtrit(self._count - 1, keep) * (1 + 1 / self._count) ** 0.5)

    @staticmethod
    def _map(unit: Tensor, bank: Tensor) -> Tensor:
        return 1 - linear(unit, bank).amax(-1)

    @staticmethod
    def _distance(differences: Tensor) -> Tensor:
        return differences.topk(math.ceil(_WORST * differences.shape[-1])).values.mean(-1).clamp(min=1e-4).log()

    @staticmethod
    def _condense(sets: Tensor) -> Tensor:
        return F.normalize(sets.mean(-2), dim=-1)
