"""Photos from many clients, answered a batch at a time."""

import queue
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from fewshot.classifier.answers import Answer
from fewshot.classifier.model import Model
from fewshot.errors import InputError
from fewshot.photos.sources import Photo

_BATCH = 16
_THREADS = 2  # one decodes its batch while the other's is encoded


class Batcher:
    """`model` must not refine, or one client's photos would change another's answers."""

    def __init__(self, model: Model) -> None:
        assert not model.refine
        self._model, self._waiting = model, queue.SimpleQueue[tuple[Photo, Future[Answer | InputError]]]()
        for _ in range(_THREADS):
            threading.Thread(target=self._work, name="batcher", daemon=True).start()

    def ask(self, photo: Photo) -> Future[Answer | InputError]:
        self._waiting.put((replace(photo, is_passing=True), future := Future[Answer | InputError]()))
        return future

    def _work(self) -> None:
        while True:
            batch = [self._waiting.get()]
            with suppress(queue.Empty):
                while len(batch) < _BATCH:
                    batch.append(self._waiting.get_nowait())
            self._answer([(photo, future) for photo, future in batch if future.set_running_or_notify_cancel()])
            del batch  # or the last photos would stay in memory while it waits

    def _answer(self, batch: list[tuple[Photo, Future[Answer | InputError]]]) -> None:
        try:
            answers = list(self._model.answers([photo for photo, _ in batch]))
        except Exception as error:  # whatever it is, the clients must hear of it
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                future.set_result(answer)
