"""Python's garbage collector, in the processes that are ours alone."""

import atexit
import gc
from functools import cache


@cache
def collect_less_often() -> None:
    """With torch's million objects, a full search for cycles takes as long as a click, and half a second at exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
