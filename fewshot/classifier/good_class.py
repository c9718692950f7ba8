"""A classifier's good class: which it is, which patches it needs, and the inspection that they give."""

from typing import Any

import torch
from torch import Tensor

from fewshot.classifier.faults import MOST_EXAMPLES
from fewshot.classifier.inspection import Inspection
from fewshot.classifier.saved import Learnt
from fewshot.data.names import some
from fewshot.errors import InputError
from fewshot.tasks.examples import FEWEST_GOOD, good_class
from fewshot.tasks.settings import NO_GOOD_CLASS, TaskSettings


def choose_good(good: Any, classes: set[Any], labels: list[Any]) -> Any:
    """From the setting `good`. Among several classes it counts once it has examples enough, and until then is None."""
    if good is None or len(classes) == 1:
        return good_class(classes, labels)
    if good != NO_GOOD_CLASS and good not in classes:
        raise InputError(f"The good class, “{good}”, is not one of the classes: {some(sorted(map(str, classes)))}.")
    return good if labels.count(good) >= FEWEST_GOOD else None


def inspected_rows(learnt: Learnt) -> tuple[Tensor, Tensor]:
    """Among the examples and then the strangers, the rows whose patches are kept, and which of those are good.

    They are the first good and the first faulty ones. A group that was named good may hide faults, so it counts only
    if too few good photos were looked at.
    """
    is_good = torch.tensor([label == learnt.good for label in learnt.labels] + [False] * len(learnt.strangers))
    was_seen = torch.ones_like(is_good)
    if learnt.by_group is not None:
        was_seen[: len(learnt.labels)] = ~learnt.by_group
    good = is_good & was_seen if (is_good & was_seen).sum() >= FEWEST_GOOD else is_good
    rows = torch.cat([chosen.nonzero()[:MOST_EXAMPLES, 0] for chosen in (good, ~is_good & was_seen)])
    return rows, is_good[rows]


def inspection_of(learnt: Learnt, classes: list[Any], settings: TaskSettings) -> Inspection | None:
    """None without a good class, or where that has too few different examples and other classes can stand in."""
    if learnt.good is None:
        if settings.catch is not None or settings.keep_good is not None:
            raise InputError(
                "To catch a share of the faults or keep a share of the good, "
                f"there must be a good class with at least {FEWEST_GOOD} examples."
            )
        return None
    rows, is_good = inspected_rows(learnt)
    places = torch.cat([learnt.examples, learnt.strangers])[rows] if learnt.patches is None else learnt.patches.float()
    inspection = Inspection(places, rows, is_good, classes.index(learnt.good), settings.catch, settings.keep_good)
    return inspection if inspection.distance.gives_verdicts or len(classes) == 1 else None
