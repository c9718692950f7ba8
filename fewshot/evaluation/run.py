"""Encoders and metrics on the same episodes, with each image encoded once."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fewshot.data.labelled import Labelled
from fewshot.data.names import some
from fewshot.encoders.method import Method, Provenance
from fewshot.encoders.sentences import sentence
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.estimates import Estimate, influences, over_images
from fewshot.evaluation.mappers import STUDIED_EPISODES, MapperStudy, study_mappers
from fewshot.evaluation.own_methods import OwnMethod
from fewshot.evaluation.plan import NO_EXTRAS, Extras, Plan
from fewshot.evaluation.scoring import episode_predictions, is_right, judged_predictions
from fewshot.matching.names import MEAN_METRICS, PROTONET, SET_METRICS
from fewshot.progress import Progress
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task

Stage = Callable[[str], AbstractContextManager[Progress | None]]  # opens a progress bar with this label

_IMAGENET_CLASS = re.compile(r"n[0-9]{8}")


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

    def only(self, episode: int) -> "Episodes":
        """One of them, counted from 0."""
        one = Episodes(self.data, replace(self.plan, episodes=1))
        one.images = self.images[episode, None]
        return one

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
class Result:
    encoder: str
    metric: str
    top_m: int
    predictions: Tensor  # [episodes, way, queries]: which of the episode's classes
    study: MapperStudy | None
    episodes: Episodes
    extras: Extras = NO_EXTRAS
    seen: Sequence[str] = ()  # the classes that the encoder was trained or chosen on
    only_mappers: Sequence[int] = ()  # counted from 1, where the others were left out
    provenance: Provenance | None = None

    @property
    def name(self) -> str:
        return f"{self.encoder}, {self.metric_name}"

    @property
    def metric_name(self) -> str:
        return (f"top-{self.top_m}" if self.metric == "top-m" else self.metric) + self.on_mappers + str(self.extras)

    @property
    def on_mappers(self) -> str:
        """What follows the metric's name where some mappers were left out."""
        return f" on mappers {', '.join(map(str, self.only_mappers))}" if self.only_mappers else ""

    @cached_property
    def accuracies(self) -> Tensor:
        """[episodes]."""
        return is_right(self.predictions).sum((1, 2)).double() / self.predictions[0].numel()

    @property
    def accuracy(self) -> Estimate:
        """With the papers' interval, which covers only the draw of episodes."""
        return Estimate.of(self.accuracies)

    @cached_property
    def _influences(self) -> Tensor:
        return influences(self.predictions, self.episodes.images, self.episodes.targets)

    def overall(self, less: "Result | None" = None) -> Estimate:
        """The accuracy, or its difference from another's, with an interval that also covers the choice of images."""
        images, targets = self.episodes.images, self.episodes.targets
        if less is None:
            return over_images(self.accuracy, self._influences, images, targets)
        differing = float((self.predictions != less.predictions).double().mean())
        return over_images(self.minus(less), self._influences - less._influences, images, targets, differing)

    def warning(self) -> str | None:
        if not self.seen:
            return None
        return (
            f"{self.encoder} was trained or chosen on {len(self.seen):,} of these classes ({some(self.seen, 3)}), "
            "so its figures are higher than new classes would give."
        )

    def minus(self, other: "Result") -> Estimate:
        """The paired difference: the luck of the draw is the same for both, and cancels."""
        return Estimate.of(self.accuracies - other.accuracies)


def warnings_of(results: Iterable[Result]) -> list[str]:
    """Each one once."""
    return list(dict.fromkeys(filter(None, (result.warning() for result in results))))


def evaluate(
    episodes: Episodes,
    methods: Iterable[tuple[str, Method | OwnMethod]],
    study: bool = True,
    stage: Stage = lambda _: nullcontext(),
    extras: Extras = NO_EXTRAS,
) -> list[Result]:
    """A result for each (encoder's name, method). An encoder's set metrics share features if they come in a row.

    `fewshot.evaluate` makes the episodes and the methods too.
    """
    used = episodes.images.flatten().bincount(minlength=len(episodes.targets)) > 0
    photos = episodes.data.take(used.nonzero()[:, 0].tolist()).photos
    images, shot = (used.cumsum(0) - 1)[episodes.images], episodes.plan.shot
    results, held, features, mappers = [], None, torch.empty(0), None
    for name, method in methods:
        reader = method.reader if isinstance(method, OwnMethod) else method
        sets = reader.metric in SET_METRICS
        if held != (wanted := (name, reader.provenance, reader.only_mappers, sets or reader)):
            held, features, mappers = wanted, torch.empty(0), None  # frees the last before the next is made
            with stage(f"Encoding with {name}") as progress:
                features = reader.describe(photos, progress)
            if sets and study:
                with stage(f"Studying the mappers of {name}") as progress:
                    mappers = study_mappers(reader, features, images[:STUDIED_EPISODES], shot, progress)
        able = _possible(extras, method)
        with stage(f"Episodes with {name}, {method.metric}") as progress:
            if isinstance(method, OwnMethod):
                predictions = method.predictions(features, images, shot, progress)
            elif able:
                names = _name_vectors(episodes, method) if able.names else None
                predictions = judged_predictions(method, features, images, shot, able, names, progress)
            else:
                predictions = episode_predictions(method, features, images, shot, progress)
        seen = seen_classes(reader.provenance.origin, episodes.classes)
        about = able, seen, reader.only_mappers, reader.provenance
        results.append(Result(name, method.metric, reader.top_m, predictions, mappers, episodes, *about))
    return results


def _possible(extras: Extras, method: Method | OwnMethod) -> Extras:
    """Those of the extras that the method can take."""
    if isinstance(method, OwnMethod) or method.metric == PROTONET:
        return NO_EXTRAS
    return Extras(extras.names and method.reads_text, extras.ridge and method.metric in MEAN_METRICS, extras.refine)


def _name_vectors(episodes: Episodes, method: Method) -> Callable[[int], Tensor]:
    vectors = method.encoder.read_text(list(map(sentence, episodes.classes)))
    return lambda number: vectors[episodes.drawn_classes[number]]


def seen_classes(origin: Mapping[str, Any], classes: Iterable[str]) -> list[str]:
    """Those of `classes` that a card's origin names, or that of a checkpoint that it started from.

    Every pretrained backbone has seen ImageNet, whose classes are known by their WordNet ids.
    """
    classes, named = list(classes), set(map(str, origin.get("classes", ())))
    if "start" in origin:
        named |= set(seen_classes(origin["start"], classes))
    return [one for one in classes if one in named or ("backbone" in origin and _IMAGENET_CLASS.fullmatch(one))]
