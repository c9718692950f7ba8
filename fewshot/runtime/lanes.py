"""Batches side by side on the processor's cores.

Torch would share every small operation between the cores and wait for the slowest. A whole batch on each core
keeps its data in that core's cache, and lets one lane compute while another runs Python.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

from fewshot.runtime.workers import PerProcess

T = TypeVar("T")
R = TypeVar("R")

MAX_LANES = 8  # more would wait for Python's lock, so further cores are shared out among these
_opening = PerProcess(threading.Lock)


def lane_count() -> int:
    with _opening():
        threads = torch.get_num_threads()
    return max(count for count in range(1, MAX_LANES + 1) if threads % count <= threads // MAX_LANES)


def in_lanes(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` over `items`, without gradients. It must not call `in_lanes` itself."""
    work, lanes = torch.no_grad()(work), lane_count()
    if min(len(items), lanes) < 2:
        return list(map(work, items))
    with _opening():
        pool = _open(lanes, torch.get_num_threads())
    return list(pool.map(work, items))


@cache
def _open(lanes: int, threads: int) -> ThreadPoolExecutor:
    pool, together = ThreadPoolExecutor(lanes, thread_name_prefix="lane"), threading.Barrier(lanes)

    def narrow(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would otherwise undo the next line
        torch.set_num_threads(threads // lanes)
        together.wait()  # so that every lane takes one of these

    list(pool.map(narrow, range(lanes)))
    torch.set_num_threads(threads)  # the last number set is also what new threads start with
    return pool


@cache
def survive_forks() -> None:
    """A forked child would wait for ever for OpenMP's threads, so it computes on one, as a DataLoader's worker does."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_start_afresh)


def _start_afresh() -> None:
    _open.cache_clear()
    torch.set_num_threads(1)
