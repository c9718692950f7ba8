"""Encoding in two stages, for a network with a `late` part: the photos that the rest of it settles are spared that."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.streams import CachedMap, Encoded, in_chunks
from fewshot.photos.sources import Photo, Source, as_photo, several


def stream_in_stages(
    encoder: Encoder, images: Iterable[Source], settles: Callable[[Tensor], Tensor]
) -> Iterator[Encoded]:
    """As `Encoder.stream`, but a set for which `settles` is true may have zeros as its late part.

    `settles` goes from sets to a boolean for each, and must not look at that part.
    """
    sources = several(images)
    for photos in in_chunks(map(as_photo, sources), 8 * encoder.batch_size * encoder.lanes, sources):
        yield from _Chunk(encoder).sets(photos, settles)


class _Chunk:
    """Holds the pixels and the first stage's features by photo, so that the second stage repeats nothing."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.network = encoder, encoder.network
        self.pixels, self.early = dict[str, Tensor](), dict[str, Tensor]()

    def sets(self, photos: list[Photo], settles: Callable[[Tensor], Tensor]) -> list[Encoded]:
        encoder, size = self.encoder, len(photos)
        whole = CachedMap(
            encoder.backbone_fingerprint, self._decode, self._complete, (encoder.fingerprint, encoder.head)
        )
        first = CachedMap((encoder.backbone_fingerprint, "early"), self._decode, self._start, in_memory=False)
        results = whole.known(photos)
        todo = [index for index in range(size) if index not in results]
        results |= dict(zip(todo, first.over([photos[index] for index in todo], size), strict=True))
        if begun := {index: one for index in todo if isinstance(one := results[index], Tensor)}:
            self.early = {photos[index].key: features for index, features in begun.items()}
            sets = encoder.head(torch.stack(list(begun.values())))
            sets[..., self.network.late] = 0
            results |= dict(zip(begun, sets, strict=True))
            todo = [index for index, is_settled in zip(begun, settles(sets), strict=True) if not is_settled]
            results |= dict(zip(todo, whole.over([photos[index] for index in todo], size), strict=True))
        return [results[index] for index in range(size)]

    def _decode(self, photo: Photo) -> tuple[str, Tensor]:
        if photo.key not in self.pixels:
            self.pixels[photo.key] = self.encoder.pixels(photo)
        return photo.key, self.pixels[photo.key]

    def _start(self, batch: list[tuple[str, Tensor]]) -> Tensor:
        return self.encoder.features([pixels for _, pixels in batch], self.network.early_part)

    def _complete(self, batch: list[tuple[str, Tensor]]) -> Tensor:
        keys, pixels = zip(*batch, strict=True)
        if not self.early.keys() >= set(keys):  # a file was replaced between the stages
            return self.encoder.features(pixels)
        late = self.encoder.features(pixels, self.network.late_part)
        features = torch.stack([self.early[key] for key in keys]).to(late.dtype)
        features[..., self.network.late] = late
        return features
