"""The few trained weights that turn DINOv2's window tokens towards what matters in one domain."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Adapter(nn.Module):
    """Adds a bias and a low-rank term to the windows' queries in each block. It starts as no change.

    All windows share it, so it serves any number of boxes. The patches never see it, so they can be cached.
    """

    def __init__(self, depth: int, width: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(depth, rank, width) * width**-0.5)
        self.up = nn.Parameter(torch.zeros(depth, width, rank))
        self.bias = nn.Parameter(torch.zeros(depth, width))

    def forward(self, block: int, tokens: Tensor, queries: Tensor) -> Tensor:
        """`tokens` [images, windows, width] and their `queries` [images, heads, windows, 64] to new queries."""
        low = F.linear(F.layer_norm(tokens.to(self.down.dtype), tokens.shape[-1:]), self.down[block])
        change = F.linear(low * (1 / low.shape[-1]), self.up[block], self.bias[block])
        return queries + change.unflatten(-1, (queries.shape[1], -1)).transpose(1, 2).to(queries.dtype)
