"""The saved finder's format: one safetensors file, with its classifier's own file inside. It holds no photos."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewshot.classifier import saved as saved_classifier
from fewshot.classifier.model import Model
from fewshot.encoders.checkpoint import Checkpoint, is_packed, pack, unpack
from fewshot.encoders.encoder import Encoder
from fewshot.finder.detector import Detector
from fewshot.finder.locating import Locator
from fewshot.outlines.heat import ClassMaps
from fewshot.storage.records import reading

VERSION = 1


class Learnt(NamedTuple):
    """All that a finder keeps of what it was fitted on."""

    classes: list[Any]
    locator: Locator
    names: Tensor | None  # a vector for each of the locator's named classes
    encoder: Encoder | None  # that reads names and boxes, if either is needed
    classifier: Model | None  # with two classes or more
    made_of: str  # a digest of the photos, boxes and settings, which is the same on any machine


def to_bytes(learnt: Learnt, threshold: float) -> bytes:
    locator, tensors = learnt.locator, {} if learnt.names is None else {"names": learnt.names}
    for prefix, part in (("detector", locator.detector), ("maps", locator.maps)):
        tensors |= {f"{prefix}.{name}": value for name, value in part._asdict().items()} if part else {}
    if learnt.classifier:
        tensors["classifier"] = _as_tensor(saved_classifier.to_bytes(learnt.classifier.snapshot()))
    elif learnt.encoder:
        tensors["encoder"] = _as_tensor(learnt.encoder.checkpoint.to_bytes())
    fields = {"classes": learnt.classes, "boxed": locator.boxed, "named": locator.named, "made_of": learnt.made_of}
    return pack("finder", VERSION, fields | {"threshold": threshold}, tensors)


def read(path: str | Path) -> tuple[Learnt, float]:
    """What was learnt, and the threshold."""
    with reading("finder", name := str(path)):
        if not is_packed(path):
            raise ValueError("it is neither a safetensors file nor a task")
        fields, tensors = unpack("finder", VERSION, Path(path).read_bytes(), name)
        classifier = encoder = detector = maps = None
        if "classifier" in tensors:
            classifier = Model.restore(saved_classifier.from_bytes(tensors["classifier"].numpy().tobytes(), name), name)
            encoder = classifier.encoder_
        elif "encoder" in tensors:
            encoder = Encoder(Checkpoint.from_bytes(tensors["encoder"].numpy().tobytes(), name))
        if "detector.mean" in tensors:
            detector = Detector(*(tensors[f"detector.{part}"] for part in Detector._fields))
        if "maps.bias" in tensors:
            maps = ClassMaps(*(tensors[f"maps.{part}"] for part in ClassMaps._fields))
        locator = Locator(len(fields["classes"]), fields["boxed"], fields["named"], detector, maps)
        learnt = Learnt(fields["classes"], locator, tensors.get("names"), encoder, classifier, fields["made_of"])
        return learnt, fields["threshold"]


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
