"""How long work reports to whoever draws a bar."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

Progress = Callable[[int, int], None]  # done, and the total or 0 if that isn't known


def counted(items: Iterable[T], total: int, progress: Progress | None) -> Iterator[T]:
    for done, item in enumerate(items, 1):
        if progress:
            progress(done, total)
        yield item


@dataclass
class Counted(Generic[T]):
    """Items that are made one at a time, and how many there will be."""

    items: Iterable[T]
    count: int

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return self.count
