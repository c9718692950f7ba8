"""How right a sorted pile is, from a few photos drawn at random. Loads no torch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import betaincinv

from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import Outcome
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task


class SpotCheck(NamedTuple):
    right: int
    checked: int
    unchecked: int  # photos that only the model has labelled, or that were named with their group

    @property
    def accuracy(self) -> float:
        return self.right / self.checked

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, which covers at least 95% however few were checked."""
        wrong = self.checked - self.right
        low = float(betaincinv(self.right, wrong + 1, 0.025)) if self.right else 0.0
        return low, float(betaincinv(self.right + 1, wrong, 0.975)) if wrong else 1.0

    @property
    def mistakes(self) -> tuple[int, int, int]:
        """Among the unchecked: the likeliest number, the fewest and the most."""
        low, high = self.interval
        return (
            round((1 - self.accuracy) * self.unchecked),
            int((1 - high) * self.unchecked),
            math.ceil((1 - low) * self.unchecked),
        )


def spot_check(task: Task, outcomes: Sequence[Outcome]) -> SpotCheck:
    """Photos that were taught are no part of it: they are the hard ones, and the model has seen them.

    What is checked is the label that a photo would be left with: its group's if it has one, and else the model's.
    An answer holds for every file with the same pixels, but those were one draw, and count once.
    """
    rest = [
        (item, one.answer)
        for item, one in zip(task.queries, outcomes, strict=True)
        if not item.teaches and isinstance(one.answer, Answer)
    ]
    classes = set(task.taught_classes())

    def is_right(item: Item, answer: Answer) -> bool:
        return item.said_of_group.label == item.label if item.said_of_group else answer.is_right(item.label, classes)

    marks = {item.photo.key: is_right(item, answer) for item, answer in rest if item.said}
    return SpotCheck(sum(marks.values()), len(marks), sum(not item.said for item, _ in rest))


def next_to_check(task: Task, outcomes: Sequence[Outcome]) -> int | None:
    """The index of a query that no person has looked at, in a random order that every tab agrees on."""
    waiting = [index for index, one in enumerate(outcomes) if isinstance(one.answer, Answer) and not one.by_person]
    return min(waiting, key=lambda index: task.queries[index].id, default=None)  # an id is a hash
