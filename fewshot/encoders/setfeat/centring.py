"""What lets SetFeat's mappers be compared by their single best pair.

Each mapper's vector has a large part that all images share, and that part would decide which pair is closest. So each
is centred and scaled over the training images, as a batch norm would. It then takes on some of the set's mean, since
a single pair does better the more of the image it knows.
"""

import torch
from torch import Tensor, nn

SHARE = 2.0  # of the set's mean; chosen on miniImageNet's validation classes
MIRROR = 0.4  # the weight of the mirrored image. Below a half, left and right can still be told apart

_MOMENTUM = 0.05


class Centring(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, mappers: int, dim: int, share: float) -> None:
        super().__init__()
        self.share = share
        self.register_buffer("centre", torch.zeros(mappers, dim))
        self.register_buffer("scale", torch.ones(mappers, 1))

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
        return even + self.share * even.mean(1, keepdim=True)
