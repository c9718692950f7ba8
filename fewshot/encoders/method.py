"""A metric on an encoder: images to features, examples to prototypes, and scores."""

from collections.abc import Iterable, Iterator

from torch import Tensor

from fewshot.encoders.encoder import Encoded, Encoder, collect
from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import class_means
from fewshot.matching.names import DEFAULT_TOP_M
from fewshot.photos.sources import Source, as_photos
from fewshot.progress import Progress


class Method:
    """A set metric on an encoder's mappers. Tensors may have leading batch dimensions, such as episodes."""

    def __init__(self, encoder: Encoder, metric: str, top_m: int = DEFAULT_TOP_M) -> None:
        self.encoder, self.metric, self.top_m = encoder, metric, top_m
        self.rule = encoder.rule
        self.shape = (encoder.mappers, encoder.dim)

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        """For each image in turn, its features [*shape] or what is wrong with it."""
        return self.encoder.stream(images)

    def describe(self, images: Iterable[Source], progress: Progress | None = None) -> Tensor:
        """[images, *shape]. A bad image raises InputError."""
        photos = as_photos(images)
        return collect(self.stream(photos), len(photos), self.shape, progress)

    def prototypes(self, examples: Tensor, labels: Tensor) -> Tensor:
        """[..., examples, *shape] and their classes [examples], counted from 0, to [..., classes, *shape]."""
        return class_means(examples, labels)

    def prototypes_without_each(self, members: Tensor) -> Tensor:
        """For each of one class's examples [examples, *shape], the prototype of the others."""
        return (members.sum(0) - members) / (len(members) - 1)

    def fit(self, examples: Tensor, labels: Tensor) -> Matcher:
        return Matcher(self.prototypes(examples, labels), self.rule)

    def scores(self, matcher: Matcher, queries: Tensor) -> Tensor:
        """[..., queries, classes]; higher is closer."""
        return matcher.scores(queries, self.metric, self.top_m)
