"""Tasks on disk: a folder each, with task.json, and the untouched photos and their thumbnails named by digest.

A change is made to the task as it is on disk at that moment, under a lock, so two writers never lose
each other's work. Photos are written first and task.json last, so a crash leaves the old task whole.
"""

import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import Photo, as_photo, crop
from fewshot.photos.thumbnails import problems, thumbnail_path
from fewshot.storage.files import write_whole, writing
from fewshot.storage.places import home
from fewshot.storage.records import dump_record, parse_record, reading
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Item, Task

VERSION = 1


class Listing(NamedTuple):
    id: str
    title: str
    changed: float
    classes: int
    images: int


def to_record(task: Task) -> str:
    def rows(items: list[Item]) -> list[dict[str, Any]]:
        return [{"digest": i.photo.digest, "name": i.photo.name, "label": i.label, "box": i.photo.box} for i in items]

    fields = {"title": task.title, "settings": asdict(task.settings), "classes": task.classes}
    return dump_record("task", VERSION, fields | {"examples": rows(task.examples), "queries": rows(task.queries)})


def from_record(text: bytes, name: str, find: Callable[[str, str], Photo]) -> Task:
    """`find(digest, name)` gives a new Photo."""

    def item(row: dict[str, Any]) -> Item:
        if not re.fullmatch(r"[0-9a-f]{64}", row["digest"]):
            raise ValueError("a bad digest")
        photo = find(row["digest"], str(row["name"]))
        photo.known_digest = row["digest"]
        return Item(photo if row["box"] is None else crop(photo, row["box"]), row["label"])

    record = parse_record("task", VERSION, text, name)
    examples, queries = ([item(row) for row in record[role]] for role in ("examples", "queries"))
    return Task(str(record["title"]), list(record["classes"]), examples, queries, TaskSettings(**record["settings"]))


def create(task: Task) -> Task:
    """Store a copy under a new id, which can't be guessed."""
    task_id = secrets.token_hex(12)
    try:
        _write(task, _folder(task_id))
    except BaseException:
        shutil.rmtree(_folder(task_id), ignore_errors=True)
        raise
    return load(task_id)


def load(task_id: str) -> Task:
    """The caller's own copy. A task that hasn't changed on disk is not taken apart again."""
    path = _existing(task_id) / "task.json"
    with reading("task", str(path)):
        task = _parsed(path.read_bytes(), path.parent)
    return replace(task, classes=[*task.classes], examples=[*task.examples], queries=[*task.queries], id=task_id)


@contextmanager
def edit(task_id: str) -> Iterator[Task]:
    """Yield the task as it is now, and store it unless the block raises."""
    folder = _existing(task_id)
    with writing(folder / "task.json"), FileLock(folder / ".lock"):
        task = load(task_id)
        yield task
        _write(task, folder)


def delete(task_id: str) -> None:
    folder = _folder(task_id)
    with writing(folder / "task.json"), FileLock(folder / ".lock"):
        (folder / "task.json").unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def list_tasks() -> list[Listing]:
    """Newest first. One that can't be read is listed too, so that it can be seen and deleted."""
    listings = []
    for path in (home() / "tasks").glob("*/task.json"):
        with suppress(FileNotFoundError):
            changed, task_id = path.stat().st_mtime, path.parent.name
            try:
                task = load(task_id)
                images = len(task.examples) + len(task.queries)
                listings.append(Listing(task_id, task.title, changed, len(task.classes), images))
            except InputError:
                listings.append(Listing(task_id, "A task that can't be read", changed, 0, 0))
    return sorted(listings, key=lambda listing: -listing.changed)


def _folder(task_id: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{24}", task_id):
        raise InputError("There is no such task.")
    return home() / "tasks" / task_id


def _existing(task_id: str) -> Path:
    if not ((folder := _folder(task_id)) / "task.json").exists():
        raise InputError("That task no longer exists.")
    return folder


@lru_cache(maxsize=8)
def _parsed(text: bytes, folder: Path) -> Task:
    return from_record(text, "task.json", partial(_stored_photo, folder))


def _stored_photo(folder: Path, digest: str, name: str) -> Photo:
    path = f"{folder}/images/{digest}"
    return Photo(name, as_photo(path, name).read, digest, stored_at=path)


def _write(task: Task, folder: Path) -> None:
    images = folder / "images"
    stored = {path.name for path in images.glob("*")}
    wanted = {item.photo.digest: item.photo for item in task.examples + task.queries}
    new = wanted.keys() - stored
    for digest in new:
        write_whole(images / digest, file_bytes(wanted[digest]))
    write_whole(folder / "task.json", to_record(task).encode())
    list(problems([_stored_photo(folder, digest, "") for digest in new]))  # which leaves their thumbnails on disk
    for name in stored - wanted.keys():
        thumbnail_path(images / name).unlink(missing_ok=True)
        (images / name).unlink(missing_ok=True)
