"""A metric on an encoder: images to features, examples to prototypes, and scores."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import Network
from fewshot.encoders.streams import Encoded, collect
from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import class_means
from fewshot.matching.names import DEFAULT_TOP_M
from fewshot.photos.sources import Source, as_photo, as_photos, several
from fewshot.progress import Progress

_SUMMARY_POWER = 0.5  # of the whole image's weight in a metric: in a mean of vectors, the windows are worth more


class Reduction(NamedTuple):
    """A step from features [images, ...] to a vector for each image. Equal names give equal results."""

    name: object
    apply: Callable[[Tensor], Tensor]


class Provenance(NamedTuple):
    """Where a method's features come from. Equal ones give equal features."""

    precision: str
    weights: str  # a SHA-256 of the checkpoint, or of what stands in its place
    origin: Mapping[str, Any]  # as a card has it


class Method:
    """A set metric on an encoder's mappers. Tensors may have leading batch dimensions, such as episodes."""

    only_mappers: tuple[int, ...] = ()  # counted from 1, where the others are left out

    def __init__(self, encoder: Encoder, metric: str, top_m: int = DEFAULT_TOP_M) -> None:
        self.encoder, self.metric, self.top_m = encoder, metric, top_m
        self.rule, self.tuning, self.reads_text = encoder.rule, encoder.card.tuning, encoder.network.reads_text
        self.shape: tuple[int, ...] = (encoder.mappers, encoder.dim)
        self.mapper_names = encoder.mapper_names

    @property
    def provenance(self) -> Provenance:
        return Provenance(self.encoder.precision, self.encoder.weights_hash, self.encoder.card.origin)

    def inputs(self, images: Iterable[Source]) -> list[Any]:
        return as_photos(images)

    def named(self, images: Iterable[Source]) -> Iterator[tuple[str, Any]]:
        """Each image's name, and the image as `stream` takes it. They are taken only as far as is needed."""
        return ((photo.name, photo) for photo in map(as_photo, several(images)))

    def step(self, pixels: Tensor, network: Network | None = None) -> Tensor:
        """From the network's input to features, where one pass does it."""
        return (network or self.encoder.network)(pixels)

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        """For each image in turn, its features [*shape] or what is wrong with it."""
        return self.encoder.stream(images)

    def summarise(self, sets: Tensor) -> Tensor:
        """[images, *shape] to what the learner reads: the mean of the mappers and, after it, the image's meaning."""
        weights = torch.tensor([self.rule.whole_weight**_SUMMARY_POWER] + [1.0] * (sets.shape[1] - 1))
        looks = (sets * (weights / weights.sum())[:, None]).sum(1)
        return torch.cat([looks, self.encoder.network.meaning(sets[:, 0])], 1) if self.reads_text else looks

    def reduced_stream(self, images: Iterable[Source], reduction: Reduction) -> Iterator[Encoded]:
        """`stream` with a reduction on top, whose results stay in memory in the place of the features."""
        return self.encoder.reduced_stream(images, *reduction)

    def summary_stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        """Summaries are a sixth of the size of sets, so those of a whole task stay in memory."""
        return self.reduced_stream(images, Reduction("summary", self.summarise))

    def summaries(self, images: Iterable[Source], progress: Progress | None = None) -> Tensor:
        """[images, width]. A bad image raises InputError."""
        photos, width = self.inputs(images), self.summarise(torch.zeros(0, *self.shape)).shape[1]
        return collect(self.summary_stream(photos), len(photos), (width,), progress)

    def describe(self, images: Iterable[Source], progress: Progress | None = None) -> Tensor:
        """[images, *shape]. A bad image raises InputError."""
        photos = self.inputs(images)
        return collect(self.stream(photos), len(photos), self.shape, progress)

    def prototypes(self, examples: Tensor, labels: Tensor) -> Tensor:
        """[..., examples, *shape] and their classes [examples], counted from 0, to [..., classes, *shape]."""
        return class_means(examples, labels)

    def prototypes_without(self, members: Tensor, which: Tensor) -> Tensor:
        """For each index in `which` among one class's examples [examples, *shape], the prototype of the others."""
        return (members.sum(0) - members[which]) / (len(members) - 1)

    def fit(self, examples: Tensor, labels: Tensor) -> Matcher:
        return Matcher(self.prototypes(examples, labels), self.rule)

    def scores(self, matcher: Matcher, queries: Tensor) -> Tensor:
        """[..., queries, classes]; higher is closer."""
        return matcher.scores(queries, self.metric, self.top_m)
