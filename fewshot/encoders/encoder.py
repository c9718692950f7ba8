"""Images to sets of vectors: decoding, batching and caching around a network."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewshot.encoders.checkpoint import Card, Checkpoint
from fewshot.encoders.dinov2.network import WindowMappers
from fewshot.encoders.network import Network
from fewshot.encoders.setfeat.network import SetFeat
from fewshot.errors import InputError
from fewshot.matching.metrics import Rule
from fewshot.photos.decoding import DECODERS
from fewshot.photos.sources import Photo, Source, as_photo, as_photos
from fewshot.photos.thumbnails import reduced
from fewshot.progress import Progress, counted
from fewshot.runtime.devices import pick_device
from fewshot.runtime.kernels import keep_freed_memory
from fewshot.runtime.lanes import in_lanes, lane_count
from fewshot.runtime.precision import pick_dtype, pick_precision
from fewshot.storage.cache import FEATURES, cache_key
from fewshot.storage.records import reading

T = TypeVar("T")
R = TypeVar("R")
Encoded = Tensor | InputError

MAX_SIZE = 1024  # pixels a side that a checkpoint may ask for


def build_network(card: Card, progress: Progress | None = None) -> Network:
    """The card's architecture in fp32 on the CPU, before the checkpoint's weights are loaded."""
    settings = dict(card.architecture)
    if settings.pop("family") == "dinov2":
        return WindowMappers(**settings, size=card.preprocessing["size"], progress=progress)
    return SetFeat(**settings)


def to_pixels(image: Image.Image, size: int, box: tuple[float, float, float, float] | None = None) -> Tensor:
    """The whole image, or a box of it in pixels, as uint8 [3, size, size]."""
    return torch.from_numpy(np.array(image.resize((size, size), Image.Resampling.BICUBIC, box))).permute(2, 0, 1)


class Encoder:
    """A checkpoint made ready for inference. Threads may share one."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | None = None,
        precision: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.checkpoint, self.card, self.name = checkpoint, checkpoint.card, checkpoint.card.name
        keep_freed_memory()
        self.device = pick_device(device)
        self.precision = pick_precision(self.device, precision, self.card.architecture.get("block") == "residual")
        self.dtype = pick_dtype(self.device, self.precision)
        # Tensors made in inference mode could never pass gradients on to saliency maps.
        with reading("checkpoint", self.name), torch.inference_mode(False), torch.random.fork_rng([]):
            self.size: int = self.card.preprocessing["size"]
            if not 16 <= self.size <= MAX_SIZE:
                raise ValueError(f"an input size of {self.size}")
            self.network = build_network(self.card, progress)
            self.network.load_state_dict(checkpoint.weights)
            self.network.eval().prepare(self.dtype, self.precision == "int8")
            self.network.requires_grad_(False).to(self.device)
            self._mean, self._std = (
                torch.tensor(self.card.preprocessing[key], device=self.device).view(3, 1, 1) for key in ("mean", "std")
            )
            self.rule = Rule(**self.card.tuning.get("rule", {}))
        self.mapper_names, self.dim = self.network.mapper_names, self.network.dim
        self.mappers = len(self.mapper_names)
        self.fingerprint = f"{checkpoint.fingerprint}-{self.precision}-{self.dtype}"
        self.batch_size = 4 if self.device.type == "cpu" else 64  # on a CPU, what stays in its cache
        self.lock = threading.RLock()  # one pass at a time: each already uses every core

    def __repr__(self) -> str:
        return f"Encoder({self.name!r}, mappers={self.mappers}, dim={self.dim}, device={self.device})"

    def encode(self, images: Iterable[Source], progress: Progress | None = None) -> Tensor:
        """[images, mappers, dim] in fp32 on the CPU, cached by content. A bad image raises InputError."""
        photos = as_photos(images)
        return collect(self.stream(photos), len(photos), (self.mappers, self.dim), progress)

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        """For each image in turn, its set or what is wrong with it."""
        return self.map_cached(images, "sets", self.pixels, lambda batch: self.run(torch.stack(batch)))

    def pixels(self, image: Source) -> Tensor:
        """What the network sees: the whole image as uint8 [3, size, size]."""
        return to_pixels(reduced(as_photo(image), self.size * 3 // 2), self.size)

    def normalise(self, pixels: Tensor) -> Tensor:
        """The network's input, from uint8 pixels or floats in 0..1. Differentiable."""
        values = pixels.to(self.device)
        values = values if values.is_floating_point() else values / 255
        return ((values - self._mean) / self._std).to(self.dtype)

    def run(self, pixels: Tensor, step: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """The network, or `step` in its place, over any number of images' pixels. Uncached."""
        rounds = math.ceil(len(pixels) / (self.batch_size * self.lanes))
        batches = pixels.tensor_split(min(len(pixels), rounds * self.lanes) or 1)
        return torch.cat(self.each(lambda batch: (step or self.network)(self.normalise(batch)).float().cpu(), batches))

    @property
    def lanes(self) -> int:
        """How many batches run side by side."""
        return lane_count() if self.device.type == "cpu" else 1

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`work`, which uses the network, over `items` without gradients."""
        with self.lock, torch.no_grad():
            return in_lanes(work, items) if self.lanes > 1 else list(map(work, items))

    def map_cached(
        self,
        images: Iterable[Source],
        what: object,
        decode: Callable[[Photo], T],
        compute: Callable[[list[T]], Iterable[Tensor]],
        chunk: int | None = None,
    ) -> Iterator[Encoded]:
        """`compute` over the images that the cache lacks, a chunk at a time. `what` names the result.

        The next chunk is decoded while one is computed.
        """

        def identify(photo: Photo) -> str | InputError:
            try:
                return cache_key(self.fingerprint, what, photo.key)
            except InputError as error:
                return error

        def prepare(photo: Photo) -> T | InputError:
            try:
                return decode(photo)
            except InputError as error:
                return error

        def begin(photos: list[Photo]) -> Iterator[Encoded]:
            digested = all(photo.known_digest for photo in photos)
            keys = list(map(identify, photos) if digested else DECODERS.map(identify, photos))
            found = FEATURES.get([key for key in keys if isinstance(key, str)])
            todo = [index for index, key in enumerate(keys) if isinstance(key, str) and key not in found]
            return finish(keys, found, {index: DECODERS.submit(prepare, photos[index]) for index in todo})

        def finish(
            keys: list[str | InputError], found: dict[str, Tensor], decoding: "dict[int, Future[T | InputError]]"
        ) -> Iterator[Encoded]:
            inputs = {}
            for index, future in decoding.items():
                if isinstance(value := future.result(), InputError):
                    keys[index] = value
                else:
                    inputs[str(keys[index])] = value
            if inputs:
                fresh = {key: value.clone() for key, value in zip(inputs, compute(list(inputs.values())), strict=True)}
                FEATURES.put(fresh)
                found |= fresh
            yield from (key if isinstance(key, InputError) else found[key] for key in keys)

        remaining = iter(as_photos(images))
        begun: Iterable[Encoded] = ()
        while photos := list(islice(remaining, chunk or 4 * self.batch_size * self.lanes)):
            previous, begun = begun, begin(photos)
            yield from previous
        yield from begun


def collect(results: Iterable[Encoded], count: int, shape: tuple[int, ...], progress: Progress | None = None) -> Tensor:
    """A stream's results as one tensor [count, *shape], raising its first error."""
    stacked = torch.empty(count, *shape)
    for index, result in enumerate(counted(results, count, progress)):
        if isinstance(result, InputError):
            raise result
        stacked[index] = result
    return stacked
