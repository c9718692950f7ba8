"""Images decoded once into one flat file, which then lives on the GPU or streams from disk."""

import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewshot.data.labelled import Labelled
from fewshot.encoders.encoder import to_pixels
from fewshot.errors import InputError
from fewshot.photos.decoding import DECODERS, load_image
from fewshot.photos.sources import Photo
from fewshot.progress import Progress
from fewshot.storage.files import replacing, write_whole
from fewshot.storage.records import dump_record, parse_record, reading
from fewshot.training.classes import with_enough_images

VERSION = 1
CARD_SHARE = 0.4  # of a GPU's free memory that the images may take
_CHUNK = 256
_AHEAD = 8  # batches


def crop_side(data: Labelled, size: int) -> int:
    """How large to keep images that will be cropped: up to twice `size`, so that no crop is ever enlarged."""

    def shorter(photo: Photo) -> int:
        try:
            return min(load_image(photo, at_least=2 * size).size)
        except InputError:
            return size

    sides = DECODERS.map(shorter, data.photos[:: max(len(data.photos) // 32, 1)])
    return min(max(statistics.median_low(sides), size), 2 * size)


def write_store(path: Path, data: Labelled, side: int, purpose: str, progress: Progress) -> list[str]:
    """Returns a message for each image or class that was passed over. The index is written last."""

    def decode(photo: Photo) -> bytes | InputError:
        try:
            return to_pixels(load_image(photo, at_least=side * 3 // 2), side).permute(1, 2, 0).numpy().tobytes()
        except InputError as error:
            return error

    good, problems = [], []
    with replacing(path.with_suffix(".rgb")) as scratch, scratch.open("wb") as file:
        for start in range(0, len(data.photos), _CHUNK):
            progress(start, len(data.photos))
            for index, result in enumerate(DECODERS.map(decode, data.photos[start : start + _CHUNK]), start):
                if isinstance(result, InputError):
                    problems.append(str(result))
                else:
                    file.write(result)
                    good.append(index)
    read = Labelled([data.photos[index] for index in good], [data.labels[index] for index in good])
    try:
        kept = with_enough_images(read, purpose)
    except InputError as error:
        raise InputError(" ".join([str(error), *problems[:1]])) from error
    numbers = {name: number for number, name in enumerate(dict.fromkeys(kept.labels))}
    index_record = {"side": side, "classes": list(numbers), "labels": [numbers.get(name, -1) for name in read.labels]}
    write_whole(path.with_suffix(".json"), dump_record("images", VERSION, index_record).encode())
    return problems + kept.problems


def is_written(path: Path) -> bool:
    return path.with_suffix(".json").exists()


class Store:
    """uint8 images [count, 3, side, side], channels last, and their classes counted from 0."""

    def __init__(self, path: Path) -> None:
        with reading("images", str(path)):
            index = parse_record("images", VERSION, path.with_suffix(".json").read_bytes(), str(path))
            labels, side = torch.tensor(index["labels"]), index["side"]
            self._file = np.memmap(path.with_suffix(".rgb"), np.uint8, "r", shape=(len(labels), side, side, 3))
        self.classes: list[str] = index["classes"]
        self._rows = (labels >= 0).nonzero()[:, 0]
        self.labels = labels[self._rows]
        self._resident: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indices: Tensor) -> Tensor:
        return torch.from_numpy(self._file.take(self._rows[indices].numpy(), 0)).permute(0, 3, 1, 2)

    def labelled(self) -> Labelled:
        photos = [Photo(str(row), partial(Image.fromarray, self._file[row])) for row in self._rows.tolist()]
        return Labelled(photos, [self.classes[label] for label in self.labels.tolist()])

    def chunks(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """All the images in order, as (indices, pixels)."""
        return ((indices, self.read(indices)) for indices in torch.arange(len(self)).split(size))

    def fits(self, device: torch.device) -> bool:
        return device.type == "cuda" and self._file.nbytes < CARD_SHARE * torch.cuda.mem_get_info(device)[0]

    def keep_on(self, device: torch.device) -> None:
        resident = torch.empty(len(self), *self._file.shape[1:], dtype=torch.uint8, device=device)
        for indices, pixels in self.chunks(4096):
            resident[int(indices[0]) : int(indices[-1]) + 1] = pixels.permute(0, 2, 3, 1)
        self._resident = resident

    def feed(self, draws: Iterable[Tensor], device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """For each draw of indices, its pixels and classes on `device`."""
        resident = self._resident

        def fetch(indices: Tensor) -> tuple[Tensor, ...]:
            batch = (self.read(indices).permute(0, 2, 3, 1) if resident is None else indices), self.labels[indices]
            if device.type != "cuda":
                return batch
            with torch.cuda.device(device):  # a new thread would open the first card
                return tuple(part.pin_memory() for part in batch)

        for batch in _ahead(fetch, draws):
            images, labels = (part.to(device, non_blocking=device.type == "cuda") for part in batch)
            yield (images if resident is None else resident[images]).permute(0, 3, 1, 2), labels


def _ahead(fetch: Callable[[Tensor], tuple[Tensor, ...]], draws: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
    """`map`, a few results ahead of the reader, so that the disk and the device work at once."""
    waiting: deque[Future[tuple[Tensor, ...]]] = deque()
    with ThreadPoolExecutor(4, thread_name_prefix="feed") as pool:
        for draw in draws:
            waiting.append(pool.submit(fetch, draw))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
