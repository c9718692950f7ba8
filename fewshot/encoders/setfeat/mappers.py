"""SetFeat's mappers (Afrasiyabi et al., 2022): one attention head over a block's positions, averaged.

One module holds all the mappers of a block. A block has no more channels than a mapper has outputs,
so attention runs in the block's channels: the query and key projections are multiplied into one small
matrix, and the value projection comes after attention. The result is the paper's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.encoders.setfeat.blocks import Foldable
from fewshot.runtime.kernels import attend

Chosen = Tensor | slice  # which positions ask
_ALL = slice(None)


def _positions(x: Tensor) -> Tensor:
    """[batch, channels, height, width] as [batch, 1, positions, channels]."""
    return x.flatten(2).mT[:, None]


def _mean(x: Tensor) -> Tensor:
    """Over the positions of [batch, mappers, positions, dim]. `mean` would first copy bf16 to fp32."""
    return x.sum(2) / x.shape[2]


class Mappers(Foldable):
    pairing: Tensor | None

    def __init__(self, count: int, channels: int, dim: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Parameter(torch.randn(count, dim, channels) * channels**-0.5) for _ in range(3))
        self.register_buffer("pairing", None, persistent=False)

    def fold(self) -> None:
        super().fold()
        self.pairing = self._pairing().detach()

    def _pairing(self) -> Tensor:
        """The query and key projections as one: [mappers, channels, channels]."""
        return self.q.float().mT @ self.k.float() * self.q.shape[1] ** -0.5

    def inputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The feature maps that the queries, and the keys and values, are made from."""
        return x, x

    def summarise(self, attended: Tensor, x: Tensor, chosen: Chosen) -> Tensor:
        """What the chosen positions attended to, [batch, mappers, positions, channels], as [batch, mappers, dim]."""
        raise NotImplementedError

    def _queries_and_keys(self, x: Tensor, chosen: Chosen = _ALL) -> tuple[Tensor, Tensor]:
        asking, asked = self.inputs(x)
        pairing = self._pairing() if self.pairing is None else self.pairing
        queries = _positions(asking)[:, :, chosen] @ pairing.to(x.dtype)
        return queries, _positions(asked).to(queries.dtype).expand(-1, len(pairing), -1, -1)

    def forward(self, x: Tensor) -> Tensor:
        queries, keys = self._queries_and_keys(x)
        return self.summarise(attend(queries, keys, keys), x, _ALL)

    def sampled(self, x: Tensor, limit: int) -> tuple[Tensor, Tensor]:
        """For training: the vectors, and the attention that each position receives, [batch, mappers, positions].

        A vector is a mean over query positions, so a random `limit` of them estimate it at a fraction of the cost.
        """
        count = x.shape[2] * x.shape[3]
        chosen = torch.rand(count, device=x.device).topk(limit).indices if limit < count else _ALL
        queries, keys = self._queries_and_keys(x, chosen)
        shared = keys[:, 0]
        weights = (queries.flatten(1, 2) @ shared.mT).softmax(-1)
        attended = (weights.to(shared.dtype) @ shared).view(queries.shape)
        return self.summarise(attended, x, chosen), weights.unflatten(1, queries.shape[1:3]).mean(2)

    def attention(self, x: Tensor) -> Tensor:
        """How much attention each position receives: [batch, mappers, height, width]."""
        queries, keys = self._queries_and_keys(x)
        return (queries @ keys.mT).float().softmax(-1).mean(2).unflatten(-1, self.inputs(x)[1].shape[2:])


class LinearMappers(Mappers):
    def __init__(self, count: int, channels: int, dim: int) -> None:
        super().__init__(count, channels, dim)
        self.norm = nn.LayerNorm(dim)

    def summarise(self, attended: Tensor, x: Tensor, chosen: Chosen) -> Tensor:
        return self.norm(torch.einsum("bmc,mdc->bmd", _mean(attended), self.v))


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

    def summarise(self, attended: Tensor, x: Tensor, chosen: Chosen) -> Tensor:
        y = torch.einsum("bmpc,mdc->bmpd", attended, self.v)
        if self.residual:  # the skip is 1 × 1, so the chosen positions can go through it as one row
            row = x if isinstance(chosen, slice) else _positions(x)[:, :, chosen].permute(0, 3, 1, 2)
            y += _positions(self.skip_bn(self.skip(row)))
        return _mean(F.layer_norm(y, y.shape[-1:])) * self.gain + self.bias
