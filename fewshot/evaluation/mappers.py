"""An encoder's mappers over many episodes: accuracy for every m of top-m, and which match which."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fewshot.encoders.method import Method
from fewshot.evaluation.estimates import Estimate
from fewshot.evaluation.scoring import batches_of, fit_batch
from fewshot.matching.metrics import partners, term_values, top_means
from fewshot.progress import Progress

STUDIED_EPISODES = 1_000


@dataclass(frozen=True)
class MapperStudy:
    """An encoder's mappers over the first episodes."""

    names: list[str]
    episodes: int
    top_m: list[Estimate]  # accuracy for m = 1, 2, ...
    matches: Tensor  # [i, j]: how often a query's mapper i is closest to mapper j of its own class; rows sum to 1


@torch.no_grad()
def study_mappers(
    method: Method, features: Tensor, images: Tensor, shot: int, progress: Progress | None = None
) -> MapperStudy:
    (count, way, size), mappers = images.shape, features.shape[1]
    truth = torch.arange(way).repeat_interleave(size - shot)
    right, matches, done = torch.zeros(count, mappers), torch.zeros(mappers**2), 0
    for batch in batches_of(features, images):
        matcher, pieces = fit_batch(method, features, batch, shot)
        rows = slice(done, done := done + len(pieces[0]))
        for queries, classes in zip(pieces, truth.split(pieces[0].shape[1]), strict=True):
            cosines = matcher.similarities(features[queries])  # [episodes, queries, classes, i, j]
            matched = partners(cosines[:, torch.arange(len(classes)), classes], "sum-min")
            matches += (matched + mappers * torch.arange(mappers)).flatten().bincount(minlength=mappers**2)
            every_m = top_means(term_values(cosines, "top-m"), method.rule)
            right[rows] += (every_m.argmax(2) == classes[:, None]).sum(1)
        if progress:
            progress(done, count)
    curve = [Estimate.of(column / len(truth)) for column in right.T]
    return MapperStudy(method.mapper_names, count, curve, matches.view(mappers, -1) / (count * len(truth)))
