"""Good and faulty photos: how unlike the good examples a photo is, and where.

Each patch is set against the most alike patch of any good example, and the photo is judged by its worst twentieth, as
in PatchCore (Roth et al., 2022). What is usual comes from judging each good example by the others.
"""

import math
from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method, Reduction
from fewshot.encoders.network import Network
from fewshot.encoders.streams import Encoded
from fewshot.photos.sources import Source, content_digest
from fewshot.runtime.kernels import linear
from fewshot.tasks.examples import FEWEST_GOOD

MOST_EXAMPLES = 100  # good ones, and faulty ones, whose patches are kept: each good one costs every query as much again

_WORST = 0.05  # of the patches
_COPIES = 0.9995  # the cosine from which two examples are one, and would make each other look perfect
_LEAST_SPREAD = 0.05  # of the logarithm of a good photo's distance
_LEAST_DISTANCE = 1e-4


class PatchMethod(Method):
    """An image as its patches, for an encoder that reads them."""

    def __init__(self, encoder: Encoder, metric: str) -> None:
        super().__init__(encoder, metric)
        blank = torch.zeros(1, 3, encoder.size, encoder.size, dtype=torch.uint8)
        self.shape, self.reads_text = tuple(encoder.run(blank, self.step).shape[1:]), False

    def step(self, pixels: Tensor, network: Network | None = None) -> Tensor:
        return (network or self.encoder.network).patches(pixels)

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        return self.encoder.map_cached(images, "patches", self.encoder.pixels, self._compute)

    def reduced_stream(self, images: Iterable[Source], reduction: Reduction) -> Iterator[Encoded]:
        then = ("patches", reduction.name), reduction.apply
        return self.encoder.map_cached(images, "patches", self.encoder.pixels, self._compute, then=then)

    def summarise(self, sets: Tensor) -> Tensor:
        return sets.mean(1)

    def _compute(self, pixels: list[Tensor]) -> Tensor:
        return self.encoder.run(torch.stack(pixels), self.step).half()


class PatchDistance:
    """From the good examples' patches, or else their mappers: [examples, places, dim]."""

    def __init__(self, good: Tensor) -> None:
        unit = F.normalize(good, dim=-1)
        self._bank, self.places = unit.flatten(0, 1), good.shape[1]
        self.name = content_digest(good.numpy().tobytes())
        differs = _differing(unit)
        is_first = _firsts(differs)
        self.gives_verdicts = int(is_first.sum()) >= FEWEST_GOOD
        self._centre, self._spread, self.left_out = 0.0, 1.0, torch.zeros(len(good))
        if self.gives_verdicts:
            pairs = zip(unit, differs, strict=True)
            own = torch.stack([_log_distance(_differences(one, unit[rest].flatten(0, 1))) for one, rest in pairs])
            self._centre, self._spread = float(own[is_first].mean()), max(float(own[is_first].std()), _LEAST_SPREAD)
            self.left_out = (own - self._centre) / self._spread  # each example's `deviations` from the others

    def differences(self, queries: Tensor) -> Tensor:
        """How far each place is from the nearest good one, as 1 − cosine: [queries, places]."""
        each = [_differences(one, self._bank) for one in F.normalize(queries, dim=-1).unbind()]
        return torch.stack(each) if each else queries[..., 0]

    def deviations(self, differences: Tensor) -> Tensor:
        """[queries]: how much further each one's worst places are than a good photo's usually are."""
        return (_log_distance(differences) - self._centre) / self._spread

    def maps(self, differences: Tensor) -> Tensor:
        """[queries, side, side]. 0 is as far as the worst places of a good photo usually are, and 1 twice that.

        Where too few examples say what is usual, each photo's worst place gets 1.
        """
        worst = differences.amax(1, keepdim=True).clamp(min=_LEAST_DISTANCE)
        usual = math.exp(self._centre) if self.gives_verdicts else worst / 2
        return (differences / usual - 1).unflatten(1, (math.isqrt(self.places), -1))


def _differing(unit: Tensor) -> Tensor:
    """Which examples count as different photos: [examples, examples]. Near-copies don't, unless nearly all examples
    are that alike, as the parts under a fixed camera may be.
    """
    means = F.normalize(unit.mean(1), dim=-1)
    differs = means @ means.T < _COPIES
    return differs if _firsts(differs).sum() >= FEWEST_GOOD else (means[:, None] != means).any(-1)


def _firsts(differs: Tensor) -> Tensor:
    """Whether each example differs from all those before it."""
    return ~(~differs).tril(-1).any(1)


def _differences(unit: Tensor, bank: Tensor) -> Tensor:
    return 1 - linear(unit, bank).amax(-1)


def _log_distance(differences: Tensor) -> Tensor:
    worst = differences.topk(math.ceil(_WORST * differences.shape[-1])).values
    return worst.mean(-1).clamp(min=_LEAST_DISTANCE).log()
