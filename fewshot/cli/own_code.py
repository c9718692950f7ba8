"""Finding the Python object that an option names."""

import pkgutil
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fewshot.errors import InputError, with_place

FORM = "FILE.py:NAME or MODULE:NAME"


def find_object(address: str, call_if: Callable[[Any], bool] | None = None) -> Any:
    """This runs the file or imports the module. If `call_if(object)` is true, the object is called for its result."""
    place, _, name = address.rpartition(":")
    if not (place and name):
        raise InputError(f"Give {FORM}, such as sklearn.svm:SVC, and not {address!r}.")
    is_file = place.endswith(".py")
    sys.path.append(str(Path(place).parent if is_file else Path.cwd()))  # for what it imports from beside itself
    try:
        found = runpy.run_path(place)[name] if is_file else pkgutil.resolve_name(address)
        return found() if call_if and call_if(found) else found
    except Exception as error:  # anything can go wrong in someone else's code
        raise InputError(f"{address} could not be loaded: {with_place(error)}") from error
