"""Threads that are opened on first use, and again after a fork, which leaves a process without them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Calling it gives this process's own result of `make`."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._made = make, dict[int, T]()

    def __call__(self) -> T:
        if (process := os.getpid()) not in self._made:
            self._made.setdefault(process, self._make())
        return self._made[process]


# Shared, so that however many callers there are, few full-size photos are in memory at once.
decoders = PerProcess(lambda: ThreadPoolExecutor(min(8, os.cpu_count() or 1), thread_name_prefix="decode"))


def batched(items: Iterable[T], most: int, first: int | None = None) -> Iterator[list[T]]:
    """Lists that double from `first` items to `most`, so that a slow source gets its first answers early."""
    remaining, size = iter(items), min(first or most, most)
    while batch := list(islice(remaining, size)):
        yield batch
        size = min(2 * size, most)
