"""The files that a run keeps beside its output. Loads no torch."""

from collections.abc import Iterable
from pathlib import Path

from fewshot.errors import InputError


def journal_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.resume")


def check_output(out: Path, resume: bool) -> None:
    """Raises InputError for a file that exists, unless it is to be resumed and has its journal."""
    if out.exists() and not resume:
        raise InputError(f"{out} exists. Choose another name, or pass --resume to add what it lacks.")
    if out.exists() and not journal_path(out).exists():
        raise InputError(f"{out} can't be resumed without {journal_path(out).name}, which says what made it.")


def check_outside(folder: Path, read: Iterable[Path]) -> None:
    """Raises InputError if a folder that is to be written lies in one of those that are being `read`."""
    if any(path.is_dir() and folder.resolve().is_relative_to(path.resolve()) for path in read):
        raise InputError(f"{folder} lies inside a folder that is being read. Choose a folder outside it.")


def own_files(out: Path) -> list[Path]:
    """The output, its journal, and the files that SQLite keeps beside that while it is open."""
    return [out, *(Path(f"{journal_path(out)}{ending}") for ending in ("", "-wal", "-journal"))]
