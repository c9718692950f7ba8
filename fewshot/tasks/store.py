"""Tasks on disk: a folder each, with task.json, the untouched photos and their thumbnails named by digest, and history.

A change is made to the task as it is on disk at that moment, under a lock, so two writers never lose
each other's work. Photos are written first and task.json last, so a crash leaves the old task whole.
"""

import gzip
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import Photo, as_photo
from fewshot.photos.thumbnails import problems, thumbnail_path
from fewshot.storage.cache import FEATURES
from fewshot.storage.files import patiently, read_whole, write_whole, writing
from fewshot.storage.places import home
from fewshot.storage.records import reading
from fewshot.tasks.history import MAX_STEPS, History, Step
from fewshot.tasks.record import from_record, to_record
from fewshot.tasks.task import Task

_RECORD = "task.json"


class Listing(NamedTuple):
    id: str
    title: str
    changed: float
    task: Task | None  # None if it can't be read


def new_id() -> str:
    """One that can't be guessed."""
    return secrets.token_hex(12)


def create(task: Task, task_id: str | None = None) -> Task:
    """Store a copy. Under an id that is taken, the task that has it is returned as it is."""
    folder = _folder(task_id := task_id or new_id())
    sweep()
    with _locked(folder):
        if not (folder / _RECORD).exists():
            try:
                _write(replace(task, history=History()), folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    return load(task_id)


def load(task_id: str) -> Task:
    """The caller's own copy. A task that hasn't changed on disk is not taken apart again."""
    path = _existing(task_id) / _RECORD
    with reading("task", str(path)):
        return replace(_parsed(read_whole(path), path.parent).copy(), id=task_id)


@contextmanager
def edit(task_id: str, what: str = "A change") -> Iterator[Task]:
    """Yield the task as it is now, and store it unless the block raises. `what` names the change in its history."""
    with _locked(folder := _existing(task_id)):
        before = load(task_id)
        yield (task := before.copy())
        if (record := to_record(before)) != to_record(task):
            step = _keep(folder, record, what, holds=not _digests(before) <= _digests(task))
            _write(replace(task, history=before.history.after(step)), folder)


def undo(task_id: str, step_id: str) -> None:
    """Take back this change and all after it. One that has been taken back already is left at that."""
    _travel(task_id, step_id, backwards=True)


def redo(task_id: str, step_id: str) -> None:
    _travel(task_id, step_id, backwards=False)


def forget_history(task_id: str) -> None:
    """And with it the photos that were removed."""
    with _locked(folder := _existing(task_id)):
        _write(replace(load(task_id), history=History()), folder)


def delete(task_id: str) -> None:
    if (folder := _folder(task_id)).exists():
        with _locked(folder):
            patiently(lambda: (folder / _RECORD).unlink(missing_ok=True))
        _erase(folder)


def sweep() -> None:
    """Erase what a kill left of a task that was being made or deleted."""
    for folder in (home() / "tasks").glob("*/"):
        with suppress(Timeout, OSError):
            if not (folder / _RECORD).exists() and (folder / "images").exists():
                with FileLock(folder / ".lock", timeout=0):
                    is_remnant = not (folder / _RECORD).exists()
                if is_remnant:
                    _erase(folder)


def list_tasks() -> list[Listing]:
    """Newest first. One that can't be read is listed too, so that it can be seen and deleted."""
    sweep()
    listings = []
    for path in (home() / "tasks").glob(f"*/{_RECORD}"):
        with suppress(FileNotFoundError):
            changed, task_id = path.stat().st_mtime, path.parent.name
            try:
                listings.append(Listing(task_id, (task := load(task_id)).title, changed, task))
            except InputError:
                listings.append(Listing(task_id, "A task that can't be read", changed, None))
    return sorted(listings, key=lambda listing: -listing.changed)


def _folder(task_id: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{24}", task_id):
        raise InputError("There is no such task.")
    return home() / "tasks" / task_id


def _existing(task_id: str) -> Path:
    if not ((folder := _folder(task_id)) / _RECORD).exists():
        raise InputError("That task no longer exists.")
    return folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with writing(folder / _RECORD), FileLock(folder / ".lock"):
        yield


def _erase(folder: Path) -> None:
    FEATURES.forget(_names_in(folder / "images"))
    shutil.rmtree(folder, ignore_errors=True)


def _names_in(folder: Path) -> set[str]:
    return set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208


def _digests(task: Task) -> set[str]:
    return {item.photo.digest for item in task.items()}


@lru_cache(maxsize=8)
def _parsed(text: bytes, folder: Path) -> Task:
    return from_record(text, str(folder / _RECORD), partial(_stored_photo, str(folder)))


@lru_cache(maxsize=2**16)
def _stored_photo(folder: str, digest: str, name: str) -> Photo:
    path = f"{folder}/images/{digest}"
    return Photo(name, as_photo(path, name).read, digest, stored_at=path)


def _keep(folder: Path, record: str, what: str, holds: bool) -> Step:
    step = Step(secrets.token_hex(8), what, holds)
    write_whole(folder / "history" / step.id, gzip.compress(record.encode(), 1))
    return step


def _kept(folder: Path, step_id: str) -> Task:
    with reading("task", str(path := folder / "history" / step_id)):
        return from_record(gzip.decompress(read_whole(path)), str(path), partial(_stored_photo, str(folder)))


@lru_cache(maxsize=2 * MAX_STEPS)
def _held(folder: Path, step_id: str) -> set[str]:
    with suppress(InputError):
        return _digests(_kept(folder, step_id))
    return set()


def _travel(task_id: str, step_id: str, backwards: bool) -> None:
    with _locked(folder := _existing(task_id)):
        task = start = load(task_id)
        while any(step.id == step_id for step in task.history.way(backwards)):
            way = task.history.way(backwards)
            other = _kept(folder, way[-1].id)
            step = _keep(folder, to_record(task), way[-1].what, holds=not _digests(task) <= _digests(other))
            task = replace(other, history=task.history.crossed(step, backwards))
        if task is not start:
            _write(task, folder)


def _write(task: Task, folder: Path) -> None:
    images, steps = folder / "images", task.history.steps()
    stored, wanted = _names_in(images), {item.photo.digest: item.photo for item in task.items()}
    new = wanted.keys() - stored
    for digest in new:
        if (pinned := wanted[digest].pinned()).digest != digest:
            raise InputError(f"{pinned.name}: the file changed while it was being added. Add it again.")
        write_whole(images / digest, file_bytes(pinned))
    write_whole(folder / _RECORD, to_record(task, with_history=True).encode())
    list(problems([_stored_photo(str(folder), digest, "") for digest in new]))  # which leaves their thumbnails on disk
    for name in _names_in(folder / "history") - {step.id for step in steps}:
        (folder / "history" / name).unlink(missing_ok=True)
    if unused := stored - wanted.keys():
        unused = unused.difference(*(_held(folder, step.id) for step in steps if step.holds))
    for name in unused:
        thumbnail_path(images / name).unlink(missing_ok=True)
        (images / name).unlink(missing_ok=True)
    if unused:
        FEATURES.forget(unused)
