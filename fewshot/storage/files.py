"""Files are written whole or not at all."""

import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fewshot.errors import StorageError

T = TypeVar("T")

_WAITS = (0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)  # seconds


def patiently(attempt: Callable[[], T]) -> T:
    """Windows refuses to replace, read or delete a file for the moment that another process has it open."""
    for wait in _WAITS:
        with suppress(PermissionError):
            return attempt()
        time.sleep(wait)
    return attempt()


def read_whole(path: Path) -> bytes:
    return patiently(path.read_bytes)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of `path`, and report a failure to write there in the user's terms."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"Can't write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success, so that `path` is whole or untouched."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    with writing(path):
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            patiently(lambda: scratch.replace(path))
        finally:
            with suppress(OSError):
                scratch.unlink()


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def write_new(path: Path, data: bytes) -> None:
    """Whole or not at all, and never over another file: that raises FileExistsError."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        scratch.write_bytes(data)
        path.touch(exist_ok=False)  # claims the name, on file systems that have no hard links too
        patiently(lambda: scratch.replace(path))
    finally:
        scratch.unlink(missing_ok=True)
