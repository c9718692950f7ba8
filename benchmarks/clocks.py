"""Time by two clocks. With OMP_NUM_THREADS=1, processor time is what one idle core takes, however busy the machine."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

COLUMNS = ("Wall clock, s", "Processor, s")


@contextmanager
def clocks(repeats: int = 1) -> Iterator[list[str]]:
    """Yields a list that afterwards holds the cells for COLUMNS, per repeat."""
    cells: list[str] = []
    wall, processor = time.perf_counter(), time.process_time()
    yield cells
    cells += [f"{took / repeats:.2f}" for took in (time.perf_counter() - wall, time.process_time() - processor)]
