"""Where a result goes wrong: by class, by query and by example."""

from typing import NamedTuple

import torch
from torch import Tensor

from fewshot.evaluation.estimates import PAIRED_EPISODES, Estimate, above_usual, class_errors, of_one_class
from fewshot.evaluation.run import Episodes, Result
from fewshot.evaluation.scoring import is_right

LISTED = 24
MAX_CONFUSION = 1_000  # classes


class Mistake(NamedTuple):
    image: int
    wrong: int  # times
    asked: int
    taken_for: str  # most often
    episode: int  # the first in which it was


class Harm(NamedTuple):
    image: int
    cost: float  # the accuracy that an episode loses with this example, against a usual one of its class
    used: int  # times
    episode: int  # in which it did most harm


def class_accuracies(episodes: Episodes, result: Result) -> dict[str, tuple[Estimate, int]]:
    """For each class that was drawn, worst first, the share of its queries that were right, and its episodes."""
    drawn, right = episodes.drawn_classes.flatten(), is_right(result.predictions).flatten(0, 1)
    examples, queries = episodes.images.split([episodes.plan.shot, episodes.plan.queries], -1)
    examples, queries, rows = examples.flatten(1), queries.flatten(0, 1), {}
    groups = drawn.argsort(stable=True).split(drawn.bincount(minlength=len(episodes.classes)).tolist())
    for name, places in zip(episodes.classes, groups, strict=True):
        if len(places):
            beside = examples[places[:PAIRED_EPISODES] // episodes.plan.way]
            rows[name] = of_one_class(right[places], queries[places], beside, episodes.targets), len(places)
    return dict(sorted(rows.items(), key=lambda row: row[1][0].mean))


def confusion(episodes: Episodes, result: Result, classes: list[str]) -> Tensor:
    """Among `classes`, how many queries of the row's class were given the column's."""
    positions = {name: position for position, name in enumerate(classes)}
    side = len(classes) + 1  # the last is every other class
    lookup = torch.tensor([positions.get(name, side - 1) for name in episodes.classes])
    cells = lookup[episodes.drawn_classes][..., None] * side + lookup[_given(episodes, result)]
    return cells.flatten().bincount(minlength=side**2).view(side, side)[:-1, :-1]


def mistakes(episodes: Episodes, result: Result, most: int = LISTED) -> list[Mistake]:
    """The queries that are wrong most reliably."""
    queries, wrong = episodes.images[..., episodes.plan.shot :], ~is_right(result.predictions)
    where, images, given = wrong.nonzero()[:, 0], queries[wrong], _given(episodes, result)[wrong]
    asked, missed = (one.bincount(minlength=len(episodes.targets)) for one in (queries.flatten(), images))
    found = []
    for image in _highest(missed / (asked + 1), most):  # the 1 ranks 9 of 9 above 1 of 1
        own = images == image
        usual = int(given[own].mode().values)
        first = int(where[own & (given == usual)][0])
        found.append(Mistake(image, int(missed[image]), int(asked[image]), episodes.classes[usual], first))
    return found


def harmful_examples(episodes: Episodes, result: Result, most: int = LISTED) -> list[Harm]:
    """The examples that cost most accuracy (Bendou et al., 2022, Figure 1)."""
    excess = above_usual(class_errors(result.predictions), episodes.drawn_classes)
    examples = episodes.images[..., : episodes.plan.shot]
    excess = excess[..., None].expand(examples.shape)
    used, total = examples.flatten().bincount(), examples.flatten().bincount(excess.flatten())
    found = []
    for image in _highest(total / (used + 1), most):
        worst = int(excess.where(examples == image, -torch.inf).amax((1, 2)).argmax())
        found.append(Harm(image, float(total[image] / used[image]), int(used[image]), worst))
    return found


def _given(episodes: Episodes, result: Result) -> Tensor:
    """Each query's answer among all the data's classes: [episodes, way, queries]."""
    return episodes.drawn_classes.gather(1, result.predictions.flatten(1).long()).view(result.predictions.shape)


def _highest(values: Tensor, most: int) -> list[int]:
    order = values.argsort(descending=True, stable=True)[:most]
    return order[values[order] > 1e-9].tolist()
