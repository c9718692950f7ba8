"""How a process handles its memory. Only `keep_freed_memory` suits a program that isn't ours."""

import atexit
import ctypes
import gc
import platform
from functools import cache

import numpy as np

_M_ARENA_MAX = -8


@cache
def collect_less_often() -> None:
    """With torch's million objects, a full search for cycles takes as long as a click, and half a second at exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """Spare each batch thousands of page faults.

    glibc hands freed memory back to the system above twice the largest block that it has seen freed, up to
    32 MB. Freeing one such block, never touched, lets a batch's activations be reused. Elsewhere it does nothing.
    """
    np.empty(31 * 2**20, np.uint8)


@cache
def share_heaps() -> None:
    """In glibc each thread's heap keeps what it frees, and Streamlit starts a thread for every run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 3)
