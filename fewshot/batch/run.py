"""Classifying any number of photos, in memory that doesn't grow with them."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import tee
from pathlib import Path

from fewshot.batch.cluster import on_ray
from fewshot.batch.folders import SortedFolder, open_sorted_folder
from fewshot.batch.journal import Journal, Record
from fewshot.batch.listing import ListedPhoto, as_listed
from fewshot.batch.results import open_results
from fewshot.classifier.answers import Answer
from fewshot.classifier.model import Model, Skip
from fewshot.classifier.outcomes import Outcome
from fewshot.classifier.report import COLUMNS, csv_row, outcome_record
from fewshot.errors import InputError
from fewshot.photos.sources import Photo
from fewshot.progress import Progress, counted
from fewshot.storage.tables import write_csv


def classify_all(
    model: Model,
    photos: Iterable[Photo],
    skip: Skip,
    progress: Progress | None = None,
    *,
    out: Path | None = None,
    resume: bool = False,
    into: Path | None = None,
    maps: Path | None = None,
    ray: str | None = None,
    remark: Callable[[str], object] = lambda _: None,
) -> None:
    """A row for each photo goes to `out` or else stdout, a copy of it to a folder in `into`, and its map to `maps`.

    `skip` is told of the photos that can't be read or copied, and `remark` of all else that the user should know.
    """
    with ExitStack() as stack:
        results = stack.enter_context(open_results(out, model, resume)) if out else None
        folders = stack.enter_context(open_sorted_folder(into, model.classes_.tolist(), remark)) if into else None
        waiting: Iterable[ListedPhoto] = map(as_listed, photos)
        if results:
            waiting = _unanswered(waiting, results.journal, folders, skip)
        answers = on_ray(model, waiting, ray) if ray else with_answers(model, waiting)
        if maps:
            from fewshot.batch.maps import with_maps_written  # which loads the code that explains

            answers = with_maps_written(answers, maps)
        answered = _with_records(counted(answers, 0, progress), model.example_names_, folders, skip)
        if not results:
            write_csv(sys.stdout, COLUMNS, (csv_row(record) for _, record in answered))
            return
        results.write(answered)
        if count := results.journal.name_reuses:
            remark(f"Photos with the path of an earlier, different photo: {count:,}. Their rows are last in {out}.")


def with_answers(model: Model, photos: Iterable[ListedPhoto]) -> Iterator[tuple[ListedPhoto, Answer | InputError]]:
    ours, theirs = tee(photos)
    return ((photo, answer) for answer, photo in zip(model.answers(theirs), ours, strict=True))


def _unanswered(
    photos: Iterable[ListedPhoto], journal: Journal, folders: SortedFolder | None, skip: Skip
) -> Iterator[ListedPhoto]:
    """The photos that the journal lacks. The others are sorted by the answers that it has."""
    for photo in photos:
        try:
            if (record := journal.find(photo)) is None:
                yield photo
            elif folders:
                _sort(photo, record, folders)
        except InputError as error:
            skip(error)


def _with_records(
    answers: Iterable[tuple[ListedPhoto, Answer | InputError]],
    example_names: Sequence[str],
    folders: SortedFolder | None,
    skip: Skip,
) -> Iterator[tuple[ListedPhoto, Record]]:
    """Each photo with its row. It is sorted first, so that a photo with a row is never missing from its folder."""
    for photo, answer in answers:
        try:
            if isinstance(answer, InputError):
                raise answer
            record = outcome_record(Outcome(photo, answer), example_names)
            if folders:
                _sort(photo, record, folders)
            yield photo, record
        except InputError as error:
            skip(error)


def _sort(photo: ListedPhoto, record: Record, folders: SortedFolder) -> None:
    if record["known"] is not None:  # a photo with no verdict belongs in no folder
        folders.add(photo, record["label"] if record["known"] else None)
