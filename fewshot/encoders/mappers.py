"""SetFeat's mappers (Afrasiyabi et al., 2022): one attention head over a block's positions, averaged.

One module holds all the mappers of a block. A block has no more channels than a mapper has outputs,
so attention runs in the block's channels: the query and key projections are multiplied into one small
matrix, and the value projection comes after attention. The result is the paper's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.encoders.blocks import Foldable
from fewshot.encoders.hardware import attend


def _positions(x: Tensor) -> Tensor:
    """[batch, channels, height, width] as [batch, 1, positions, channels]."""
    return x.flatten(2).mT[:, None]


class Mappers(Foldable):
    def __init__(self, count: int, channels: int, dim: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Parameter(torch.randn(count, dim, channels) * channels**-0.5) for _ in range(3))

    def inputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The feature maps that the queries, and the keys and values, are made from."""
        return x, x

    def _queries_and_keys(self, x: Tensor) -> tuple[Tensor, Tensor]:
        asking, asked = self.inputs(x)
        pairing = self.q.float().mT @ self.k.float() * self.q.shape[1] ** -0.5  # [mappers, channels, channels]
        queries = _positions(asking) @ pairing.to(x.dtype)
        return queries, _positions(asked).to(queries.dtype).expand(-1, len(pairing), -1, -1)

    def attended(self, x: Tensor) -> Tensor:
        """[batch, mappers, positions, channels], before the value projection."""
        queries, keys = self._queries_and_keys(x)
        return attend(queries, keys, keys)

    def attention(self, x: Tensor) -> Tensor:
        """How much attention each position receives: [batch, mappers, height, width]."""
        queries, keys = self._queries_and_keys(x)
        return (queries @ keys.mT).float().softmax(-1).mean(2).unflatten(-1, self.inputs(x)[1].shape[2:])


class LinearMappers(Mappers):
    def __init__(self, count: int, channels: int, dim: int) -> None:
        super().__init__(count, channels, dim)
        self.norm = nn.LayerNorm(dim)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(torch.einsum("bmc,mdc->bmd", self.attended(x).mean(2), self.v))


class ConvMappers(Mappers):
    def __init__(self, count: int, channels: int, dim: int, residual: bool) -> None:
        super().__init__(count, channels, dim)
        self.q_conv = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
        self.q_bn = nn.BatchNorm2d(channels)
        self.kv_conv = nn.Conv2d(channels, channels, 3, stride=2, padding=1, groups=channels, bias=False)
        self.kv_bn = nn.BatchNorm2d(channels)
        self.residual = residual
        projected = residual and channels != dim
        self.skip = nn.Conv2d(channels, dim, 1, bias=False) if projected else nn.Identity()
        self.skip_bn = nn.BatchNorm2d(dim) if projected else nn.Identity()
        self.gain = nn.Parameter(torch.ones(count, dim))
        self.bias = nn.Parameter(torch.zeros(count, dim))

    def inputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.q_bn(self.q_conv(x)), self.kv_bn(self.kv_conv(x))

    def forward(self, x: Tensor) -> Tensor:
        y = self.attended(x) @ self.v.mT  # [batch, mappers, positions, dim]
        if self.residual:
            y = y + _positions(self.skip_bn(self.skip(x)))
        return F.layer_norm(y, y.shape[-1:]).mean(2) * self.gain + self.bias
