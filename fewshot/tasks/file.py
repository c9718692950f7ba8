"""A task as one file: a zip of task.json, its photos and, where the encoder is the user's own, its checkpoint."""

import hashlib
import io
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pathvalidate import sanitize_filename

from fewshot.data.finding import open_zip, read_member
from fewshot.encoders.registry import ENCODERS, checkpoint_path, trained_encoders, trained_folder
from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import Photo, content_digest
from fewshot.storage.archives import zip_bytes
from fewshot.storage.files import write_whole
from fewshot.storage.records import reading
from fewshot.tasks import store as task_store
from fewshot.tasks.task import Task

SUFFIX = ".fewshot"
_RECORD, _ENCODER = "task.json", "encoder.safetensors"


def pack_task(task: Task) -> bytes:
    photos = {item.photo.digest: item.photo for item in task.examples + task.queries}
    files: list[tuple[str, Callable[[], bytes]]] = [(_RECORD, task_store.to_record(task).encode)]
    files += [(f"images/{digest}", partial(file_bytes, photo)) for digest, photo in photos.items()]
    if task.settings.encoder not in ENCODERS:
        files.append((_ENCODER, checkpoint_path(task.settings.encoder).read_bytes))
    return zip_bytes(files)


def is_task_file(path: str | Path) -> bool:
    """Whether the file starts as ours do, so that one cut short is still known for what it is."""
    with reading("classifier", str(path)), Path(path).open("rb") as file:
        start = file.read(30 + len(_RECORD))
    return start.startswith(b"PK") and start.endswith(_RECORD.encode())


def read(source: str | Path | bytes, name: str | None = None) -> tuple[Task, bytes | None]:
    """The task, whose photos are read from the file when needed, and its checkpoint if it has one."""
    name = name or str(source)
    with reading("task", name):
        archive = open_zip(name, io.BytesIO(source) if isinstance(source, bytes) else Path(source))

        def find(digest: str, photo_name: str) -> Photo:
            return Photo(photo_name, partial(_checked, archive, archive.getinfo(f"images/{digest}"), name))

        task = task_store.from_record(read_member(archive, archive.getinfo(_RECORD), name), name, find)
        task.check_room(0)
        for item in task.examples:  # so that damage shows even where their features are cached
            item.photo.read()
        if _ENCODER in archive.namelist():
            return task, read_member(archive, archive.getinfo(_ENCODER), name)
        if task.settings.encoder not in ENCODERS:
            raise ValueError("its encoder is missing")
        return task, None


def install_encoder(task: Task, checkpoint: bytes) -> None:
    """Put a task's checkpoint among the user's own, never over another, and point the task at it."""
    name = sanitize_filename(task.settings.encoder, "_", max_len=100).lstrip(".") or "imported"
    taken = trained_folder() / f"{name}.safetensors"
    if name in ENCODERS or (taken.exists() and taken.read_bytes() != checkpoint):
        name += f"-{hashlib.sha256(checkpoint).hexdigest()[:8]}"
    if name not in trained_encoders():
        write_whole(trained_folder() / f"{name}.safetensors", checkpoint)
    task.settings = replace(task.settings, encoder=name)


def _checked(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> bytes:
    """Features are cached by digest, so a photo must be what its digest says."""
    data = read_member(archive, member, name)
    if member.filename != f"images/{content_digest(data)}":
        raise InputError(f"{name}: the file is damaged (a photo doesn't match its checksum).")
    return data
