"""The controls of the papers' experiments: ProtoNet, some of the mappers, and only the images with one object."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fewshot.data.labelled import Labelled
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method
from fewshot.encoders.streams import Encoded, collect
from fewshot.errors import check_number
from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import PAPER_RULE
from fewshot.matching.names import PROTONET, SET_METRICS
from fewshot.methods import make_method
from fewshot.photos.sources import Source
from fewshot.progress import Progress, counted
from fewshot.simplex.objects import Scene, stream_counts, stream_scenes
from fewshot.simplex.settings import SimplexSettings


def negative_distances(matcher: Matcher, queries: Tensor) -> Tensor:
    """ProtoNet's scores [..., queries, classes], for the mean of each set."""
    return -torch.cdist(queries.mean(-2), matcher.prototypes.mean(-2)).square()


class ProtoNet(Method):
    """The backbone's one pooled vector, and its squared distance to the class mean (Snell et al., 2017)."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder, PROTONET)
        self.rule, self.reads_text, self.tuning = PAPER_RULE, False, {}
        self.shape = (1, self._pooled([torch.zeros(3, encoder.size, encoder.size, dtype=torch.uint8)]).shape[-1])

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        return self.encoder.map_cached(images, "pooled", self.encoder.pixels, self._pooled)

    def scores(self, matcher: Matcher, queries: Tensor) -> Tensor:
        return negative_distances(matcher, queries)

    def _pooled(self, batch: list[Tensor]) -> Tensor:
        return self.encoder.run(torch.stack(batch), self.encoder.network.pooled)[:, None]


class SomeMappers(Method):
    """A set metric on these mappers alone, counted from 1."""

    def __init__(self, encoder: Encoder, metric: str, top_m: int, mappers: Sequence[int]) -> None:
        super().__init__(encoder, metric, top_m)
        for number in mappers:
            check_number(f"A mapper of {encoder.name}", number, 1, encoder.mappers, whole=True)
        self.rows = sorted({number - 1 for number in mappers})
        self.shape, self.mapper_names = (len(self.rows), encoder.dim), [encoder.mapper_names[row] for row in self.rows]
        if len(self.rows) < encoder.mappers:
            self.only_mappers = tuple(row + 1 for row in self.rows)
        if self.rows[0]:  # the first is no longer the whole image
            self.rule = replace(self.rule, whole_weight=1)

    def stream(self, images: Iterable[Source]) -> Iterator[Encoded]:
        return (one[self.rows] if isinstance(one, Tensor) else one for one in self.encoder.stream(images))


def evaluated_method(
    encoder: Encoder, metric: str, top_m: int, simplex: Mapping[str, Any] | None = None, mappers: Sequence[int] = ()
) -> Method:
    if metric == PROTONET:
        return ProtoNet(encoder)
    if mappers and metric in SET_METRICS:
        return SomeMappers(encoder, metric, top_m, mappers)
    return make_method(encoder, metric, top_m, simplex)


def with_one_object(
    data: Labelled, encoder: Encoder, simplex: Mapping[str, Any], progress: Progress | None = None
) -> Labelled:
    """The images for which the simplex has a single vertex."""
    settings = SimplexSettings.for_encoder(encoder.card.tuning, **simplex).to_locate()
    scenes = counted(stream_scenes(encoder, data.photos, settings), len(data.photos), progress)
    single = data.take(index for index, one in enumerate(scenes) if isinstance(one, Scene) and len(one.objects) == 1)
    single.problems.append(
        f"{len(single.photos):,} of {len(data.photos):,} images have one object. Only they are used."
    )
    return single


def with_one_object_at(
    data: Labelled, encoder: Encoder, lams: Sequence[float], progress: Progress | None = None
) -> list[Labelled]:
    """The same for each of several values of λ, in the time of one."""
    settings = SimplexSettings.for_encoder(encoder.card.tuning).to_locate()
    counts = collect(stream_counts(encoder, data.photos, settings, lams), len(data.photos), (len(lams),), progress)
    return [data.take(column.nonzero()[:, 0].tolist()) for column in counts.T == 1]
