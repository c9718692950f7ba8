"""Zips and file names that are safe on every system."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from pathvalidate import sanitize_filename

_NUMBER = re.compile(r" \(\d+\)")  # that tells two names apart


def zip_bytes(files: Iterable[tuple[str, Callable[[], bytes]]]) -> bytes:
    """A zip of (name, reader). Photos are compressed already, so they are stored as they are."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, read in files:
            archive.writestr(name, read())
    return buffer.getvalue()


def safe_name(wanted: str) -> str:
    """A name for a file or folder that every system accepts, and that none hides."""
    return sanitize_filename(wanted, "_", max_len=200).lstrip(". ") or "unnamed"


def could_be_claimed_for(name: str, wanted: str) -> bool:
    """Whether `FreeNames` may have handed out `name` for `wanted`."""
    return _NUMBER.sub("", name) == _NUMBER.sub("", safe_name(wanted))


class FreeNames:
    """Hands out names that are safe on every system, and that differ even where case doesn't count."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._last = Counter[str]()

    def claim(self, wanted: str, folder: str = "") -> str:
        safe = PurePosixPath(safe_name(wanted))
        name = first = f"{folder}{safe}"
        while name.casefold() in self._taken:
            self._last[first] += 1
            name = f"{folder}{safe.stem} ({self._last[first] + 1}){safe.suffix}"
        self._taken.add(name.casefold())
        return name
