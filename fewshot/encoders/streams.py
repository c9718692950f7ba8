"""Work on a stream of images, a chunk at a time: the cache first, and the next chunk decoded while one is computed."""

from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewshot.errors import InputError
from fewshot.photos.sources import WHOLE, Box, Photo, Source, as_photo, several
from fewshot.progress import Progress, counted
from fewshot.runtime.workers import batched, decoders
from fewshot.storage.cache import FEATURES, Key, cache_key

T = TypeVar("T")
Encoded = Tensor | InputError

_REDUCED_AT_ONCE = 32


def to_pixels(
    image: Image.Image, size: int, box: Box | None = None, resample: Image.Resampling = Image.Resampling.BICUBIC
) -> Tensor:
    """The whole image, or a box of it in pixels, as uint8 [3, size, size]."""
    return torch.from_numpy(np.array(image.resize((size, size), resample, box))).permute(2, 0, 1)


def collect(results: Iterable[Encoded], count: int, shape: tuple[int, ...], progress: Progress | None = None) -> Tensor:
    """A stream's results as one tensor [count, *shape], raising its first error."""
    stacked = torch.empty(count, *shape)
    for index, result in enumerate(counted(results, count, progress)):
        if isinstance(result, InputError):
            raise result
        stacked[index] = result
    return stacked


def in_chunks(items: Iterable[T], most: int, source: object) -> Iterator[list[T]]:
    """A source of unknown length may be slow, such as a camera, so its first chunks are small."""
    return batched(items, most, None if isinstance(source, Sized) else 1)


def reduce_each(results: Iterable[Encoded], reduce: Callable[[Tensor], Tensor], source: object) -> Iterator[Encoded]:
    """A stream's results with `reduce` applied to a batch of them at a time. `source` is what the stream reads."""
    for chunk in in_chunks(results, _REDUCED_AT_ONCE, source):
        sound = [one for one in chunk if isinstance(one, Tensor)]
        reduced = iter(reduce(torch.stack(sound)) if sound else ())
        yield from (next(reduced) if isinstance(one, Tensor) else one for one in chunk)


@dataclass
class CachedMap(Generic[T]):
    """`compute` gives what is stored under `what`. A cheap last step, `then`, has a name too, but stays in memory."""

    what: object
    decode: Callable[[Photo], T]
    compute: Callable[[list[T]], Iterable[Tensor]]
    then: tuple[object, Callable[[Tensor], Tensor]] | None = None

    def over(self, images: Iterable[Source], chunk: int) -> Iterator[Encoded]:
        sources, begun = several(images), iter(list[Encoded]())
        for photos in in_chunks(map(as_photo, sources), chunk, sources):
            previous, begun = begun, self._begin(photos)
            yield from previous
        yield from begun

    def _look_up(
        self, photos: list[Photo]
    ) -> tuple[dict[int, Photo], dict[int, Encoded], dict[int, Tensor], list[int]]:
        """By index: the sound photos, the finished results, what is stored for others, and the rest."""
        digested = all(photo.known_digest for photo in photos)
        known = list(map(_digested, photos) if digested else decoders().map(_digested, photos))
        todo = {index: photo for index, photo in enumerate(known) if isinstance(photo, Photo)}
        results: dict[int, Encoded] = {index: one for index, one in enumerate(known) if isinstance(one, InputError)}
        if self.then:
            results |= _cached(todo, self.then[0], on_disk=False)
        stored = _cached({index: todo[index] for index in todo.keys() - results.keys()}, self.what)
        return todo, results, stored, sorted(todo.keys() - results.keys() - stored.keys())

    def _begin(self, photos: list[Photo]) -> Iterator[Encoded]:
        todo, results, stored, missing = self._look_up(photos)
        decoding = {index: decoders().submit(self._decoded, todo[index]) for index in missing}
        return self._finish(todo, results, stored, decoding)

    def _decoded(self, photo: Photo) -> tuple[Photo, T] | InputError:
        """With the photo as it was decoded, which may not be as it was looked up."""
        try:
            pinned = photo.pinned()
            return replace(photo, known_digest=pinned.digest), self.decode(pinned)
        except InputError as error:
            return error

    def _finish(
        self,
        photos: dict[int, Photo],
        results: dict[int, Encoded],
        stored: dict[int, Tensor],
        decoding: "dict[int, Future[tuple[Photo, T] | InputError]]",
    ) -> Iterator[Encoded]:
        inputs, waiting = {}, {}
        for index, future in decoding.items():
            if isinstance(decoded := future.result(), InputError):
                results[index] = decoded
            else:
                photos[index], waiting[index] = decoded[0], _key(decoded[0], self.what)
                inputs[waiting[index]] = decoded[1]
        if inputs:
            fresh = dict(zip(inputs, (one.clone() for one in self.compute(list(inputs.values()))), strict=True))
            if kept := {key: fresh[key].numpy() for index, key in waiting.items() if not photos[index].is_passing}:
                FEATURES.put(kept, in_memory=not self.then)
            stored |= {index: fresh[key] for index, key in waiting.items()}
        if self.then and stored:
            name, step = self.then
            finished = step(torch.stack(list(stored.values())).float())
            stored = {index: value.clone() for index, value in zip(stored, finished, strict=True)}
            lasting = (index for index in stored if not photos[index].is_passing)
            FEATURES.remember({_key(photos[index], name): stored[index].numpy() for index in lasting})
        results |= stored
        for _, result in sorted(results.items()):
            yield result.float() if isinstance(result, Tensor) else result


def _digested(photo: Photo) -> Photo | InputError:
    try:
        photo.known_digest = photo.digest
    except InputError as error:
        return error
    return photo


def _key(photo: Photo, what: object) -> Key:
    return cache_key(photo.digest, what, None if photo.box == WHOLE else photo.box)


def _cached(photos: dict[int, Photo], what: object, on_disk: bool = True) -> dict[int, Tensor]:
    keys = {index: _key(photo, what) for index, photo in photos.items() if not photo.is_passing}
    found = FEATURES.get(list(keys.values()), on_disk)
    return {index: torch.from_numpy(found[key]) for index, key in keys.items() if key in found}
