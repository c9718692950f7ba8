"""Frozen convolutions in 8-bit integers, on the oneDNN kernels that torch.compile uses for quantised models on x86.

Weights are rounded once, with a scale for each output. An image's activations are rounded over their own range, so a
network that a user has trained needs no calibration, and no image affects another.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.runtime.kernels import has_onednn, offered

_PLAIN = [1, 1], [0, 0], [1, 1], 1  # stride, padding, dilation and groups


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


class Int8Conv(nn.Module):
    """A 3 × 3 convolution that keeps the size. Where a gradient is wanted, `exact` runs in its place."""

    def __init__(self, exact: nn.Conv2d) -> None:
        super().__init__()
        assert exact.bias is not None, "fold the batch norm first"
        rows = exact.weight.detach().float().flatten(1)
        self.exact, self.scales = exact, rows.abs().amax(1).clamp(min=1e-20) / _weight_levels()
        levels = (rows / self.scales[:, None]).round()
        self.levels = levels.to(torch.int8).view(exact.weight.shape)
        self.zeros, self.sums = torch.zeros(len(rows)).long(), levels.sum(1) * self.scales
        self.offsets = exact.bias.detach().float()
        self._packed: dict[tuple[torch.Size, int], Tensor] = {}

    def _weights_for(self, shape: torch.Size) -> Tensor:
        """In the order that the kernel reads them, which depends on the input and the threads."""
        if (key := (shape, torch.get_num_threads())) not in self._packed:
            self._packed[key] = torch.ops.onednn.qconv_prepack(self.levels, self.scales, 1.0, 0, *_PLAIN, list(shape))
        return self._packed[key]

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad:
            return self.exact(x)
        results = []
        for one in x.permute(0, 2, 3, 1).split(1):
            levels, step, zero = to_levels(one)
            padded = F.pad(levels, (0, 0, 1, 1, 1, 1), value=zero).permute(0, 3, 1, 2)
            bias = self.offsets.sub(self.sums, alpha=zero * step)  # the kernel's own handling of the zero is slow
            given = padded, step, 0, self._weights_for(padded.shape), self.scales, self.zeros, bias
            results.append(torch.ops.onednn.qconv_pointwise(*given, *_PLAIN, 1.0, 0, x.dtype, "none", [], ""))
        return torch.cat(results)


@cache
def has_int8() -> bool:
    def runs() -> bool:
        convolution = nn.Conv2d(4, 4, 3, device="meta")
        convolution.load_state_dict({"weight": torch.ones(4, 4, 3, 3), "bias": torch.zeros(4)}, assign=True)
        return Int8Conv(convolution)(torch.ones(1, 4, 3, 3)) is not None

    return has_onednn() and offered(runs)
