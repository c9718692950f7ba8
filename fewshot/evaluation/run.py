"""Encoders and metrics on the same episodes, with each image encoded once."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from fewshot.data.labelled import Labelled
from fewshot.encoders.method import Method
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.plan import Plan
from fewshot.evaluation.scoring import batches_of, episode_predictions, fit_batch, is_right
from fewshot.matching.metrics import terms
from fewshot.matching.names import SET_METRICS
from fewshot.progress import Progress
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task

STUDIED_EPISODES = 1_000

Stage = Callable[[str], AbstractContextManager[Progress | None]]  # opens a progress bar with this label


class Estimate(NamedTuple):
    """A mean over episodes, and half the width of its 95% interval, which one episode doesn't have."""

    mean: float
    interval: float | None

    @classmethod
    def of(cls, values: Tensor) -> "Estimate":
        spread = 1.96 * float(values.double().std()) / len(values) ** 0.5 if len(values) > 1 else None
        return cls(float(values.double().mean()), spread)

    def percent(self, sign: str = "") -> str:
        return f"{100 * self.mean:{sign}.2f}" + ("" if self.interval is None else f" ± {100 * self.interval:.2f}")


class Episodes:
    """A plan's episodes over images that `usable` and `Plan.fit` have passed."""

    def __init__(self, data: Labelled, plan: Plan) -> None:
        self.data, self.plan, self.classes = data, plan, sorted(set(data.labels))
        positions = {label: position for position, label in enumerate(self.classes)}
        self.targets = torch.tensor([positions[label] for label in data.labels])
        self.images = draw_episodes(
            self.targets, plan.way, plan.size, plan.episodes, plan.seed
        )  # [episodes, way, size]

    @cached_property
    def drawn_classes(self) -> Tensor:
        """[episodes, way]."""
        return self.targets[self.images[..., 0]]

    def task(self, episode: int, settings: TaskSettings) -> Task:
        """One episode, counted from 0, with its queries' true classes."""
        plan = self.plan
        task = Task(f"Episode {episode + 1}: {plan.way}-way {plan.shot}-shot, seed {plan.seed}", settings=settings)
        examples, queries = self.images[episode].split([plan.shot, plan.queries], 1)
        for add, indices in ((task.add_examples, examples), (task.add_queries, queries)):
            taken = self.data.take(indices.flatten().tolist())
            add(taken.photos, taken.labels)
        return task


@dataclass(frozen=True)
class MapperStudy:
    """An encoder's mappers over the first episodes."""

    names: list[str]
    episodes: int
    top_m: list[Estimate]  # accuracy for m = 1, 2, ...
    matches: Tensor  # [i, j]: how often a query's mapper i is closest to mapper j of its own class; rows sum to 1


@dataclass(frozen=True)
class Result:
    encoder: str
    metric: str
    top_m: int
    predictions: Tensor  # [episodes, way, queries]: which of the episode's classes
    study: MapperStudy | None

    @property
    def name(self) -> str:
        return f"{self.encoder}, {self.metric_name}"

    @property
    def metric_name(self) -> str:
        return f"top-{self.top_m}" if self.metric == "top-m" else self.metric

    @cached_property
    def accuracies(self) -> Tensor:
        """[episodes]."""
        return is_right(self.predictions).sum((1, 2)).double() / self.predictions[0].numel()

    @property
    def accuracy(self) -> Estimate:
        return Estimate.of(self.accuracies)

    def minus(self, other: "Result") -> Estimate:
        """The paired difference: the luck of the draw is the same for both, and cancels."""
        return Estimate.of(self.accuracies - other.accuracies)


def evaluate(
    episodes: Episodes,
    methods: Iterable[tuple[str, Method]],
    study: bool = True,
    stage: Stage = lambda _: nullcontext(),
) -> list[Result]:
    """A result for each (encoder's name, method). An encoder's set metrics share features if they come in a row."""
    used = episodes.images.flatten().bincount(minlength=len(episodes.targets)) > 0
    photos = episodes.data.take(used.nonzero()[:, 0].tolist()).photos
    images, shot = (used.cumsum(0) - 1)[episodes.images], episodes.plan.shot
    results, held, features, mappers = [], None, torch.empty(0), None
    for name, method in methods:
        sets = method.metric in SET_METRICS
        if held != (held := (method.encoder.fingerprint, sets or method.metric)):
            features, mappers = torch.empty(0), None  # frees the last before the next is made
            with stage(f"Encoding with {name}") as progress:
                features = method.describe(photos, progress)
            if sets and study:
                with stage(f"Studying the mappers of {name}") as progress:
                    mappers = study_mappers(method, features, images[:STUDIED_EPISODES], shot, progress)
        with stage(f"Episodes with {name}, {method.metric}") as progress:
            predictions = episode_predictions(method, features, images, shot, progress)
        results.append(Result(name, method.metric, method.top_m, predictions, mappers))
    return results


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
            _, partners = terms(cosines[:, torch.arange(len(classes)), classes], "sum-min")
            matches += (partners + mappers * torch.arange(mappers)).flatten().bincount(minlength=mappers**2)
            # Every m at once: a running weighted mean over the terms, best first.
            values, order = cosines.amax(-1).sort(descending=True)
            weights = method.rule.weights(values)[order]
            right[rows] += (((values * weights).cumsum(-1) / weights.cumsum(-1)).argmax(2) == classes[:, None]).sum(1)
        if progress:
            progress(done, count)
    curve = [Estimate.of(column / len(truth)) for column in right.T]
    return MapperStudy(method.encoder.mapper_names, count, curve, matches.view(mappers, -1) / (count * len(truth)))
