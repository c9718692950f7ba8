"""Answers as rows of a table, and as folders of photos. Loads no torch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fewshot.classifier.answers import NONE_OF_THESE, Answer
from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import Photo
from fewshot.storage.archives import FreeNames, zip_bytes
from fewshot.storage.tables import csv_bytes
from fewshot.tasks.task import Task

COLUMNS = (
    *("file", "label", "confidence", "known", "runner_up", "runner_up_confidence", "closest_example"),
    *("answer", "labelled_by", "score"),
)
MODEL, PERSON = "model", "person"
UNSORTED, TABLE = "Not classified", "answers.csv"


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


def answer_record(answer: Answer, example_names: Sequence[str]) -> dict[str, Any]:
    """By COLUMNS. A confidence that isn't calibrated is left empty."""
    second, rest = answer.runners_up[0] if answer.runners_up else (None, 0.0)
    confidence, share = (round(one, 4) if answer.calibrated else None for one in (answer.confidence, rest))
    closest = None if answer.closest is None else example_names[answer.closest]
    values = answer.name, answer.label, confidence, answer.known, second, None if second is None else share, closest
    return dict(zip(COLUMNS, (*values, answer.shown, MODEL, round(answer.score, 4)), strict=True))


def outcome_record(outcome: Outcome, example_names: Sequence[str]) -> dict[str, Any]:
    blank = dict.fromkeys(COLUMNS) | {"file": outcome.photo.name, "answer": outcome.shown}
    record = answer_record(outcome.answer, example_names) if isinstance(outcome.answer, Answer) else blank
    if not outcome.by_person:
        return record
    label = record["label"] if outcome.refused else outcome.taught
    return blank | {"label": label, "known": not outcome.refused, "labelled_by": PERSON}


def csv_row(record: Mapping[str, Any]) -> list[object]:
    fixed = {name: f"{record[name]:.4f}" for name in ("confidence", "runner_up_confidence") if record[name] is not None}
    return list({**record, **fixed}.values())


class ClassFolders:
    """A folder for each class and for the rest, and in it a name for each photo, all safe on every system."""

    def __init__(self) -> None:
        self._names = FreeNames()
        self._folders = {(False, name): self._names.claim(name) for name in (NONE_OF_THESE, UNSORTED, TABLE)}

    def folder(self, outcome: Outcome) -> str:
        if (key := (outcome.label is not None, outcome.shown)) not in self._folders:
            self._folders[key] = self._names.claim(str(outcome.shown))
        return self._folders[key]

    def place(self, outcome: Outcome) -> str:
        return self._names.claim(outcome.photo.short_name, f"{self.folder(outcome)}/")


def sorted_zip(outcomes: Sequence[Outcome], example_names: Sequence[str]) -> bytes:
    """The untouched photos in a folder per label, and a table that says who labelled each and where it is."""
    folders, files, rows = ClassFolders(), [], []
    for outcome in outcomes:
        rows.append(record := outcome_record(outcome, example_names))
        if not isinstance(outcome.answer, InputError):
            record["file"] = folders.place(outcome)
            files.append((record["file"], partial(file_bytes, outcome.photo)))
    return zip_bytes([*files, (TABLE, partial(csv_bytes, COLUMNS, map(csv_row, rows)))])
