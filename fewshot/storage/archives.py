"""Zips and file names that are safe on every system."""

import io
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from pathvalidate import sanitize_filename


def zip_bytes(files: Iterable[tuple[str, Callable[[], bytes]]]) -> bytes:
    """A zip of (name, reader). Photos are compressed already, so they are stored as they are."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, read in files:
            archive.writestr(name, read())
    return buffer.getvalue()


class FreeNames:
    """Hands out names that are safe on every system, and that differ even where case doesn't count."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._last = Counter[str]()

    def claim(self, wanted: str, folder: str = "") -> str:
        safe = PurePosixPath(sanitize_filename(wanted, "_", max_len=200).lstrip(". ") or "unnamed")
        name = first = f"{folder}{safe}"
        while name.casefold() in self._taken:
            self._last[first] += 1
            name = f"{folder}{safe.stem} ({self._last[first] + 1}){safe.suffix}"
        self._taken.add(name.casefold())
        return name
