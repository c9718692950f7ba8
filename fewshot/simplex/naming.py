"""Where in a photo a name fits, for an encoder that reads text."""

import torch
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.streams import collect
from fewshot.photos.sources import Source

_SIDE = 16  # places along each edge, as DINOv2 has patches


def name_cosines(encoder: Encoder, image: Source, name: Tensor) -> Tensor:
    """The cosine of a name's vector with each place of a photo: [side, side]."""
    corners = torch.cartesian_prod(torch.arange(_SIDE), torch.arange(_SIDE)).flip(1)
    boxes = torch.cat([corners, corners + 1], 1) / _SIDE

    def read(batch: list[Tensor]) -> list[Tensor]:
        return encoder.each(lambda one: encoder.network.regions(encoder.normalise(one[None]), boxes).features, batch)

    places = encoder.map_cached([image], "each place", encoder.pixels, read)
    (features,) = collect(places, 1, (len(boxes), encoder.dim))
    return (encoder.network.meaning(features) @ name).view(_SIDE, _SIDE)
