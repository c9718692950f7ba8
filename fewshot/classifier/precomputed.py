"""The user's own features in the place of an encoder's."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewshot.encoders.method import Method, Reduction
from fewshot.encoders.streams import Encoded, reduce_each
from fewshot.errors import InputError, check_choice
from fewshot.matching.metrics import Rule
from fewshot.matching.names import SET_METRICS
from fewshot.photos.arrays import to_numpy

NAME = "precomputed"


class Precomputed(Method):
    """Each row is a vector [dim] or a set [mappers, dim]. They are centred on the examples and compared by cosine."""

    def __init__(self, metric: str, top_m: int, shape: Sequence[int]) -> None:
        check_choice("metric for precomputed features", metric, SET_METRICS)
        self.metric, self.top_m, self.shape = metric, top_m, tuple(shape)
        self.rule, self.tuning, self.reads_text = Rule(centring=0.7), {}, False

    def named(self, images: Iterable[Any]) -> Iterator[tuple[str, Any]]:
        return ((f"row {number}", row) for number, row in enumerate(rows_of(images)))

    def reduced_stream(self, images: Iterable[Any], reduction: Reduction) -> Iterator[Encoded]:
        return reduce_each(self.stream(images), reduction.apply, images)

    def stream(self, images: Iterable[Any]) -> Iterator[Encoded]:
        for number, row in enumerate(rows_of(images)):
            try:
                features = as_set(row, number)
                if features.shape != self.shape:
                    raise InputError(
                        f"row {number}: its shape is {[*features.shape]}, but the first example's is {[*self.shape]}."
                    )
                yield features
            except InputError as error:
                yield error

    def inputs(self, images: Iterable[Any]) -> list[Any]:
        return list(rows_of(images))


def rows_of(table: Any) -> Iterable[Any]:
    """A data frame would give its columns' names."""
    return table.to_numpy() if hasattr(table, "to_numpy") else table


def shape_of(rows: Iterable[Any]) -> Sequence[int]:
    """The shape of the first sound row, which every other must have."""
    for row in rows:
        with suppress(InputError):
            return as_set(row).shape
    return (1, 1)


def as_set(row: Any, number: int = 0) -> Tensor:
    try:
        features = torch.from_numpy(to_numpy(row).astype(np.float32))
    except (TypeError, ValueError) as error:
        raise InputError(f"row {number}: precomputed features are numbers, not {row!r:.60}.") from error
    if features.ndim not in (1, 2) or not features.numel() or not features.isfinite().all():
        raise InputError(f"row {number}: features are finite numbers, as [n, dim] or [n, mappers, dim].")
    return torch.atleast_2d(features)
