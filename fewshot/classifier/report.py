"""Answers as rows of a table, and as folders of photos. Loads no torch."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from fewshot.classifier.answers import Answer
from fewshot.classifier.class_folders import ClassFolders
from fewshot.classifier.outcomes import Outcome
from fewshot.data.names import ANSWERS_TABLE, DIGEST, NONE_OF_THESE, ORIGINAL_FILE
from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.location import without_location
from fewshot.photos.sources import Photo
from fewshot.storage.archives import zip_bytes
from fewshot.storage.tables import csv_bytes

_ANSWER_COLUMNS = (
    *("file", "label", "confidence", "known", "runner_up", "runner_up_confidence", "closest_example"),
    *("answer", "labelled_by", "score"),
)
COLUMNS = (*_ANSWER_COLUMNS, DIGEST)
MODEL, PERSON, GROUP = "model", "person", "group"


def answer_record(answer: Answer, example_names: Sequence[str]) -> dict[str, Any]:
    """By COLUMNS, without the digest. A confidence that isn't calibrated is left empty, and so is a label
    with no verdict.
    """
    second, rest = answer.runners_up[0] if answer.runners_up else (None, 0.0)
    confidence, share = (round(one, 4) if answer.calibrated else None for one in (answer.confidence, rest))
    closest = None if answer.closest is None else example_names[answer.closest]
    label = None if answer.known is None else answer.label
    values = answer.name, label, confidence, answer.known, second, None if second is None else share, closest
    return dict(zip(_ANSWER_COLUMNS, (*values, answer.shown, MODEL, round(answer.score, 4)), strict=True))


def outcome_record(outcome: Outcome, example_names: Sequence[str]) -> dict[str, Any]:
    """By COLUMNS. Where a person has spoken, the row holds their word and nothing of the model's."""
    blank = dict.fromkeys(COLUMNS) | {"file": outcome.photo.name, "answer": outcome.shown}
    if not isinstance(outcome.answer, InputError) or outcome.photo.known_digest:
        blank[DIGEST] = outcome.photo.digest
    labelled_by = GROUP if outcome.by_group else PERSON
    if outcome.refused:
        return blank | {"answer": NONE_OF_THESE, "known": False, "labelled_by": labelled_by}
    if outcome.is_labelled:
        return blank | {"label": outcome.taught, "known": True, "labelled_by": labelled_by}
    return blank | answer_record(outcome.answer, example_names) if isinstance(outcome.answer, Answer) else blank


def csv_row(record: Mapping[str, Any]) -> list[object]:
    fixed = {name: f"{record[name]:.4f}" for name in ("confidence", "runner_up_confidence") if record[name] is not None}
    return list({**record, **fixed}.values())


def sorted_zip(outcomes: Sequence[Outcome], example_names: Sequence[str], with_location: bool = False) -> bytes:
    """The photos in a folder per answer, and a table that says who labelled each, where it is and what it was called.

    The files are the originals, except that their GPS positions are left out unless `with_location` is set.
    """

    def packed(photo: Photo) -> bytes:
        return file_bytes(photo) if with_location else without_location(file_bytes(photo))

    folders, files, rows = ClassFolders(), [], []
    for outcome in outcomes:
        rows.append(record := outcome_record(outcome, example_names) | {ORIGINAL_FILE: outcome.photo.name})
        if not isinstance(outcome.answer, InputError):
            record["file"] = folders.place(outcome)
            files.append((record["file"], partial(packed, outcome.photo)))
    return zip_bytes([*files, (ANSWERS_TABLE, partial(csv_bytes, (*COLUMNS, ORIGINAL_FILE), map(csv_row, rows)))])
