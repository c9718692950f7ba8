"""From images to scores, a chunk at a time."""

import operator
import time
from collections.abc import Iterable, Iterator, Sized
from itertools import tee
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewshot.classifier.scorer import Features, Scorer, Scores
from fewshot.encoders.method import Method, Reduction
from fewshot.encoders.streams import Encoded, reduce_each
from fewshot.errors import InputError
from fewshot.progress import Counted, Progress, counted

MAX_REFINED = 50_000  # images in one call with `refine`

_CHUNK, _LARGEST_CHUNK = 64, 512  # queries that are scored together
_PATIENCE = 0.05  # seconds for which a chunk goes on growing, as it can while the photos come from the cache


class Scored(NamedTuple):
    names: list[str | InputError]  # each image's name or fault; the rest is of the sound ones
    features: Features
    scores: Scores
    scorer: Scorer  # that gave them, which with `refine` has learnt from these images


def scored(
    scorer: Scorer, patches: Method | None, sources: Iterable[Any], progress: Progress | None, refine: bool, keep: float
) -> Iterator[Scored]:
    """`patches` reads the images for the inspection, if the scorer's own method doesn't. With `refine`, all images are
    read before the first is scored.
    """
    total = operator.length_hint(sources)
    rows = counted(_named_rows(scorer, patches, sources), total, progress)
    chunks: Iterable[tuple[list[str | InputError], Features]] = (
        _stacked(scorer, chunk) for chunk in _chunks(rows, _CHUNK if isinstance(sources, Sized) else 1)
    )
    if refine:
        _check_room(total)
        held, count = [], 0
        for names, features in chunks:
            _check_room(count := count + len(names))
            held.append((names, features))
        if held:
            scorer = scorer.with_pile(torch.cat([features.summaries for _, features in held]))
        chunks = held
    for names, features in chunks:
        yield Scored(names, features, scorer.scores(features, keep), scorer)


def _named_rows(scorer: Scorer, patches: Method | None, sources: Iterable[Any]) -> Iterator[tuple[str, Encoded]]:
    """Each image's name, and its `Features` joined into one vector."""
    method, inspection = scorer.method, scorer.inspection
    named, *copies = tee(method.named(sources), 3 if patches else 2)
    first, *second = (_like(sources, (image for _, image in copy)) for copy in copies)

    def joined(sets: Tensor) -> Tensor:
        own_differences = [inspection.distance.differences(sets)] if inspection and not patches else []
        return torch.cat([method.summarise(sets), scorer.matched(sets), *own_differences], 1)

    if scorer.matches_sets:  # what a metric gives changes with every example, so the sets are what is cached
        rows = reduce_each(method.stream(first), joined, sources)
    elif inspection and not patches:
        rows = method.reduced_stream(first, Reduction(("summary", inspection.distance.name), joined))
    else:
        rows = method.summary_stream(first)
    if inspection and patches:
        distance = inspection.distance
        rows = map(_both, rows, patches.reduced_stream(second[0], Reduction(distance.name, distance.differences)))
    return ((name, row) for row, (name, _) in zip(rows, named, strict=True))


def _like(sources: Iterable[Any], images: Iterable[Any]) -> Iterable[Any]:
    """`images`, with the length of `sources` if that is known."""
    return Counted(images, len(sources)) if isinstance(sources, Sized) else images


def _both(one: Encoded, other: Encoded) -> Encoded:
    if isinstance(one, InputError):
        return one
    return other if isinstance(other, InputError) else torch.cat([one, other])


def _chunks(rows: Iterable[tuple[str, Encoded]], first: int) -> Iterator[list[tuple[str, Encoded]]]:
    """Chunks of at least `first` rows, and then twice as many each time, so that a slow source is answered early."""
    chunk, fewest, begun = [], first, time.monotonic()
    for row in rows:
        chunk.append(row)
        may_grow = fewest == _CHUNK and len(chunk) < _LARGEST_CHUNK and time.monotonic() - begun < _PATIENCE
        if len(chunk) >= fewest and not may_grow:
            yield chunk
            chunk, fewest, begun = [], min(2 * fewest, _CHUNK), time.monotonic()
    if chunk:
        yield chunk


def _stacked(scorer: Scorer, chunk: list[tuple[str, Encoded]]) -> tuple[list[str | InputError], Features]:
    sound = [row for _, row in chunk if isinstance(row, Tensor)]
    rows = torch.stack(sound) if sound else torch.zeros(0, sum(scorer.widths))
    names = [row if isinstance(row, InputError) else name for name, row in chunk]
    return names, Features(*rows.split(scorer.widths, 1))


def _check_room(images: int) -> None:
    if images > MAX_REFINED:
        raise InputError(f"{images:,} images are over the limit of {MAX_REFINED:,} that refine takes at once.")
