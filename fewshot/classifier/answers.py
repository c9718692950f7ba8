"""What the classifier says of one image, and how that is scored. Loads no torch."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewshot.data.names import NONE_OF_THESE, UNSORTED
from fewshot.errors import InputError


@dataclass(frozen=True)
class Answer:
    name: str
    label: Any  # the closest class, even where the image is not known
    confidence: float
    known: bool | None  # False where the answer is "none of these", and None where too few examples can't tell
    runners_up: list[tuple[Any, float]]
    closest: int | None  # the index of the most similar example of that class, if it has any
    score: float = 0.0  # as `score_samples` gives it
    calibrated: bool = True  # if not, `confidence` orders the answers but is no chance of being right
    fault_map: np.ndarray | None = field(default=None, compare=False, repr=False)  # in a task with a good class

    @property
    def shown(self) -> Any:
        """As a page reads."""
        if self.known is None:
            return UNSORTED
        return self.label if self.known else NONE_OF_THESE

    def is_right(self, truth: Any, classes: Collection[Any]) -> bool:
        """A refusal is right for a photo of none of the classes, and wrong for any other."""
        return bool(self.known) and self.label == truth if truth in classes else self.known is False


def tally(
    answers: Iterable[Answer | InputError | None], truths: Iterable[Any], classes: Collection[Any]
) -> tuple[int, int]:
    """How many are right, and of how many whose true class is known."""
    pairs = zip(answers, truths, strict=True)
    marks = [one.is_right(truth, classes) for one, truth in pairs if truth is not None and isinstance(one, Answer)]
    return sum(marks), len(marks)
