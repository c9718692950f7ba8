"""The fixed 8-bit levels of a linear layer's inputs. They are measured once, so no image affects another."""

from typing import NamedTuple

import torch
from torch import Tensor

TOP = 255
LEVELS_VERSION = 1  # names cached features, so raise it when the shipped levels are fitted again

_MARGIN, _MARGIN_AFTER_GELU = 1.3, 1.15  # beyond what was seen; chosen on validation images
_ROWS = 128  # rounded at once, which stay in the cache
_GELU_LOW = -0.17
_OUTLIER, _EXACT_INPUTS = 6, 32


class Levels(NamedTuple):
    """For each input of the layer: [inputs] all."""

    low: Tensor
    step: Tensor  # 0 for an input that stays in floats
    mean: Tensor

    @property
    def exact(self) -> Tensor:
        return self.step == 0

    @property
    def high(self) -> Tensor:
        return self.low + TOP * self.step.masked_fill(self.exact, 1)

    def round(self, weight: Tensor, bias: Tensor, top: int) -> tuple[Tensor, Tensor, Tensor]:
        """int8 weights for the levels, each row's scale, and a bias that makes the rounding exact at the mean."""
        whole, scales, offsets = (
            torch.empty(weight.shape, dtype=torch.int8),
            torch.empty(len(bias)),
            bias.float().clone(),
        )
        mean, mean_level = self.mean * ~self.exact, (self.mean - self.low) * TOP / (self.high - self.low)
        for rows, into, scale, offset in zip(
            *(one.split(_ROWS) for one in (weight, whole, scales, offsets)), strict=True
        ):
            offset += (rows := rows.float()) @ mean
            rows = rows * self.step
            scale.copy_(rows.abs().amax(1).clamp(min=1e-20) / top)
            into.copy_(rows.div_(scale[:, None]).round_())
            offset -= rows @ mean_level * scale
        return whole, scales, offsets


def fit_levels(weight: Tensor, low: Tensor, high: Tensor, mean: Tensor, variance: Tensor, after_gelu: bool) -> Levels:
    """From what each input was seen to do.

    A GELU's output that seldom fired may fire as hard as any, so all get the range of the widest but a few. Where
    some are far wider still, the widest stay in floats. An input with small weights gets coarser levels than it
    needs, which makes its weights finer: the balance with the least expected error is taken (after SmoothQuant).
    """
    middle, exact = (low + high) / 2, torch.zeros(len(low), dtype=torch.bool)
    width = (high - low) * _MARGIN
    if after_gelu:
        width = high.clamp(min=high.quantile(0.99)) * _MARGIN_AFTER_GELU - _GELU_LOW
        exact[high.topk(_EXACT_INPUTS).indices] = width.max() > _OUTLIER * width.median()
    finest, weight = width.clamp(min=1e-2) / TOP, weight * ~exact
    largest = weight.abs().amax(0).clamp(min=1e-9)

    def error(step: Tensor) -> float:
        of_weights = ((weight * step).abs().amax(1) / 127).square().sum() * (variance / step.square())[~exact].sum()
        return float((weight * step).square().sum() + of_weights)

    floors = (finest * largest)[~exact].quantile(torch.linspace(0, 1, 11))
    step = min((finest.maximum((floor / largest).clamp(max=8 * finest.median())) for floor in floors), key=error)
    low = (_GELU_LOW / step).round() * step if after_gelu else middle - step * TOP / 2  # a GELU's 0 is a level
    return Levels(low, step * ~exact, mean)
