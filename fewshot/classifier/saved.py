"""The saved classifier's format: one safetensors file that doesn't depend on which weights a release ships."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from fewshot.encoders.checkpoint import Card, Checkpoint, pack, unpack
from fewshot.errors import InputError
from fewshot.matching.names import SET_METRICS
from fewshot.storage.files import write_whole

VERSION = 1
_WEIGHTS = "encoder."


class Saved(NamedTuple):
    checkpoint: Checkpoint
    settings: dict[str, Any]
    examples: Tensor
    labels: list[Any]
    names: list[str]

    def with_changes(self, changes: dict[str, Any]) -> dict[str, Any]:
        """The settings, changed in ways that the stored features allow."""
        settings = self.settings | changes
        metrics = {settings["metric"], self.settings["metric"]}
        same_features = len(metrics) == 1 or metrics <= SET_METRICS.keys()
        same_encoder = settings.pop("encoder", self.checkpoint.card.name) == self.checkpoint.card.name
        if not (same_encoder and same_features and settings["simplex"] == self.settings["simplex"]):
            raise InputError(
                f"This classifier holds the features that {self.checkpoint.card.name} gives for "
                f"{self.settings['metric']}, not the photos. For other ones, fit it again from the photos."
            )
        return settings


def write(path: str | Path, saved: Saved) -> None:
    names = [Path(name).name for name in saved.names]  # the folders are nobody else's business
    fields = {"card": asdict(saved.checkpoint.card), "settings": saved.settings, "labels": saved.labels, "names": names}
    weights = {_WEIGHTS + key: value for key, value in saved.checkpoint.weights.items()}
    write_whole(Path(path), pack("classifier", VERSION, fields, {"examples": saved.examples, **weights}))


def read(path: str | Path) -> Saved:
    fields, tensors = unpack("classifier", VERSION, Path(path).read_bytes(), str(path))
    examples = tensors.pop("examples")
    weights = {key.removeprefix(_WEIGHTS): value for key, value in tensors.items()}
    checkpoint = Checkpoint(Card(**fields["card"]), weights)
    return Saved(checkpoint, fields["settings"], examples, fields["labels"], fields["names"])
