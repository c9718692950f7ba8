"""Images decoded, or encoded, once into one flat file, which then lives on the GPU or streams from disk."""

import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewshot.data.labelled import Labelled
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.streams import Encoded, to_pixels
from fewshot.errors import InputError
from fewshot.evaluation.plan import copy_message
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Photo, content_digest
from fewshot.runtime.workers import batched, decoders
from fewshot.storage.files import replacing, write_whole
from fewshot.storage.records import dump_record, parse_record, reading
from fewshot.training.classes import with_enough_images

VERSION = 2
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

    sides = decoders().map(shorter, data.photos[:: max(len(data.photos) // 32, 1)])
    return min(max(statistics.median_low(sides), size), 2 * size)


def pixel_rows(photos: Sequence[Photo], side: int) -> Iterator[Encoded]:
    """Each photo as uint8 [side, side, 3]."""

    def decode(photo: Photo) -> Encoded:
        try:
            return to_pixels(load_image(photo, at_least=side * 3 // 2), side).permute(1, 2, 0)
        except InputError as error:
            return error

    for chunk in batched(photos, _CHUNK):
        yield from decoders().map(decode, chunk)


def feature_rows(photos: Sequence[Photo], encoder: Encoder) -> Iterator[Encoded]:
    return (one.half() if isinstance(one, Tensor) else one for one in encoder.backbone_stream(photos))


def write_store(path: Path, data: Labelled, rows: Iterable[Encoded], purpose: str, seen: dict[str, str]) -> list[str]:
    """Returns a message for each image or class that was passed over. The index is written last.

    `seen` names each image that is in a store already, by its digest: a copy would be its own example.
    """
    good, problems, form = [], [], {}
    with replacing(path.with_suffix(".rgb")) as scratch, scratch.open("wb") as file:
        for index, (photo, row) in enumerate(zip(data.photos, rows, strict=True)):
            if isinstance(row, InputError):
                problems.append(str(row))
            elif (digest := photo.digest if row.is_floating_point() else content_digest(row.numpy().tobytes())) in seen:
                problems.append(copy_message(photo.name, seen[digest]))
            else:
                file.write(row.numpy().tobytes())
                seen[digest], form = photo.name, {"shape": [*row.shape], "type": row.numpy().dtype.name}
                good.append(index)
    read = Labelled([data.photos[index] for index in good], [data.labels[index] for index in good])
    try:
        kept = with_enough_images(read, purpose)
    except InputError as error:
        raise InputError(" ".join([str(error), *problems[:1]])) from error
    numbers = {name: number for number, name in enumerate(dict.fromkeys(kept.labels))}
    index_record = form | {"classes": list(numbers), "labels": [numbers.get(name, -1) for name in read.labels]}
    write_whole(path.with_suffix(".json"), dump_record("images", VERSION, index_record).encode())
    return problems + kept.problems


def is_written(path: Path) -> bool:
    return path.with_suffix(".json").exists()


def _from_version_1(index: dict[str, Any]) -> dict[str, Any]:
    return index | {"shape": [index["side"], index["side"], 3], "type": "uint8"}


class Store:
    """uint8 images [count, 3, side, side], channels last, or their features; and their classes counted from 0."""

    def __init__(self, path: Path) -> None:
        with reading("images", str(path)):
            index = parse_record(
                "images", VERSION, path.with_suffix(".json").read_bytes(), str(path), {1: _from_version_1}
            )
            labels = torch.tensor(index["labels"])
            self._file = np.memmap(path.with_suffix(".rgb"), index["type"], "r", shape=(len(labels), *index["shape"]))
        self.classes: list[str] = index["classes"]
        self._rows = (labels >= 0).nonzero()[:, 0]
        self.labels = labels[self._rows]
        self._resident: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indices: Tensor) -> Tensor:
        rows = torch.from_numpy(self._file.take(self._rows[indices].numpy(), 0))
        return rows.permute(0, 3, 1, 2) if rows.ndim == 4 else rows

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
