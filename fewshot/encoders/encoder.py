"""A checkpoint made ready for inference: images to sets of vectors, and sentences to vectors."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.network import build_network
from fewshot.encoders.streams import CachedMap, Encoded, collect, to_pixels
from fewshot.errors import check_number
from fewshot.matching.metrics import Rule
from fewshot.photos.sources import Photo, Source, as_photo, as_photos, content_digest
from fewshot.photos.thumbnails import reduced
from fewshot.progress import Progress
from fewshot.runtime.compiled import Compiled
from fewshot.runtime.devices import device_lock, image_layout, memory_guard, pick_device
from fewshot.runtime.lanes import in_lanes, lane_count, survive_forks
from fewshot.runtime.levels import LEVELS_VERSION
from fewshot.runtime.memory import keep_freed_memory
from fewshot.runtime.precision import pick_dtype, pick_precision
from fewshot.storage.cache import FEATURES, cache_key
from fewshot.storage.records import reading

T = TypeVar("T")
R = TypeVar("R")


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
        self._asked = device, precision
        keep_freed_memory()
        survive_forks()
        self.device = pick_device(device)
        self.lock = device_lock(self.device)  # one pass at a time: each already uses every core
        # Tensors made in inference mode could never pass gradients on to saliency maps.
        with torch.inference_mode(False), torch.random.fork_rng([]):
            with reading("checkpoint", str(self.name)):
                self.card.check()
                self.network = build_network(self.card, progress)
                self.network.load_state_dict(checkpoint.weights)
                self.rule = Rule(**self.card.tuning.get("rule", {}))
                check_number("detail_dim", self.rule.detail_dim, 0, self.network.dim - 1)
                self._resample = Image.Resampling[self.card.preprocessing["resize"].split()[-1].upper()]
            self.precision = pick_precision(self.device, precision, self.network.prefers_int8)
            self.dtype = pick_dtype(self.device, self.precision)
            self.network.eval().prepare(self.dtype, self.precision == "int8")
            with self.lock(), memory_guard():
                self.network.requires_grad_(False).to(self.device)
                for layer in self.network.modules():
                    if isinstance(layer, nn.Conv2d):
                        layer.to(memory_format=image_layout(self.device))
                self._mean, self._std = (
                    torch.tensor(self.card.preprocessing[key], device=self.device).view(3, 1, 1)
                    for key in ("mean", "std")
                )
        self.size: int = self.card.preprocessing["size"]
        self.mapper_names, self.dim = self.network.mapper_names, self.network.dim
        self.mappers = len(self.mapper_names)
        numbers = f"{self.precision}-{self.dtype}" + f"-levels-{LEVELS_VERSION}" * bool(self.network.compiled())
        self.backbone_fingerprint = f"{checkpoint.fingerprint(self.network.head_weights())}-{numbers}"
        self.weights_hash = checkpoint.fingerprint()
        self.fingerprint = f"{self.weights_hash}-{numbers}"
        self.batch_size = 4 if self.device.type == "cpu" else 64  # on a CPU, what stays in its cache

    def __reduce__(self) -> tuple[type["Encoder"], tuple[Any, ...]]:
        return Encoder, (self.checkpoint, *self._asked)

    def __deepcopy__(self, memo: object) -> Self:
        """Nothing changes an encoder, so copies of a classifier share it."""
        return self

    def __repr__(self) -> str:
        return f"Encoder({self.name!r}, mappers={self.mappers}, dim={self.dim}, device={self.device})"

    def encode(self, images: Iterable[Source], progress: Progress | None = None) -> Tensor:
        """[images, mappers, dim] in fp32 on the CPU, cached by content. A bad image raises InputError."""
        photos = as_photos(images)
        return collect(self.stream(photos), len(photos), (self.mappers, self.dim), progress)

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        """For each image in turn, its set or what is wrong with it. Images are read only as far as is needed."""
        if not self.network.parts:
            return self.backbone_stream(images)
        return self._map(images, self.backbone_fingerprint, self.pixels, self.features, (self.fingerprint, self.head))

    def reduced_stream(
        self, images: Iterable[Source], what: object, reduce: Callable[[Tensor], Tensor]
    ) -> Iterator[Encoded]:
        """`stream` with `reduce` on top, whose result is what stays in memory. `what` names that."""

        def finish(features: Tensor) -> Tensor:
            return reduce(self.head(features) if self.network.parts else features)

        last_step = (self.fingerprint, what), finish
        return self._map(images, self.backbone_fingerprint, self.pixels, self.features, last_step)

    def backbone_stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        """The same before the head. It is this that is kept on disk, so an adapted encoder shares it."""
        return self._map(images, self.backbone_fingerprint, self.pixels, self.features)

    def map_cached(
        self,
        images: Iterable[Source],
        what: object,
        decode: Callable[[Photo], T],
        compute: Callable[[list[T]], Iterable[Tensor]],
        chunk: int | None = None,
        then: tuple[object, Callable[[Tensor], Tensor]] | None = None,
    ) -> Iterator[Encoded]:
        """`compute` over the images that the cache lacks. `what` names the result among all of this encoder's.

        `then` is the name and the function of a last step, whose result stays in memory in the place of that one.
        """
        last_step = then and ((self.fingerprint, then[0]), then[1])
        return self._map(images, (self.fingerprint, what), decode, compute, last_step, chunk=chunk)

    def read_text(self, sentences: Sequence[str]) -> Tensor:
        """[sentences, width], for a network that `reads_text`. Its text half is loaded only for a new sentence."""
        keys = {one: cache_key(content_digest(one.encode()), "text", self.backbone_fingerprint) for one in sentences}
        found = FEATURES.get(list(keys.values()))
        if new := [one for one, key in keys.items() if key not in found]:
            with self.lock(), memory_guard():
                vectors = self.each(self.network.text_reader(), new)
            FEATURES.put(fresh := {keys[one]: vector.numpy() for one, vector in zip(new, vectors, strict=True)})
            found |= fresh
        return torch.from_numpy(np.stack([found[keys[one]] for one in sentences]))

    def _map(self, images: Iterable[Source], *steps: Any, chunk: int | None = None) -> Iterator[Encoded]:
        return CachedMap(*steps).over(images, chunk or 4 * self.batch_size * self.lanes)

    def features(self, pixels: Sequence[Tensor], step: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """The backbone's, or those of `step` in its place, as the cache holds them."""
        features = self.run(torch.stack(list(pixels)), step or self.network.backbone)
        is_rough = self.network.boxes is not None and self.precision != "fp32"
        return features.half() if is_rough else features  # unit vectors lose nothing more by it

    def head(self, features: Tensor) -> Tensor:
        heads = self.each(lambda part: self.network.head(part.to(self.device)).cpu(), features.chunk(self.lanes))
        return torch.cat(heads)

    def pixels(self, image: Source) -> Tensor:
        """What the network sees: the whole image as uint8 [3, size, size]."""
        return to_pixels(reduced(as_photo(image), self.size * 3 // 2), self.size, resample=self._resample)

    def normalise(self, pixels: Tensor) -> Tensor:
        """The network's input, from uint8 pixels or floats in 0..1. Differentiable."""
        values = pixels.to(self.device)
        values = values if values.is_floating_point() else values / 255
        return ((values - self._mean) / self._std).to(self.dtype)

    def run(self, pixels: Tensor, step: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """The network, or `step` in its place, over any number of images' pixels. Uncached."""
        self.each(Compiled.build, [one for one in self.network.compiled() if not one.is_built])
        rounds = math.ceil(len(pixels) / (self.batch_size * self.lanes))
        batches = pixels.tensor_split(min(len(pixels), rounds * self.lanes) or 1)
        return torch.cat(self.each(lambda batch: (step or self.network)(self.normalise(batch)).float().cpu(), batches))

    @property
    def lanes(self) -> int:
        """How many batches run side by side."""
        return lane_count() if self.device.type == "cpu" else 1

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`work`, which uses the network, over `items` without gradients."""
        with self.lock(), memory_guard(), torch.no_grad():
            return in_lanes(work, items) if self.lanes > 1 else list(map(work, items))
