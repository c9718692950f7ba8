"""The data sets, the baseline and the table printing that the benchmarks share."""

import argparse
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fewshot.classifier.model import Model
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import head_path
from fewshot.encoders.registry import checkpoint_path
from fewshot.photos.sources import Photo, Source, as_photo
from fewshot.storage.cache import FEATURES, cache_key

SUITE = ("miniimagenet", "cub", "grocery", "caltech", "omniglot", "dtd")
OTHER_DOMAINS = ("cifar", "neu", "tiles", "wbc", "tints", "catalogue")


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds NAME/{train,val,test}/<class>/; see docs/benchmarks.md")
    return parser


def load_part(
    data: Path, name: str, part: str, per_class: int | None = 60, classes: int | None = None
) -> tuple[list[Photo], Tensor]:
    """The first classes' first images, and their classes counted from 0."""
    members = [sorted(folder.iterdir())[:per_class] for folder in sorted((data / name / part).iterdir())[:classes]]
    labels = [label for label, files in enumerate(members) for _ in files]
    return [as_photo(file) for files in members for file in files], torch.tensor(labels)


def class_names(data: Path, name: str, part: str) -> list[str]:
    """A class's name is its folder's, or ImageNet's first for it."""
    folders = [folder.name for folder in sorted((data / name / part).iterdir())]
    if name != "miniimagenet":
        return folders
    names = timm.data.ImageNetInfo()
    return [names.label_name_to_description(folder).split(",")[0] for folder in folders]


def classes_fitted_on(data: Path, names: Iterable[str]) -> list[str]:
    """For a card's origin: the folders of these sets' training and validation classes."""
    parts = (data / name / part for name in names for part in ("train", "val"))
    return sorted({folder.name for part in parts for folder in part.glob("*")})


def present(data: Path, names: Iterable[str], part: str) -> list[str]:
    """The sets that have this part, with at least two classes."""
    return [name for name in names if len(list((data / name / part).glob("*"))) > 1]


@cache
def baseline_model() -> torch.nn.Module:
    return timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval()


def plain_pixels(images: Sequence[Image.Image | str | Path]) -> Tensor:
    """Opened and resized as a user would: [images, 3, 224, 224], between 0 and 1."""
    opened = (one if isinstance(one, Image.Image) else Image.open(one) for one in images)
    pixels = np.array([one.convert("RGB").resize((224, 224), Image.Resampling.BICUBIC) for one in opened])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


def for_baseline(pixels: Tensor) -> Tensor:
    mean, std = pixels.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (pixels - mean) / std


@torch.no_grad()
def run_baseline(images: Sequence[Image.Image | str | Path]) -> Tensor:
    """What a user would write: timm's DINOv2-S class token in fp32, on the whole image at 224 px."""
    batches = (plain_pixels(images[start : start + 8]) for start in range(0, len(images), 8))
    return F.normalize(torch.cat([baseline_model()(for_baseline(batch)) for batch in batches]), dim=-1)


def baseline_features(photos: Sequence[Photo]) -> Tensor:
    """The baseline's vectors as sets of one, [images, 1, 384], through the feature cache."""
    keys = [cache_key(photo.digest, "baseline") for photo in photos]
    found = FEATURES.get(keys)
    todo = [(key, photo.name) for key, photo in zip(keys, photos, strict=True) if key not in found]
    for start in range(0, len(todo), 64):
        names, paths = zip(*todo[start : start + 64], strict=True)
        fresh = {key: row.numpy().copy() for key, row in zip(names, run_baseline(paths), strict=True)}
        FEATURES.put(fresh)
        found |= fresh
    return torch.from_numpy(np.stack([found[key] for key in keys]))[:, None]


def baseline_accuracies(photos: Sequence[Photo], episodes: Tensor, shot: int) -> Tensor:
    """Each episode's accuracy by the cosine to the class mean."""
    features, truth, accuracies = baseline_features(photos)[:, 0], torch.arange(episodes.shape[1])[:, None], []
    for batch in episodes.split(100):
        centres = F.normalize(features[batch[..., :shot]].mean(2), dim=-1)
        accuracies.append(
            ((features[batch[..., shot:]] @ centres[:, None].mT).argmax(-1) == truth).float().mean((1, 2))
        )
    return torch.cat(accuracies)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def mean_and_interval(accuracies: Tensor) -> str:
    """Per-episode accuracies as a percentage with its 95% interval."""
    return f"{100 * accuracies.mean():.2f} ± {196 * accuracies.std() / len(accuracies) ** 0.5:.2f}"


def header(*cells: object) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def phone_photos(data: Path, folder: Path, count: int) -> list[Path]:
    """12-megapixel JPEG files with real detail at every pixel: mosaics of the photos in `scenes`."""
    tiles = [Image.open(path).convert("RGB").resize((576, 432)) for path in sorted((data / "scenes").glob("*.jpg"))]
    rng, paths = np.random.default_rng(0), [folder / f"phone-{number}.jpg" for number in range(count)]
    for path in paths:
        mosaic = Image.new("RGB", (4032, 3024))
        for place, tile in enumerate(rng.choice(len(tiles), 49)):
            mosaic.paste(tiles[tile], (place % 7 * 576, place // 7 * 432))
        mosaic.save(path, quality=90)
    return paths


class Peak:
    """Watches a process's resident memory from a thread, in GB."""

    def __init__(self, pid: int) -> None:
        self.process, self.gigabytes = psutil.Process(pid), 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def now(self) -> float:
        return self.process.memory_info().rss / 1e9

    def _watch(self) -> None:
        with suppress(psutil.Error):
            while True:
                self.gigabytes = max(self.gigabytes, self.now())
                time.sleep(0.02)


def ship(name: str, checkpoint: Checkpoint) -> None:
    """Write an encoder's file or, if its centring lies apart, only the small one beside it."""
    if checkpoint.weights.keys() != Checkpoint.load(checkpoint_path(name)).weights.keys():
        fitted = {key: value for key, value in checkpoint.weights.items() if key.startswith("centring.")}
        Checkpoint(checkpoint.card, fitted).save(head_path(name))
    else:
        checkpoint.save(checkpoint_path(name))


def forget_features(encoder: Encoder) -> None:
    """Nothing in the cache belongs to it any more."""
    encoder.fingerprint += "!"
    encoder.backbone_fingerprint += "!"


def predict_afresh(model: Model, images: Sequence[Source]) -> None:
    """Classify with nothing cached, for timing."""
    forget_features(model.method_.encoder)
    model.predict(images)
