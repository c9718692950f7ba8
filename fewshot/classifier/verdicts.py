"""What is said of encoded queries, by whatever was fitted."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from fewshot.runtime.lanes import in_lanes


class Readings(NamedTuple):
    """All that is needed of some queries once their sets are dropped."""

    matched: Tensor  # [queries, classes]: the metric's score, and 0 for a class with no example
    vectors: Tensor  # [queries, dim]: each set condensed
    named: Tensor  # [queries, classes]: the cosine with each name

    @classmethod
    def join(cls, parts: Iterable["Readings"]) -> "Readings":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, rows: Tensor | slice) -> "Readings":
        return Readings(*(part[rows] for part in self))


class Verdicts(NamedTuple):
    logits: Tensor  # [queries, classes]; their softmax is the confidence
    standing: Tensor  # [queries]: higher is more like a member of some class


class Judge(ABC):
    """Fitted to one task's examples. No query affects another, except in `verdicts` with `refine`."""

    is_calibrated: bool
    examples: Tensor  # [examples, dim], condensed

    @abstractmethod
    def read(self, queries: Tensor) -> Readings: ...

    @abstractmethod
    def verdicts(self, readings: Readings, refine: bool = False) -> Verdicts: ...

    @abstractmethod
    def cutoff(self, keep: float) -> float:
        """The standing below which an image is "none of these", if that is to keep this share of members."""

    def read_all(self, queries: Tensor) -> Readings:
        """In pieces that stay in a core's cache."""
        return Readings.join(in_lanes(self.read, queries.split(32)))

    def known(self, verdicts: Verdicts, keep: float) -> Tensor:
        return verdicts.standing >= torch.tensor(self.cutoff(keep))
