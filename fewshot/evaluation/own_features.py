"""A researcher's own features: from a torch module, or precomputed."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewshot.data.labelled import Labelled
from fewshot.encoders.checkpoint import Card, Checkpoint, preprocessing
from fewshot.encoders.method import Method, Provenance
from fewshot.encoders.streams import to_pixels
from fewshot.errors import InputError, check_choice, with_place
from fewshot.evaluation.variants import negative_distances
from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import PAPER_RULE
from fewshot.matching.names import PROTONET, SET_METRICS
from fewshot.photos.arrays import to_numpy
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Photo, as_photo
from fewshot.progress import Progress, counted
from fewshot.runtime.workers import batched, decoders
from fewshot.storage.records import reading

SIZE = 224  # pixels a side, for a module with no `transform`

_BATCH = 32


@dataclass
class OwnFeatures:
    read: Callable[[Sequence[Photo], Progress | None], Tensor]  # gives [photos, mappers, dim]
    provenance: Provenance


class OnOwnFeatures(Method):
    """A set metric or ProtoNet on them, exactly as the papers define it: nothing is centred or weighed."""

    def __init__(self, features: OwnFeatures, metric: str, top_m: int) -> None:
        check_choice("metric for your own features", metric, [*SET_METRICS, PROTONET])
        self._features, self.metric, self.top_m = features, metric, top_m
        self.rule, self.tuning, self.reads_text = PAPER_RULE, {}, False

    @property
    def provenance(self) -> Provenance:
        return self._features.provenance

    def describe(self, images: Iterable[Any], progress: Progress | None = None) -> Tensor:
        sets = self._features.read(list(images), progress)
        self.mapper_names = [f"Vector {one + 1}" for one in range(sets.shape[1])]
        return sets

    def scores(self, matcher: Matcher, queries: Tensor) -> Tensor:
        return negative_distances(matcher, queries) if self.metric == PROTONET else super().scores(matcher, queries)


def of_module(module: nn.Module, name: str) -> OwnFeatures:
    """`module` maps pixels [images, 3, height, width] to vectors, sets, or feature maps, which are averaged.

    Its attribute `transform`, if it has one, makes each PIL image a tensor. Otherwise the whole image is resized to
    SIZE and normalised as for ImageNet. It runs in eval mode, on the device and in the type of its weights.
    """
    first = next(module.parameters(), torch.zeros(0))
    transform = getattr(module, "transform", _as_for_imagenet)
    known: dict[Photo, Tensor] = {}

    def encode(photos: list[Photo]) -> Tensor:
        images = list(decoders().map(load_image, photos))
        try:
            output = module(torch.stack(list(decoders().map(transform, images))).to(first.device, first.dtype))
            return _as_sets(output.mean((2, 3)) if output.ndim == 4 else output, len(photos), name)
        except InputError:
            raise
        except Exception as error:  # anything can go wrong in someone else's code
            raise InputError(
                f"{name} must turn a batch of images into a tensor, but failed: {with_place(error)}"
            ) from error

    @torch.no_grad()
    def read(photos: Sequence[Photo], progress: Progress | None) -> Tensor:
        modes, missing = {part: part.training for part in module.modules()}, [one for one in photos if one not in known]
        module.eval()
        try:
            for batch in batched(counted(missing, len(missing), progress), _BATCH):
                known.update(zip(batch, encode(batch), strict=True))
        finally:
            for part, is_training in modes.items():
                part.training = is_training
        return torch.stack([known[photo] for photo in photos])

    weights = Checkpoint(Card(name, {}, {}), dict(module.state_dict())).fingerprint()
    return OwnFeatures(read, Provenance(str(first.dtype).removeprefix("torch."), weights, {}))


def of_rows(rows: Any, labels: Iterable[Any], name: str) -> tuple[Labelled, OwnFeatures]:
    """A data set that is only features, with a stand-in for each row's photo."""
    classes = [str(label) for label in to_numpy(labels).tolist()]
    sets = _as_sets(rows, len(classes), name)
    places = {as_photo(b"", f"row {number}"): number for number in range(len(classes))}
    return Labelled(list(places), classes), _looked_up(sets, places.__getitem__)


def of_files(rows: Any, files: Iterable[Any], name: str) -> OwnFeatures:
    """A row for each of `files`. A photo gets the row whose path has the longest ending in common with its own."""
    paths = [_parts(file) for file in files]
    sets, by_path = _as_sets(rows, len(paths), name), {path: row for row, path in enumerate(paths)}
    if len(by_path) < len(paths):
        raise InputError(f"{name} names some files twice. Give each with its folders, such as cat/1.jpg.")
    by_ending = defaultdict(list)
    for row, path in enumerate(paths):
        for ending in _endings(path):
            by_ending[ending].append(row)

    def row_of(photo: Photo) -> int:
        own = _parts(photo.name)
        if len(longer := by_ending.get(own, [])) == 1:  # one file's path ends in the photo's
            return longer[0]
        for ending in _endings(own):  # or the photo's path ends in a file's
            if ending in by_path:
                return by_path[ending]
        raise InputError(f"{name} has no features for {photo.name}, or has several.")

    return _looked_up(sets, row_of)


def read_arrays(path: Path, second: str) -> tuple[np.ndarray, np.ndarray]:
    """The arrays `features` and `second` of an .npz file."""
    with reading("file of features", str(path)), np.load(path) as file:
        if not {"features", second} <= set(file):
            raise InputError(f"{path} needs the arrays features and {second}, but has {', '.join(file) or 'none'}.")
        try:
            return file["features"], file[second]
        except ValueError as error:  # reading them would need pickle, which can run any code
            raise InputError(f"{path} holds Python objects. Save {second} as text, with astype(str).") from error


def _looked_up(sets: Tensor, row_of: Callable[[Photo], int]) -> OwnFeatures:
    provenance = Provenance("precomputed", hashlib.sha256(sets.numpy().tobytes()).hexdigest(), {})
    return OwnFeatures(lambda photos, _: sets[[row_of(photo) for photo in photos]], provenance)


def _as_sets(rows: Any, count: int, name: str) -> Tensor:
    """[count, dim] or [count, mappers, dim] as the latter."""
    array = to_numpy(rows)
    if array.ndim not in (2, 3) or len(array) != count or not array.size or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must give numbers as [{count}, dim] or [{count}, mappers, dim], "
            f"but gives {array.dtype} of the shape {[*array.shape]}."
        )
    sets = torch.from_numpy(array.astype(np.float32)).reshape(count, -1, array.shape[-1])
    if not sets.isfinite().all():
        raise InputError(f"{name} gives NaN or infinite features.")
    return sets


def _as_for_imagenet(image: Any) -> Tensor:
    mean, std = (torch.tensor(preprocessing(SIZE)[key])[:, None, None] for key in ("mean", "std"))
    return (to_pixels(image, SIZE) / 255 - mean) / std


def _endings(path: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The longest first."""
    return [path[start:] for start in range(len(path))]


def _parts(path: Any) -> tuple[str, ...]:
    return PurePosixPath(str(path).replace("\\", "/")).parts
