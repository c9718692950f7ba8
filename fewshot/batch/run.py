"""Classifying any number of photos, in memory that doesn't grow with them."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import tee
from pathlib import Path
from typing import Any

from fewshot.batch.cluster import on_ray
from fewshot.batch.folders import SortedFolder
from fewshot.batch.results import Results
from fewshot.classifier.answers import Answer
from fewshot.classifier.model import Model
from fewshot.classifier.outcomes import Outcome
from fewshot.classifier.report import COLUMNS, answer_record, csv_row
from fewshot.errors import InputError
from fewshot.photos.sources import Photo
from fewshot.progress import Progress, counted
from fewshot.storage.tables import write_csv


def classify_all(
    model: Model,
    photos: Iterable[Photo],
    skip: Callable[[InputError], object],
    progress: Progress | None = None,
    *,
    out: Path | None = None,
    resume: bool = False,
    into: Path | None = None,
    ray: str | None = None,
) -> None:
    """A row for each photo goes to `out` or else stdout. `skip` is told of those that can't be read."""
    folders = SortedFolder(into) if into else None
    with ExitStack() as stack:
        results = stack.enter_context(Results(out, model.fingerprint(), resume)) if out else None
        photos = results.missing(photos) if results else photos
        answered = on_ray(model, photos, ray) if ray else with_answers(model, photos)

        def records() -> Iterator[dict[str, Any]]:
            for photo, answer in counted(answered, 0, progress):
                try:
                    if isinstance(answer, InputError):
                        raise answer
                    if folders:  # first, so that a photo with a row is never missing from its folder
                        folders.add(Outcome(photo, answer))
                    yield answer_record(answer, model.example_names_)
                except InputError as error:
                    skip(error)

        if results:
            results.write(records())
        else:
            write_csv(sys.stdout, COLUMNS, map(csv_row, records()))


def with_answers(model: Model, photos: Iterable[Photo]) -> Iterator[tuple[Photo, Answer | InputError]]:
    ours, theirs = tee(photos)
    return ((photo, answer) for answer, photo in zip(model.answers(theirs), ours, strict=True))
