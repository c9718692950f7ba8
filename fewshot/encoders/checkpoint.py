"""The checkpoint format: one safetensors file, with a card in its metadata. Nothing is unpickled."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from fewshot.errors import InputError, check_choice, check_number
from fewshot.storage.files import write_whole
from fewshot.storage.records import Migration, dump_record, parse_record, reading, starts_packed

VERSION = 1
MAX_SIZE = 1024  # pixels a side that a checkpoint may ask for


def preprocessing(size: int) -> dict[str, Any]:
    return {
        "size": size,
        "resize": "whole image, bicubic",
        "mean": [0.485, 0.456, 0.406],
        "std": [0.229, 0.224, 0.225],
    }


@dataclass
class Card:
    """Everything about an encoder except its weights. docs/formats.md describes the fields."""

    name: str
    architecture: dict[str, Any]
    preprocessing: dict[str, Any]
    origin: dict[str, Any] = field(default_factory=dict)
    accuracy: dict[str, Any] = field(default_factory=dict)
    tuning: dict[str, Any] = field(default_factory=dict)

    def check(self) -> None:
        """What every family needs. Each checks its own architecture, and whoever reads a tuning checks that."""
        check_choice("kind of card", {type(part) for part in vars(self).values()}, [{str, dict}])
        check_number("size", self.preprocessing["size"], 16, MAX_SIZE, whole=True)
        for key, low in (("mean", -10), ("std", 1e-3)):
            check_choice(f"length of {key}", len(self.preprocessing[key]), [3])
            for value in self.preprocessing[key]:
                check_number(key, value, low, 10)


@dataclass
class Checkpoint:
    card: Card
    weights: dict[str, Tensor]

    def fingerprint(self, without: Collection[str] = ()) -> str:
        """Equal for checkpoints that give the same features, but for the weights that it is taken `without`."""
        shape = json.dumps({**self.card.architecture, **self.card.preprocessing})
        weights = {name: value for name, value in self.weights.items() if name not in without}
        return hashlib.sha256(f"{shape}{_digest(weights)}".encode()).hexdigest()

    def to_bytes(self) -> bytes:
        return pack("checkpoint", VERSION, asdict(self.card), self.weights)

    def save(self, path: str | Path) -> None:
        write_whole(Path(path), self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> "Checkpoint":
        with reading("checkpoint", name):
            fields, weights = unpack("checkpoint", VERSION, data, name)
            return cls(Card(**fields), weights)

    @classmethod
    def load(cls, path: str | Path) -> "Checkpoint":
        with reading("checkpoint", str(path)):
            if not is_packed(path):
                raise ValueError("it is no safetensors file")
            return cls.from_bytes(Path(path).read_bytes(), str(path))


def pack(kind: str, version: int, fields: dict[str, Any], tensors: dict[str, Tensor]) -> bytes:
    """A safetensors file with a versioned record and a checksum of its tensors."""
    tensors = {key: value.detach().cpu().contiguous() for key, value in tensors.items()}
    metadata = {"fewshot": dump_record(kind, version, fields | {"sha256": _digest(tensors)})}
    return safetensors.torch.save(tensors, metadata)


def is_packed(path: str | Path) -> bool:
    """Whether a file starts as a safetensors file does, so that no video is read whole to find out."""
    with Path(path).open("rb") as file:
        return starts_packed(file.read(16))


def unpack(
    kind: str, version: int, data: bytes, name: str, migrations: Mapping[int, Migration] | None = None
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    tensors = safetensors.torch.load(data)
    # safetensors reads metadata only from a path. Its header is a length, then JSON.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    fields = parse_record(kind, version, header.get("__metadata__", {}).get("fewshot", "{}"), name, migrations)
    if fields.pop("sha256") != _digest(tensors):
        raise InputError(f"{name}: the file is damaged (its contents don't match its checksum).")
    if not all(value.isfinite().all() for value in tensors.values()):
        raise InputError(f"{name}: the file is damaged (some of its numbers are NaN or infinite).")
    return fields, tensors


def _digest(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key, value in sorted(tensors.items()):
        digest.update(key.encode())
        digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
