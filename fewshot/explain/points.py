"""A task's photos as points with distances, in the space where its classifier compares them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.answers import Answer
from fewshot.classifier.faults import PatchMethod
from fewshot.classifier.model import Model
from fewshot.classifier.outcomes import outcome_of
from fewshot.data.labelled import Labelled, ranks_in_class
from fewshot.encoders.method import Method
from fewshot.errors import InputError
from fewshot.explain import MAX_POINTS
from fewshot.explain.projection import distances_from
from fewshot.matching.matcher import Matcher
from fewshot.methods import make_method
from fewshot.progress import Progress, counted
from fewshot.simplex.solver import MAX_VERTICES
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

EXAMPLE, QUERY, MISTAKE = "Example", "Query", "Mistake"

_TILE = 128  # photos a side that are scored at once


@dataclass(frozen=True)
class Point:
    item: Item
    role: str
    given: str  # the label that a person gave it, or else the classifier's answer
    vector: int | None = None  # which of the photo's mappers or vertices, unless the point is the whole set

    @property
    def label(self) -> str:
        """The true class where it is known."""
        return self.item.label or self.given


@dataclass(frozen=True)
class Points:
    points: list[Point]
    distances: Tensor  # [points, points]
    left_out: int  # photos, to stay within the number of points
    problems: list[str]

    def neighbours(self, index: int, count: int = 5) -> list[tuple[int, float]]:
        """The closest points of other photos, one each, by true distance and not by the layout."""
        found: dict[Item, tuple[int, float]] = {}
        for other in self.distances[index].argsort(stable=True).tolist():
            if len(found) == count:
                break
            if self.points[other].item is not self.points[index].item:
                found.setdefault(self.points[other].item, (other, float(self.distances[index, other])))
        return list(found.values())


def as_task(data: Labelled, shot: int) -> Task:
    """Each class's first `shot` images as examples, and the rest as queries."""
    task, turns = Task("From the map"), ranks_in_class(data.labels)
    for add, wanted in ((task.add_examples, True), (task.add_queries, False)):
        taken = data.take(index for index, turn in enumerate(turns) if (turn < shot) == wanted)
        add(taken.photos, taken.labels)
    return task


def spread(labels: Sequence[str | None], most: int) -> list[int]:
    """At most `most` indices, in order, taken from the classes in turn."""
    return sorted(sorted(range(len(labels)), key=ranks_in_class(labels).__getitem__)[:most])


@torch.no_grad()
def task_points(
    model: Model, task: Task, vectors: bool = False, progress: Progress | None = None, most: int = MAX_POINTS
) -> Points:
    """A point for each photo at the metric's distance or, with `vectors`, for each of its mappers or vertices."""
    method, items = _method(model), [*task.examples, *(item for item in task.queries if not item.is_example)]
    kept = spread([item.label for item in items], max(2, most // (method.shape[0] if vectors else 1)))
    points, rows, problems = [], [], []
    for index, result in zip(
        kept, counted(method.stream([items[i].photo for i in kept]), len(kept), progress), strict=True
    ):
        if isinstance(result, InputError):
            problems.append(str(result))
        else:
            points.append(Point(items[index], EXAMPLE if index < len(task.examples) else QUERY, ""))
            rows.append(result)
    if len(points) < 2:
        raise InputError(" ".join(["A map needs at least two photos that open.", *problems[:3]]))
    features = torch.stack(rows)
    # Where fewer than two classes have examples, the space is fitted to the photos themselves.
    matcher = model.matcher_ if len(model.targets_.unique()) > 1 else Matcher(features, method.rule)
    # With refinement an answer depends on the other queries, also on those that are left out of the map.
    asked = task.queries if model.refine else [point.item for point in points if point.role == QUERY]
    answers = dict(zip(asked, model.answers([item.photo for item in asked]), strict=True))
    points = [_answered(point, answers.get(point.item), task.classes) for point in points]
    if vectors:
        repeats = torch.zeros(features.shape[:2], dtype=torch.bool)
        if method.metric == "simplex":  # the whole photo may come before its vertices, and repeats pad them
            features = features[:, -MAX_VERTICES:]
            repeats = (features[:, :, None] == features[:, None]).all(-1).tril(-1).any(-1)
        points = [replace(points[photo], vector=vector) for photo, vector in (~repeats).nonzero().tolist()]
        placed = F.normalize(matcher.place(features)[~repeats], dim=-1)
        scores = placed @ placed.T
    else:
        tiles, scores = features.split(_TILE), torch.empty(len(features), len(features))
        for tile, columns in counted(zip(tiles, scores.split(_TILE, 1), strict=True), len(tiles), progress):
            each = matcher.against(tile)
            columns.copy_(torch.cat([method.scores(each, rows) for rows in tiles]))
    return Points(points, distances_from(scores), len(items) - len(kept), problems)


def _method(model: Model) -> Method:
    """The classifier's own, unless it reads patches, as one of a single class does."""
    if not isinstance(model.method_, PatchMethod):
        return model.method_
    return make_method(model.method_.encoder, model.metric, model.top_m, model.simplex)


def _answered(point: Point, answer: Answer | InputError | None, classes: list[str]) -> Point:
    if point.item.said or point.item.said_of_group or not isinstance(answer, Answer):
        return replace(point, given=outcome_of(point.item, answer).shown)
    is_mistake = point.item.label is not None and not answer.is_right(point.item.label, classes)
    return replace(point, given=answer.shown, role=MISTAKE if is_mistake else QUERY)
