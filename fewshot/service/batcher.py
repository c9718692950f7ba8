"""Photos from many clients, answered a batch at a time."""

import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Generic, TypeVar

from fewshot.photos.sources import Photo

T = TypeVar("T")

_BATCH = 16
_THREADS = 2  # one decodes its batch while the other's is encoded


class Batcher(Generic[T]):
    """`answers` must take each photo on its own, or one client's photos would change another's answers."""

    def __init__(self, answers: Callable[[list[Photo]], Iterable[T]]) -> None:
        self._answers, self._waiting = answers, queue.SimpleQueue[tuple[Photo, Future[T]]]()
        for _ in range(_THREADS):
            threading.Thread(target=self._work, name="batcher", daemon=True).start()

    def ask(self, photo: Photo) -> Future[T]:
        self._waiting.put((replace(photo, is_passing=True), future := Future[T]()))
        return future

    def _work(self) -> None:
        while True:
            batch = [self._waiting.get()]
            with suppress(queue.Empty):
                while len(batch) < _BATCH:
                    batch.append(self._waiting.get_nowait())
            self._answer([(photo, future) for photo, future in batch if future.set_running_or_notify_cancel()])
            del batch  # or the last photos would stay in memory while it waits

    def _answer(self, batch: list[tuple[Photo, Future[T]]]) -> None:
        try:
            answers = list(self._answers([photo for photo, _ in batch]))
        except Exception as error:  # whatever it is, the clients must hear of it
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                future.set_result(answer)
