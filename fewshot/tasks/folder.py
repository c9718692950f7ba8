"""One task's files: task.json, the untouched photos and their thumbnails by digest, and a patch for each step.

task.json is written last, so a crash leaves the old task whole.
"""

import gzip
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from filelock import FileLock

from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import Photo, as_photo
from fewshot.photos.thumbnails import problems, thumbnail_path
from fewshot.storage.cache import FEATURES
from fewshot.storage.files import read_whole, write_whole, writing
from fewshot.storage.records import dump_record, parse_record, reading
from fewshot.tasks.history import MAX_STEPS, History, Step
from fewshot.tasks.migration import STEP_MIGRATIONS
from fewshot.tasks.patches import Patch, RowChange, Tables, difference, inverse
from fewshot.tasks.record import VERSION, FindPhoto, from_record, record_of, to_tables
from fewshot.tasks.task import Task

RECORD = "task.json"


@dataclass(frozen=True)
class TaskFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / RECORD

    @property
    def images(self) -> Path:
        return self.path / "images"

    @property
    def find(self) -> FindPhoto:
        return partial(_stored_photo, str(self.images))

    def lock(self, timeout: float = -1) -> FileLock:
        return FileLock(self.path / ".lock", timeout=timeout)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with writing(self.record), self.lock():
            yield

    def read(self) -> Task:
        """The caller's own copy. A task that hasn't changed on disk is not taken apart again."""
        with reading("task", str(self.record)):
            return _parsed(self, read_whole(self.record)).copy()

    def write(self, tables: Tables, history: History, photos: Iterable[Photo] = ()) -> None:
        """Store a task with those of its `photos` that are new, and erase what neither it nor a step needs."""
        stored = _names_in(self.images)
        new = {photo.digest: photo for photo in photos if photo.digest not in stored}
        for digest, photo in new.items():
            if (pinned := photo.pinned()).digest != digest:
                raise InputError(f"{pinned.name}: the file changed while it was being added. Add it again.")
            write_whole(self.images / digest, file_bytes(pinned))
        write_whole(self.record, record_of(tables, history).encode())
        list(problems([self.find(digest, "") for digest in new]))  # which leaves their thumbnails on disk

        for name in _names_in(self.path / "steps") - {step.id for step in history.steps()}:
            (self.path / "steps" / name).unlink(missing_ok=True)
        shutil.rmtree(self.path / "history", ignore_errors=True)
        if unused := stored - {row["digest"] for row in tables["photos"].values()}:
            self._erase_photos(unused.difference(*(_photos_of(self, step) for step in history.steps())))

    def read_patch(self, step: Step) -> Patch:
        with reading("task step", str(path := self.path / "steps" / step.id)):
            record = parse_record("task step", VERSION, gzip.decompress(read_whole(path)), str(path), STEP_MIGRATIONS)
            return [RowChange(*change) for change in record["patch"]]

    def write_patch(self, step: Step, patch: Patch) -> None:
        text = dump_record("task step", VERSION, {"patch": patch}, indent=None)
        write_whole(self.path / "steps" / step.id, gzip.compress(text.encode(), compresslevel=1))

    def upgrade_history(self, task: Task) -> None:
        """Version 2 kept a copy of the task for each step, in history/. Write the patches between those copies.

        Steps that lie beyond a damaged copy can't be undone or made again, and get none.
        """
        if not (self.path / "history").exists():
            return
        for steps, is_past in ((task.history.past, True), (task.history.future, False)):
            nearer = to_tables(task)
            with suppress(InputError):
                for step in reversed(steps):
                    with reading("task", str(path := self.path / "history" / step.id)):
                        further = to_tables(from_record(gzip.decompress(read_whole(path)), str(path), self.find))
                    if not (self.path / "steps" / step.id).exists():
                        patch = difference(nearer, further)
                        self.write_patch(step, inverse(patch) if is_past else patch)
                    nearer = further

    def erase(self) -> None:
        FEATURES.forget(_names_in(self.images))
        shutil.rmtree(self.path, ignore_errors=True)

    def _erase_photos(self, digests: set[str]) -> None:
        for digest in digests:
            thumbnail_path(self.images / digest).unlink(missing_ok=True)
            (self.images / digest).unlink(missing_ok=True)
        if digests:
            FEATURES.forget(digests)


def _names_in(folder: Path) -> set[str]:
    return set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208


@lru_cache(maxsize=8)
def _parsed(folder: TaskFolder, text: bytes) -> Task:
    task = from_record(text, str(folder.record), folder.find)
    task.id = folder.path.name
    _ = task.queries  # the views are worked out once, and every copy shares them
    return task


@lru_cache(maxsize=2**16)
def _stored_photo(images: str, digest: str, name: str) -> Photo:
    path = f"{images}/{digest}"
    return Photo(name, as_photo(path, name).read, digest, stored_at=path)


@lru_cache(maxsize=4 * MAX_STEPS)
def _photos_of(folder: TaskFolder, step: Step) -> set[str]:
    """The digests of the photos that a step adds or removes."""
    with suppress(InputError):
        return {(one.old or one.new)["digest"] for one in folder.read_patch(step) if one.table == "photos"}
    return set()
