"""The sample tasks."""

from dataclasses import replace
from pathlib import Path

from fewshot.data.coco import read_coco
from fewshot.data.dataset import dataset_of
from fewshot.data.finding import find_photos
from fewshot.data.labelled import Labelled
from fewshot.photos.sources import as_photo
from fewshot.tasks.annotations import Item
from fewshot.tasks.task import Task

SAMPLES_FOLDER = Path(__file__).parents[1] / "samples"
SAMPLES = {
    "things": "Sample: six kinds of thing",
    "pile": "Sample: a pile to sort",
    "two-objects": "Sample: two objects in each example",
    "cells": "Sample: blood cells to count",
}


def sample_task(name: str = "things") -> Task:
    task = Task(SAMPLES[name])
    if name == "cells":
        _add_boxed(task, SAMPLES_FOLDER / "cells" / "boxed" / "annotations.json")
    elif name != "pile":
        examples, queries = (_labelled(SAMPLES_FOLDER / name / part) for part in ("examples", "queries"))
        task.add_examples(examples.photos, examples.labels)
        mixed = queries.take(sorted(range(len(queries.photos)), key=lambda index: queries.photos[index].digest))
        task.add_queries(mixed.photos, mixed.labels)
    if unlabelled := {"things": "scenes", "pile": "pile", "cells": "cells/others"}.get(name):
        task.add_queries([as_photo(path, path.name) for path in sorted((SAMPLES_FOLDER / unlabelled).glob("*.jpg"))])
    return task


def two_things() -> Item:
    """A photo of two things that fill it, which even the simplex paper's small network tells apart."""
    task, path = Task("Two things"), SAMPLES_FOLDER / "two-objects" / "mandarine-and-pigface.jpg"
    task.add_queries([as_photo(path, path.name)])
    return task.queries[0]


def _add_boxed(task: Task, path: Path) -> None:
    boxed = read_coco(path)
    task.add_classes(boxed.classes)
    ids = task.add_queries([replace(photo, name=photo.short_name) for photo in boxed.photos])
    for photo_id, boxes in zip(ids, boxed.boxes, strict=True):
        task.complete_photo(photo_id, boxes, boxed.classes)


def _labelled(folder: Path) -> Labelled:
    found = dataset_of(find_photos([folder])).examples()
    return Labelled([replace(photo, name=photo.short_name) for photo in found.photos], found.labels)
