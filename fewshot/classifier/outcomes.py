"""A photo's answer together with what a person has said of it. Loads no torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fewshot.classifier.answers import Answer
from fewshot.data.names import NONE_OF_THESE, UNSORTED
from fewshot.errors import InputError
from fewshot.photos.sources import Photo
from fewshot.tasks.task import Task


@dataclass(frozen=True)
class Outcome:
    """A photo's answer, or why it has none, and what a person has said of it."""

    photo: Photo
    answer: Answer | InputError | None  # None while there is nothing to classify by
    taught: str | None = None  # the class that a person gave it
    refused: bool = False  # a person said that it is of no class

    @property
    def by_person(self) -> bool:
        return self.refused or self.taught is not None

    @property
    def label(self) -> Any:
        """Its class, or None."""
        if self.by_person or not isinstance(self.answer, Answer):
            return self.taught
        return self.answer.label if self.answer.known else None

    @property
    def shown(self) -> Any:
        if self.label is not None:
            return self.label
        return NONE_OF_THESE if self.refused or isinstance(self.answer, Answer) else UNSORTED


def task_outcomes(task: Task, answers: Iterable[Answer | InputError | None]) -> list[Outcome]:
    """One for each of the task's queries: a person's word goes before the model's."""
    taught, refused = task.taught(), {item.photo.key for item in task.strangers}
    taught = {item.photo.key: item.label for item in task.queries if item.vouched and item.label} | taught
    refused |= {item.photo.key for item in task.queries if item.vouched and item.label is None}
    pairs = zip(task.queries, answers, strict=True)
    return [Outcome(item.photo, one, taught.get(item.photo.key), item.photo.key in refused) for item, one in pairs]
