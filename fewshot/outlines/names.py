"""Where in a photo names fit, and the chance that each shows at all. It needs an encoder that reads text.

The photo and four overlapping quarters of it are each read in 7 × 7 windows. In each window the names compete with
each other and with a vocabulary of everyday words, so that a lone name can lose.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.encoders.streams import to_pixels
from fewshot.errors import InputError
from fewshot.outlines.boxes import coverage, sizes
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Photo, Source
from fewshot.storage.places import bundled

THRESHOLD = 0.4  # the chance from which a thing counts as found, unless the user says otherwise

_VIEWS = torch.tensor([[0, 0, 1, 1], [0, 0, 0.6, 0.6], [0.4, 0, 1, 0.6], [0, 0.4, 0.6, 1], [0.4, 0.4, 1, 1]])
_SIDE = 7  # windows along each edge of a view
_CORNERS = torch.cartesian_prod(torch.arange(_SIDE), torch.arange(_SIDE)).flip(1)
_WINDOWS = torch.cat([_CORNERS, _CORNERS + 1], 1) / _SIDE
_PLACES = (_VIEWS[:, None, :2].repeat(1, 1, 2) + _WINDOWS * sizes(_VIEWS).repeat(1, 2)[:, None]).flatten(0, 1)

# Chosen on COCO's validation photos.
_SHARPNESS = 50  # of the softmax over cosines
_SYNONYM = 0.95  # a word whose cosine with a name is this high doesn't compete with it
_SLOPE, _OFFSET = 1.6, 0.4  # from the best window's log-odds to the photo's


class Sighting(NamedTuple):
    """What one photo shows of some names."""

    shares: Tensor  # [names, windows]: each name's softmax in each window

    @property
    def chances(self) -> Tensor:
        """[names]: that each is in the photo."""
        return (_SLOPE * self.shares.amax(1).logit(1e-6) + _OFFSET).sigmoid()

    def heat(self, rows: int, columns: int) -> Tensor:
        """[names, rows, columns]: the mean share of the windows over each cell of a grid."""
        return (self.shares @ F.normalize(coverage(_PLACES, rows, columns).flatten(1), p=1, dim=0)).view(
            -1, rows, columns
        )


def vocabulary_path() -> Path:
    """The vectors of the words in vocabulary.txt beside it, which would take the text half 15 seconds to read."""
    return bundled("checkpoints") / "finding" / "vocabulary.safetensors"


def check_reads_names(encoder: Encoder) -> None:
    if not encoder.network.reads_text:
        raise InputError(f"Finding a thing by its name needs an encoder that reads text, such as {DEFAULT_ENCODER}.")


def stream_sightings(encoder: Encoder, images: Iterable[Source], names: Tensor) -> Iterator[Sighting | InputError]:
    """For each image in turn. `names` [names, width] come from the encoder's `read_text`."""
    words = _vocabulary()
    rivals = torch.cat([names, words[(words @ names.T).amax(1) < _SYNONYM]])

    def decode(photo: Photo) -> Tensor:
        image = load_image(photo, at_least=2 * encoder.size)
        boxes = _VIEWS * torch.tensor(image.size).repeat(2)
        return torch.stack([to_pixels(image, encoder.size, tuple(box)) for box in boxes.tolist()])

    def compute(batch: list[Tensor]) -> Tensor:
        read = encoder.run(torch.cat(batch), lambda pixels: encoder.network.meanings_in(pixels, _WINDOWS))
        return read.unflatten(0, (len(batch), -1)).flatten(1, 2).half()

    for windows in encoder.map_cached(images, "windows' meanings", decode, compute, chunk=encoder.lanes):
        if isinstance(windows, InputError):
            yield windows
        else:
            yield Sighting((_SHARPNESS * rivals @ windows.T).softmax(0)[: len(names)])


@cache
def _vocabulary() -> Tensor:
    return load_file(vocabulary_path())["words"].float()
