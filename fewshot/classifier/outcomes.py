"""A photo's answer together with what a person has said of it. Loads no torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fewshot.classifier.answers import Answer
from fewshot.data.names import NONE_OF_THESE, UNSORTED
from fewshot.errors import InputError
from fewshot.photos.sources import Photo
from fewshot.tasks.annotations import Item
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
    return [outcome_of(item, answer) for item, answer in zip(task.queries, answers, strict=True)]


def outcome_of(item: Item, answer: Answer | InputError | None) -> Outcome:
    if item.said is None:
        return Outcome(item.photo, answer)
    return Outcome(item.photo, answer, taught=item.said.label, refused=item.said.label is None)
