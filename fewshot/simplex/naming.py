"""Where in a photo a name fits, for an encoder that reads text."""

import torch
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.streams import collect
from fewshot.photos.sources import Source

_SIDE = 14  # places along each edge
_WINDOW = 0.16  # of the photo, around each


def name_cosines(encoder: Encoder, image: Source, name: Tensor) -> Tensor:
    """The cosine of a name's vector with a small window around each place: [side, side]."""
    steps = (torch.arange(_SIDE) + 0.5) / _SIDE
    centres = torch.cartesian_prod(steps, steps).flip(1)
    boxes = torch.cat([centres - _WINDOW / 2, centres + _WINDOW / 2], 1).clamp(0, 1)

    def read(batch: list[Tensor]) -> list[Tensor]:
        return encoder.each(lambda one: encoder.network.regions(encoder.normalise(one[None]), boxes).features, batch)

    (features,) = collect(encoder.map_cached([image], "places", encoder.pixels, read), 1, (len(boxes), encoder.dim))
    return (encoder.network.meaning(features) @ name).view(_SIDE, _SIDE)
