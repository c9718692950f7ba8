"""Frozen layers in 8-bit integers, on the oneDNN kernels that torch.compile uses for quantised models on x86.

Weights are rounded once, with a scale for each output. An image's activations are rounded over their own range,
so nothing is calibrated, nothing is clipped, and no image affects another. No gradient passes through.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.runtime.kernels import Gelu, has_onednn, offered

_ONE = [1, 1]


@cache
def _weight_levels() -> int:
    """127, or 63 on a processor without VNNI, where two products are summed in 16 bits and could overflow."""
    weights = torch.ops.onednn.qlinear_prepack(torch.full((64, 64), 127, dtype=torch.int8), None)
    inputs, scales, zeros = torch.full((64, 64), 255, dtype=torch.uint8), torch.ones(64), torch.zeros(64).long()
    sums = torch.ops.onednn.qlinear_pointwise(
        inputs, 1.0, 0, weights, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return 127 if sums.min() == 64 * 127 * 255 else 63


def to_levels(x: Tensor) -> tuple[Tensor, float, int]:
    """uint8 levels, with the step and the zero for which `x` is (levels − zero) × step."""
    low, high = map(float, x.aminmax())
    step = (max(high, 0) - min(low, 0)) / 253 or 1.0  # two levels are left for rounding
    zero = round(-min(low, 0) / step) + 1 if step < torch.inf else 0
    # By way of int8, because torch's cast to uint8 is six times slower.
    return (x * (1 / step)).round_().add_(zero - 128).to(torch.int8).view(torch.uint8).bitwise_xor_(128), step, zero


class _Rounded(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        rows = weight.detach().float().flatten(1)
        self.scales = rows.abs().amax(1).clamp(min=1e-20) / _weight_levels()
        levels = (rows / self.scales[:, None]).round()
        self.levels = levels.to(torch.int8).view(weight.shape)
        self.zeros, self.sums = torch.zeros(len(rows)).long(), levels.sum(1) * self.scales
        self.offsets = bias.detach().float()
        self._packed: dict[tuple[torch.Size, int], Tensor] = {}

    def pack(self, shape: list[int]) -> Tensor:
        """The weights in the order that the kernel reads them, which depends on the input and the threads."""
        raise NotImplementedError

    def arguments(self, levels: Tensor, step: float, zero: int) -> tuple[object, ...]:
        """What both kernels start with. The zero goes into the bias, since their own handling of it is slow."""
        if (key := (levels.shape, torch.get_num_threads())) not in self._packed:
            self._packed[key] = self.pack(list(levels.shape))
        bias = self.offsets.sub(self.sums, alpha=zero * step)
        return levels, step, 0, self._packed[key], self.scales, self.zeros, bias


class Int8Linear(_Rounded):
    def pack(self, shape: list[int]) -> Tensor:
        return torch.ops.onednn.qlinear_prepack(self.levels, shape[1:])

    def forward(self, x: Tensor, gelu: Gelu = None) -> Tensor:
        """Over [images, tokens, width]."""
        then: tuple[object, ...] = 1.0, 0, x.dtype, "gelu" if gelu else "none", [], gelu or "none"
        return _joined(
            [torch.ops.onednn.qlinear_pointwise(*self.arguments(*to_levels(one)), *then) for one in x.split(1)]
        )


class Int8Conv(_Rounded):
    """A 3 × 3 convolution that keeps the size. Where a gradient is wanted, `exact` runs in its place."""

    def __init__(self, exact: nn.Conv2d) -> None:
        assert exact.bias is not None, "fold the batch norm first"
        super().__init__(exact.weight, exact.bias)
        self.exact = exact

    def pack(self, shape: list[int]) -> Tensor:
        return torch.ops.onednn.qconv_prepack(self.levels, self.scales, 1.0, 0, _ONE, [0, 0], _ONE, 1, shape)

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad:
            return self.exact(x)
        then: tuple[object, ...] = _ONE, [0, 0], _ONE, 1, 1.0, 0, x.dtype, "none", [], ""
        results = []
        for one in x.permute(0, 2, 3, 1).split(1):
            levels, step, zero = to_levels(one)
            padded = F.pad(levels, (0, 0, 1, 1, 1, 1), value=zero).permute(0, 3, 1, 2)
            results.append(torch.ops.onednn.qconv_pointwise(*self.arguments(padded, step, zero), *then))
        return _joined(results)


def _joined(results: list[Tensor]) -> Tensor:
    return results[0] if len(results) == 1 else torch.cat(results)


@cache
def has_int8() -> bool:
    def both_run() -> bool:
        weights, image = torch.ones(4, 4, 3, 3), torch.ones(1, 4, 3, 3)
        convolution = nn.Conv2d(4, 4, 3, device="meta")
        convolution.load_state_dict({"weight": weights, "bias": torch.zeros(4)}, assign=True)
        Int8Linear(weights.flatten(1), torch.zeros(4))(image.view(1, 1, -1))
        Int8Conv(convolution)(image)
        return True

    return has_onednn() and offered(both_run)
