"""The errors whose messages are written for users, and the checks that raise them."""

import sysconfig
import traceback
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any


class FewshotError(Exception):
    """A problem that the user can mend. The message names the cause."""


class InputError(FewshotError, ValueError):
    """A file, label or setting that can't be used."""


class DownloadError(FewshotError):
    """Pretrained weights are not on disk and can't be fetched."""


class StorageError(FewshotError, OSError):
    """A file can't be written, as when the disk is full."""


def check_number(name: str, value: object, low: float, high: float, whole: bool = False) -> None:
    """For settings from any source: a file may hold text, null or NaN where a number belongs."""
    number: Any = value
    if not isinstance(value, Integral if whole else Real) or not low <= number <= high:
        raise InputError(f"{name} is a {'whole ' * whole}number from {low:,} to {high:,}, not {value!r}.")


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if value not in (choices := list(choices)):
        raise InputError(f"There is no {name} {value!r}. Choose from: {', '.join(map(str, choices))}.")


def with_place(error: Exception) -> str:
    """An error from a user's own code, with the last line that it passed outside this package and its libraries."""
    libraries = str(Path(__file__).parent), *(sysconfig.get_path(name) for name in ("stdlib", "purelib")), "<frozen"
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    return f"{error!r}, in line {own[-1].lineno} of {own[-1].filename}" if own else repr(error)
