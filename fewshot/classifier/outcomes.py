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

DOUBTFUL = 0.8  # confidence


@dataclass(frozen=True)
class Outcome:
    """A photo's answer, or why it has none, and what a person has said of it."""

    photo: Photo
    answer: Answer | InputError | None  # None while there is nothing to classify by
    taught: str | None = None  # the class that a person gave it
    refused: bool = False  # a person said that it is of no class
    by_group: bool = False  # they said either of the photo's whole group, and may not have looked at it

    @property
    def is_labelled(self) -> bool:
        return self.refused or self.taught is not None

    @property
    def by_person(self) -> bool:
        """Whether a person looked at this photo and labelled it."""
        return self.is_labelled and not self.by_group

    @property
    def is_doubtful(self) -> bool:
        """Whether the model is unsure of its own answer, or of the label that the photo got with its group."""
        answer = self.answer
        if self.by_person or not isinstance(answer, Answer):
            return False
        if self.by_group and answer.shown != self.shown:
            return True
        return answer.calibrated and bool(answer.known) and answer.confidence < DOUBTFUL

    @property
    def label(self) -> Any:
        """Its class, or None."""
        if self.is_labelled or not isinstance(self.answer, Answer):
            return self.taught
        return self.answer.label if self.answer.known else None

    @property
    def shown(self) -> Any:
        if self.label is not None:
            return self.label
        if self.refused:
            return NONE_OF_THESE
        return self.answer.shown if isinstance(self.answer, Answer) else UNSORTED


def task_outcomes(task: Task, answers: Iterable[Answer | InputError | None]) -> list[Outcome]:
    """One for each of the task's queries: a person's word goes before the model's."""
    return [outcome_of(item, answer) for item, answer in zip(task.queries, answers, strict=True)]


def outcome_of(item: Item, answer: Answer | InputError | None) -> Outcome:
    if (said := item.said or item.said_of_group) is None:
        return Outcome(item.photo, answer)
    return Outcome(item.photo, answer, taught=said.label, refused=said.label is None, by_group=item.said is None)
