"""The files that a run keeps beside its output. Loads no torch."""

from pathlib import Path


def journal_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.resume")


def own_files(out: Path) -> list[Path]:
    """The output, its journal, and the files that SQLite keeps beside that while it is open."""
    return [out, *(Path(f"{journal_path(out)}{ending}") for ending in ("", "-wal", "-journal"))]
