"""A task as one file: a zip of task.json, its photos and, where the encoder is the user's own, its checkpoint."""

import hashlib
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pathvalidate import sanitize_filename

from fewshot.data.zips import Archive
from fewshot.encoders.registry import ENCODERS, checkpoint_path, is_own, trained_encoders, trained_folder
from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.location import without_location
from fewshot.photos.sources import Photo, content_digest
from fewshot.runtime.workers import decoders
from fewshot.storage.archives import zip_bytes
from fewshot.storage.files import write_whole
from fewshot.storage.records import reading
from fewshot.tasks.history import History
from fewshot.tasks.record import from_record, record_of, to_tables
from fewshot.tasks.task import Task

SUFFIX = ".fewshot"
_RECORD, _ENCODER = "task.json", "encoder.safetensors"


def pack_task(task: Task, with_location: bool = False) -> bytes:
    """Without the task's history and, unless asked, without the places where its photos were taken."""

    def packed(photo: Photo) -> bytes:
        return file_bytes(photo) if with_location else without_location(file_bytes(photo))

    photos = {held.whole.digest: held.whole for held in task.photos.values()}
    digests = dict(
        zip(photos, decoders().map(lambda photo: content_digest(packed(photo)), photos.values()), strict=True)
    )
    tables = to_tables(task)
    for row in tables["photos"].values():
        row["digest"] = digests[row["digest"]]
    # The record comes first, since the file is known by it.
    files: dict[str, Callable[[], bytes]] = {_RECORD: record_of(tables, History()).encode}
    files |= {f"images/{digests[old]}": partial(packed, photo) for old, photo in photos.items()}
    if is_own(task.settings.encoder):
        files[_ENCODER] = checkpoint_path(task.settings.encoder).read_bytes
    return zip_bytes(files.items())


def is_task_file(path: str | Path) -> bool:
    """Whether the file starts as ours do, so that one cut short is still known for what it is."""
    with reading("classifier", str(path)), Path(path).open("rb") as file:
        start = file.read(30 + len(_RECORD))
    return start.startswith(b"PK") and start.endswith(_RECORD.encode())


def read(source: str | Path | bytes, name: str | None = None) -> tuple[Task, bytes | None]:
    """The task, whose photos are read from the file when needed, and its checkpoint if it has one."""
    name = name or str(source)
    with reading("task", name):
        archive = Archive(name, source if isinstance(source, bytes) else Path(source))
        members = {member.filename: member for member in archive.members}

        def find(digest: str, photo_name: str) -> Photo:
            return Photo(photo_name, partial(_checked, archive, members[f"images/{digest}"], name), digest)

        task = replace(from_record(archive.read(members[_RECORD], name), name, find), history=History())
        task.check_room()
        for item in task.examples:  # so that damage shows even where their features are cached
            item.photo.read()
        if _ENCODER in members:
            return task, archive.read(members[_ENCODER], name)
        if is_own(task.settings.encoder):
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


def _checked(archive: Archive, member: zipfile.ZipInfo, name: str) -> bytes:
    """Features are cached by digest, so a photo must be what its digest says."""
    data = archive.read(member, name)
    if member.filename != f"images/{content_digest(data)}":
        raise InputError(f"{name}: the file is damaged (a photo doesn't match its checksum).")
    return data
