"""The families of network, and the encoders that users choose from. Loads no torch."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from fewshot.errors import InputError
from fewshot.storage.places import bundled, home
from fewshot.storage.records import reading


class Family(NamedTuple):
    network: str  # its subclass of Network, as "module:Class" under fewshot.encoders
    recipe: str = ""  # how it is trained by default, if it can be
    prefix: str = ""  # a name that starts with this needs no checkpoint: the class makes its card


FAMILIES = {
    "setfeat": Family("setfeat.network:SetFeat", "finetune"),
    "dinov2": Family("dinov2.network:Dinov2", "adapt"),
    "dinov2-siglip2": Family("siglip2.network:Dinov2Siglip2", "adapt"),
    "timm": Family("timm_models:TimmModel", prefix="timm/"),
}

DEFAULT_ENCODER = "dinov2-siglip2"
QUICK_ENCODER = "dinov2-s"
OFFLINE_ENCODER = "setfeat12"

ENCODERS = {
    "dinov2-siglip2": "The best choice for most photos. It also understands class names. Downloads 1.6 GB once.",
    "dinov2-s": "About three times as fast, but makes more mistakes and ignores names. Downloads 88 MB once.",
    "dinov2-b": "A larger DINOv2, about three times slower than dinov2-s. Downloads 346 MB once.",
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


def named_family(name: str | Path) -> str | None:
    """The family that makes an encoder from this name alone, such as timm/resnet18.a1_in1k."""
    prefixes = ((key, family.prefix) for key, family in FAMILIES.items() if family.prefix)
    return next((key for key, prefix in prefixes if isinstance(name, str) and name.startswith(prefix)), None)


def is_own(name: str) -> bool:
    """Whether the encoder is a file of the user's, which another machine won't have."""
    return name not in ENCODERS and not named_family(name)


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
        prefixes = (f"{family.prefix}NAME" for family in FAMILIES.values() if family.prefix)
        known = ", ".join([*ENCODERS, *trained_encoders(), *prefixes])
        raise InputError(f"There is no encoder or checkpoint file {str(name)!r}. Choose from: {known}.")
    return Path(name)


def card_fields(encoder: str) -> dict[str, Any]:
    """A checkpoint's card, from its header alone."""
    from safetensors import safe_open

    path = checkpoint_path(encoder)
    with reading("checkpoint", str(path)), safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["fewshot"])


def family_of(encoder: str) -> str:
    return named_family(encoder) or card_fields(encoder).get("architecture", {}).get("family", "")
