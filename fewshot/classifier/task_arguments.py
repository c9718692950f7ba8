"""A task as the arguments of a classifier, and of its `fit`. Loads no torch."""

from dataclasses import replace
from typing import Any

from fewshot.photos.sources import WHOLE, Photo
from fewshot.tasks.annotations import Item
from fewshot.tasks.examples import FEWEST_FAULTY, FEWEST_GOOD, good_class
from fewshot.tasks.settings import AIMS, NO_GOOD_CLASS
from fewshot.tasks.task import Task


def settings_of(task: Task, reads_names: bool, changes: dict[str, Any]) -> dict[str, Any]:
    """The constructor's arguments: the task's settings as far as its examples allow them, and then `changes`."""
    settings = {**vars(task.settings), "refine": False, **changes}
    if settings["use_names"] and reads_names:
        settings["descriptions"] = task.described()
    classes = {*task.filled_classes(), *(settings.get("descriptions") or ())}
    if settings["good"] is None:  # photos of the pile don't count: which ones get labelled first says nothing
        settings["good"] = good_class(classes, [one.label for one in task.given_examples()])
    if settings["good"] not in classes:
        settings["good"] = changes.get("good") or NO_GOOD_CLASS
    if changes.keys() & AIMS:  # either takes the place of the task's own aim
        settings |= {name: changes.get(name) for name in AIMS}
    elif not _can_aim(task, settings["good"]):
        settings |= dict.fromkeys(AIMS)
    return settings


def evidence_of(task: Task, with_pile: bool) -> dict[str, Any]:
    """The arguments of `fit`."""

    def photo_of(example: Item) -> Photo:
        """A photo of the pile teaches by the part that is classified, so no name may pick another."""
        return replace(example.photo, box=example.photo.box or WHOLE) if task.in_pile(example) else example.photo

    return {
        "images": list(map(photo_of, task.examples)),
        "labels": [one.label for one in task.examples],
        "by_group": [not one.teaches for one in task.examples],
        "strangers": [one.photo for one in task.strangers],
        "unlabelled": [one.photo for one in task.queries] if with_pile else [],
    }


def _can_aim(task: Task, good: Any) -> bool:
    """Whether the task has examples enough for its `catch` or `keep_good`. Until it has, they are on hold."""
    faulty = sum(one.teaches and one.label != good for one in task.examples) + len(task.strangers)
    return len(task.examples_of(good)) >= FEWEST_GOOD and (task.settings.catch is None or faulty >= FEWEST_FAULTY)
