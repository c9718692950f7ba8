"""The sample tasks."""

from dataclasses import replace
from pathlib import Path

from fewshot.data.dataset import dataset_of
from fewshot.data.finding import find_photos
from fewshot.photos.sources import as_photo
from fewshot.tasks.task import Task

SAMPLES_FOLDER = Path(__file__).parents[1] / "samples"
SAMPLES = {
    "things": "Sample: six kinds of thing",
    "pile": "Sample: a pile to sort",
    "two-objects": "Sample: two objects in each example",
}


def sample_task(name: str = "things") -> Task:
    task = Task(SAMPLES[name])
    for role, add in (("examples", task.add_examples), ("queries", task.add_queries)) if name != "pile" else ():
        found = find_photos([SAMPLES_FOLDER / name / role])
        add([replace(photo, name=photo.short_name) for photo in found.photos], dataset_of(found).examples().labels)
    task.queries.sort(key=lambda item: item.photo.digest)  # mixed, as a user's would be
    if unlabelled := {"things": "scenes", "pile": "pile"}.get(name):
        task.add_queries([as_photo(path, path.name) for path in sorted((SAMPLES_FOLDER / unlabelled).glob("*.jpg"))])
    return task
