"""Where the product's files live, and how they are written."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewshot.errors import StorageError

_PACKAGE = Path(__file__).parent


def bundled(name: str) -> Path:
    """A top-level folder of the project. A wheel carries these inside the package."""
    in_wheel = _PACKAGE / "bundle"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / name


def home() -> Path:
    """The folder for tasks, jobs, trained checkpoints and the cache."""
    if chosen := os.environ.get("FEWSHOT_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("fewshot", appauthor=False)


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
            scratch.replace(path)
        finally:
            with suppress(OSError):
                scratch.unlink()


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)
