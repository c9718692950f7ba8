"""Classifying files on a GPU, against the same backbones in timm, in bf16 behind a DataLoader. Nothing is cached."""

import copy
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks.backbones import Backbones
from benchmarks.common import arguments, class_names, header, load_part, plain_pixels, predict_afresh, row, seconds
from fewshot.classifier.model import Model
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import DEFAULT_ENCODER, QUICK_ENCODER

SETS = "miniimagenet", "grocery"  # files of 84 pixels a side, and of 348
PEER_BATCH = 64
ROUNDS = 3


@torch.no_grad()
def run_peer(backbones: nn.Module, loader: DataLoader[str]) -> Tensor:
    """A vector for each file."""
    weight = next(backbones.parameters())
    return torch.cat([backbones(pixels.to(weight, non_blocking=True)) for pixels in loader]).cpu()


def race(data: Path, name: str, device: str, per_class: int | None) -> None:
    """A row for each set. The first round, which also starts the peer's workers, is left out of the rates."""
    encoder = load_encoder(name, device=device)
    backbones = copy.deepcopy(Backbones(encoder)).to(encoder.device, encoder.dtype)
    for set_name in SETS:
        photos, _ = load_part(data, set_name, "test", per_class)
        model = Model(encoder).fit(load_part(data, set_name, "test", 1)[0], class_names(data, set_name, "test"))
        files = [photo.name for photo in photos]
        loader: DataLoader[str] = DataLoader(
            files,  # type: ignore[arg-type]
            PEER_BATCH,
            collate_fn=plain_pixels,
            num_workers=os.cpu_count() or 1,
            pin_memory=encoder.device.type == "cuda",
            persistent_workers=True,
        )
        works = partial(run_peer, backbones, loader), partial(predict_afresh, model, files)
        first, *later = ([seconds(work) for work in works] for _ in range(1 + ROUNDS))
        peer, ours = len(files) / np.median(later, 0)
        rates = f"{peer:,.0f}", f"{ours:,.0f} ({ours / peer:.2f}×)"
        row(f"`{name}`", f"{len(files):,} of {set_name}", *rates, f"{first[0]:.1f} s, {first[1]:.1f} s")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoders", nargs="+", default=[QUICK_ENCODER, DEFAULT_ENCODER])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--per-class", type=int, help="use only each class's first files")
    options = parser.parse_args()
    header("Encoder", "Files", "timm, files a second", "Ours", "First round: timm, ours")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEWSHOT_HOME"] = folder
        for name in options.encoders:
            race(options.data, name, options.device, options.per_class)


if __name__ == "__main__":
    main()
