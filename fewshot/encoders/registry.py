"""The encoders and metrics that users choose from, with a line of help each. Loads no torch."""

import json
from pathlib import Path
from typing import Any

from fewshot.errors import InputError
from fewshot.storage.places import bundled, home
from fewshot.storage.records import reading

DEFAULT_ENCODER = "dinov2-s"
OFFLINE_ENCODER = "setfeat12"

ENCODERS = {
    "dinov2-s": "The best choice for most photos. Downloads 88 MB once.",
    "dinov2-b": "A larger DINOv2, about four times slower. Downloads 346 MB once.",
    "setfeat12": "The SetFeat paper's large network. Works offline, but is much less accurate.",
    "setfeat4-512": "The SetFeat paper's middle network. Works offline.",
    "setfeat4-64": "The SetFeat paper's smallest network. Works offline.",
}
UNTRAINED_ENCODERS = ("setfeat12-star", "conv4-64", "conv4-512", "resnet12")


def trained_folder() -> Path:
    return home() / "checkpoints"


def trained_encoders() -> dict[str, Path]:
    """The user's own checkpoints, by name."""
    paths = sorted(trained_folder().glob("*.safetensors"))
    return {path.stem: path for path in paths if path.stem not in ENCODERS}


def checkpoint_path(name: str | Path) -> Path:
    """The file for a shipped encoder's name, a trained one's name, or a path."""
    if isinstance(name, str):
        if name in ENCODERS:
            return bundled("checkpoints") / f"{name}.safetensors"
        if trained := trained_encoders().get(name):
            return trained
        if name in UNTRAINED_ENCODERS:
            raise InputError(f"{name} has no shipped weights. Train it: fewshot train DATA --encoder {name} --out FILE")
    if not Path(name).is_file():
        known = ", ".join([*ENCODERS, *trained_encoders()])
        raise InputError(f"There is no encoder or checkpoint file {str(name)!r}. Choose from: {known}.")
    return Path(name)


def card_fields(encoder: str) -> dict[str, Any]:
    """A checkpoint's card, from its header alone."""
    from safetensors import safe_open

    path = checkpoint_path(encoder)
    with reading("checkpoint", str(path)), safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["fewshot"])
