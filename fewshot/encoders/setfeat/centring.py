"""What lets SetFeat's mappers be compared by their single best pair.

Each mapper's vector has a large part that all images share, and that part would decide which pair is closest. So each
is centred and scaled over the training images, as a batch norm would. The closest pair would then often be a chance
match between early mappers, which know little. So a constant is put back, which is larger the deeper the block is and
gives its cosines a head start. A mapper's vector still depends on that mapper alone.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# For each block, in deviations; chosen on miniImageNet's validation classes. Only their sizes give the head start.
# Their signs make them cancel in the mean of the mappers, which is what the learner reads.
OFFSETS = (-0.2, -0.35, -0.9, 0.9)
MIRROR = 0.4  # the weight of the mirrored image. Below a half, left and right can still be told apart

_MOMENTUM = 0.05


class Centring(nn.Module):
    """`offsets` has a number for each mapper. Some stored checkpoints add a `share` of the set's mean instead."""

    centre: Tensor
    scale: Tensor
    offsets: Tensor

    def __init__(self, offsets: Sequence[float], dim: int, share: float = 0) -> None:
        super().__init__()
        self.share = share
        self.register_buffer("centre", torch.zeros(len(offsets), dim))
        self.register_buffer("scale", torch.ones(len(offsets), 1))
        column = torch.tensor(offsets, dtype=torch.float32)[:, None]
        self.register_buffer("offsets", column - column.mean(), persistent=False)

    def observe(self, sets: Tensor, momentum: float = _MOMENTUM) -> tuple[Tensor, Tensor]:
        """The centre and scale of `sets` [images, mappers, dim], towards which the stored ones move."""
        centre = sets.mean(0)
        scale = ((sets - centre).square().mean((0, 2)) + 1e-6).sqrt()[:, None]
        self.centre.lerp_(centre.detach(), momentum)
        self.scale.lerp_(scale.detach(), momentum)
        return centre, scale

    def forward(self, sets: Tensor) -> Tensor:
        centre, scale = self.observe(sets) if self.training else (self.centre, self.scale)
        even = (sets.float() - centre) / scale
        return even + self.share * even.mean(1, keepdim=True) + self.offsets
