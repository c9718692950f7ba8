"""The checkpoint format: one safetensors file, with a card in its metadata. Nothing is unpickled."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from fewshot.errors import InputError
from fewshot.storage.files import write_whole
from fewshot.storage.records import dump_record, parse_record, reading

VERSION = 1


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


@dataclass
class Checkpoint:
    card: Card
    weights: dict[str, Tensor]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for checkpoints that give the same features."""
        shape = dump_record("features", VERSION, {**self.card.architecture, **self.card.preprocessing})
        return hashlib.sha256(f"{shape}{_digest(self.weights)}".encode()).hexdigest()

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
            return cls.from_bytes(Path(path).read_bytes(), str(path))


def pack(kind: str, version: int, fields: dict[str, Any], tensors: dict[str, Tensor]) -> bytes:
    """A safetensors file with a versioned record and a checksum of its tensors."""
    tensors = {key: value.detach().cpu().contiguous() for key, value in tensors.items()}
    metadata = {"fewshot": dump_record(kind, version, fields | {"sha256": _digest(tensors)})}
    return safetensors.torch.save(tensors, metadata)


def unpack(kind: str, version: int, data: bytes, name: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    tensors = safetensors.torch.load(data)
    # safetensors reads metadata only from a path. Its header is a length, then JSON.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    fields = parse_record(kind, version, header.get("__metadata__", {}).get("fewshot", "{}"), name)
    if fields.pop("sha256") != _digest(tensors):
        raise InputError(f"{name}: the file is damaged (its contents don't match its checksum).")
    return fields, tensors


def _digest(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key, value in sorted(tensors.items()):
        digest.update(key.encode())
        digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
