"""In an example that shows several things, the class's name picks the one that was meant."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.errors import InputError
from fewshot.photos.sources import Box, Photo, crop
from fewshot.simplex.objects import stream_scenes
from fewshot.simplex.settings import SimplexSettings

FEW_EXAMPLES = 3  # in a class with more, they agree on the object by themselves
_MOST = 200  # examples that are looked into
_UNEVEN = 0.06  # a photo in whose windows the name's cosine differs by less shows one thing
_LEAD = 0.04  # of the picked object over every other


def named_objects(
    encoder: Encoder, photos: Sequence[Photo], sets: Tensor, names: Tensor
) -> Iterator[tuple[int, Box, Tensor]]:
    """The index, the box and the box's set, for each photo in which its row of `names` picks an object."""
    fits = torch.linalg.vecdot(encoder.network.meaning(sets), names[:, None])
    uneven = (fits.amax(1) - fits.amin(1) > _UNEVEN).nonzero()[:_MOST, 0].tolist()
    settings = SimplexSettings.for_encoder(encoder.card.tuning).to_locate()
    for index, scene in zip(uneven, stream_scenes(encoder, [photos[i] for i in uneven], settings), strict=True):
        if isinstance(scene, InputError) or len(scene.objects) < 2:
            continue
        cuts = encoder.encode([crop(photos[index], one.box) for one in scene.objects])
        cosines, order = (encoder.network.meaning(cuts[:, 0]) @ names[index]).sort(descending=True)
        if cosines[0] - cosines[1] > _LEAD and cosines[0] > fits[index, 0] - 0.01:
            yield index, scene.objects[order[0]].box, cuts[order[0]]
