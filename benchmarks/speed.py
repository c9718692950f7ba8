"""The library's and the command line's speed, each against its alternative in the same run. Nothing is cached."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image

from benchmarks.common import (
    arguments,
    forget_features,
    header,
    load_part,
    phone_photos,
    row,
    run_baseline,
    seconds,
)
from benchmarks.gradient_simplex import descend
from benchmarks.plain_setfeat import plain_setfeat
from fewshot import Classifier, find_objects, load_encoder, load_image
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import checkpoint_path
from fewshot.photos.sources import Source
from fewshot.simplex.crops import crop_boxes, encode_crops, working_copy
from fewshot.simplex.settings import SimplexSettings
from fewshot.simplex.solver import fit_simplices
from fewshot.tasks.samples import SAMPLES_FOLDER

ROUNDS = 3


def race(name: str, ours: Callable[[], object], theirs: Callable[[], object], encoder: Encoder, count: int) -> None:
    """By turns, so that both meet the same machine; the median of each."""
    times = []
    for _ in range(ROUNDS):
        forget_features(encoder)
        times.append([seconds(ours), seconds(theirs)])
    fast, slow = torch.tensor(times).median(0).values.tolist()
    row(name, f"{count / fast:.1f}", f"{count / slow:.2f}", f"{slow / fast:.1f}")


def encoding(data: Path, scratch: Path) -> None:
    photos: Sequence[Source] = load_part(data, "grocery", "train", 3)[0][:96]
    images, phones = [load_image(photo) for photo in photos], phone_photos(data, scratch, 16)
    dino = load_encoder()
    dino.encode(images[:4])
    header("Images a second", "Ours", "As in the paper", "Ratio")
    for name in ("setfeat4-64", "setfeat4-512", "setfeat12"):
        setfeat(load_encoder(checkpoint_path(name)), images[:48] if name == "setfeat12" else images)

    def five_and_ten(files: Sequence[Source]) -> float:
        forget_features(dino)
        return seconds(lambda: Classifier(dino).fit(files[:5], range(5)).predict(files[5:15]))

    header("Five examples and ten queries", "Seconds")
    row("grocery photos", f"{five_and_ten(photos):.2f}")
    row("12-megapixel files", f"{five_and_ten(phones):.2f}")


def setfeat(encoder: Encoder, images: list[Image.Image]) -> None:
    pixels, plain = torch.stack([encoder.pixels(image) for image in images]), plain_setfeat(encoder.checkpoint)

    def paper() -> None:
        for batch in pixels.split(8):
            plain(encoder.normalise(batch).float().cpu().contiguous())

    race(encoder.name, lambda: encoder.run(pixels), paper, encoder, len(images))


def objects(data: Path) -> None:
    dino, photos = load_encoder(), load_part(data, "pairs", "test", 1)[0][:16]
    image = load_image(photos[0])
    crops = [image.crop(box) for box in (crop_boxes(200, 0) * torch.tensor(image.size * 2)).tolist()]
    find_objects(dino, photos[0])
    header("Objects", "Ours, ms a photo", "Alternative", "Ratio")
    fast = torch.tensor([seconds(lambda p=photo: find_objects(dino, p)) for photo in photos[1:]]).median()  # type: ignore[misc]
    slow = seconds(lambda: run_baseline(crops))
    row("`find_objects`, 200 crops", f"{1e3 * fast:.0f}", f"{1e3 * slow:.0f}", f"{slow / fast:.0f}")

    settings = SimplexSettings.for_encoder(dino.card.tuning)
    read = encode_crops(dino, [working_copy(dino, photo) for photo in photos], settings)
    features = F.normalize(torch.stack([one.features[:, : -dino.rule.detail_dim] for one in read]), dim=-1)
    for batch in (features[:1], features):
        solvers(batch, settings.lam)


def solvers(features: torch.Tensor, lam: float) -> None:
    fast = seconds(lambda: fit_simplices(features, lam), 21) / len(features)
    start = time.perf_counter()
    theirs = torch.stack([descend(features, k, lam) for k in (2, 3)])
    slow = (time.perf_counter() - start) / len(features)
    ours = torch.stack([fit.objective for fit in fit_simplices(features, lam, (2, 3))])
    objectives = f"objective {ours.mean():.4f} against {theirs.mean():.4f}"
    row(
        f"solver, K = 2 and 3, {len(features)} at once: {objectives}",
        f"{1e3 * fast:.2f}",
        f"{1e3 * slow:.0f}",
        f"{slow / fast:.0f}",
    )


def command_line(data: Path, scratch: Path) -> None:
    fewshot = [sys.executable, "-m", "fewshot"]
    header("Command, from a cold process", "Seconds")
    row("`fewshot --help`", f"{seconds(lambda: subprocess.check_output([*fewshot, '--help']), 3):.2f}")
    phones, things = phone_photos(data, scratch, 10), SAMPLES_FOLDER / "things" / "examples"
    commands: dict[str, list[str | Path]] = {
        "classify`, six examples and ten queries of 12 megapixels": ["classify", things, *phones],
        "classify --no-names`, the same": ["classify", things, *phones, "--no-names"],
        "objects`, one photo": ["objects", phones[0]],
        "evaluate`, 2,000 episodes on 200 images": ["evaluate", data / "dtd", "--per-class", "20"],
    }

    def run(words: list[str | Path]) -> None:
        variables = os.environ | {"FEWSHOT_HOME": tempfile.mkdtemp(dir=scratch)}
        subprocess.run([*fewshot, *words], env=variables, capture_output=True, check=True)

    for title, words in commands.items():
        row(f"`fewshot {title}", f"{seconds(partial(run, words), 5 if words[0] == 'classify' else 1):.1f}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=("encoding", "objects", "command"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEWSHOT_HOME"] = folder
        parts = options.only or ("encoding", "objects", "command")
        if "encoding" in parts:
            encoding(options.data, Path(folder))
        if "objects" in parts:
            objects(options.data)
        if "command" in parts:
            command_line(options.data, Path(folder))


if __name__ == "__main__":
    main()
