"""Photos with their classes."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fewshot.photos.sources import Photo


@dataclass
class Labelled:
    """Photos, the class of each, and a message for each thing passed over. Nothing is decoded."""

    photos: list[Photo] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def take(self, indices: Iterable[int]) -> "Labelled":
        kept = list(indices)
        return Labelled([self.photos[i] for i in kept], [self.labels[i] for i in kept], list(self.problems))

    def extend(self, other: "Labelled") -> None:
        self.photos += other.photos
        self.labels += other.labels
        self.problems += other.problems

    def photos_of(self, label: str) -> list[Photo]:
        return [photo for photo, given in zip(self.photos, self.labels, strict=True) if given == label]

    def first(self, per_class: int | None) -> "Labelled":
        """Each class's first images, or with None all of them."""
        ranks = enumerate(ranks_in_class(self.labels))
        return self.take(index for index, rank in ranks if per_class is None or rank < per_class)


def ranks_in_class(labels: Iterable[str | None]) -> list[int]:
    """How many of its class come before each."""
    counters: dict[str | None, Iterator[int]] = defaultdict(itertools.count)
    return [next(counters[label]) for label in labels]
