"""A metric on an encoder: images to features, examples to prototypes, and scores."""

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import tee
from typing import Any

from torch import Tensor

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import Network
from fewshot.encoders.stages import stream_in_stages
from fewshot.encoders.streams import Encoded, collect
from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import class_means
from fewshot.matching.names import DEFAULT_TOP_M
from fewshot.photos.sources import Source, as_photo, as_photos, several
from fewshot.progress import Counted, Progress


class Method:
    """A set metric on an encoder's mappers. Tensors may have leading batch dimensions, such as episodes."""

    def __init__(self, encoder: Encoder, metric: str, top_m: int = DEFAULT_TOP_M) -> None:
        self.encoder, self.metric, self.top_m = encoder, metric, top_m
        self.rule, self.tuning, self.reads_text = encoder.rule, encoder.card.tuning, encoder.network.reads_text
        self.shape: tuple[int, ...] = (encoder.mappers, encoder.dim)
        self.mapper_names = encoder.mapper_names

    def inputs(self, images: Iterable[Source]) -> list[Any]:
        return as_photos(images)

    def named_stream(
        self, images: Iterable[Source], settles: Callable[[Tensor], Tensor] | None = None
    ) -> Iterator[tuple[str, Encoded]]:
        """`stream`, or `stream_in_stages` with `settles`, and each image's name."""
        sources = several(images)
        photos, again = tee(map(as_photo, sources))
        given = Counted(again, len(sources)) if isinstance(sources, Sized) else again
        results = stream_in_stages(self.encoder, given, settles) if settles else self.stream(given)
        return ((photo.name, result) for result, photo in zip(results, photos, strict=True))

    def step(self, pixels: Tensor, network: Network | None = None) -> Tensor:
        """From the network's input to features, where one pass does it."""
        return (network or self.encoder.network)(pixels)

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        """For each image in turn, its features [*shape] or what is wrong with it."""
        return self.encoder.stream(images)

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
