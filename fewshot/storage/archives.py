"""Zips and file names that are safe on every system."""

import io
import zipfile
from collections.abc import Callable, Iterable


def zip_bytes(files: Iterable[tuple[str, Callable[[], bytes]]]) -> bytes:
    """A zip of (name, reader). Photos are compressed already, so they are stored as they are."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, read in files:
            archive.writestr(name, read())
    return buffer.getvalue()
