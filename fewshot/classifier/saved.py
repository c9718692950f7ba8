"""The saved classifier's format: one safetensors file that doesn't depend on which weights a release ships."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from fewshot.encoders.checkpoint import Card, Checkpoint, is_packed, pack, unpack
from fewshot.errors import InputError
from fewshot.matching.names import SET_METRICS
from fewshot.photos.sources import content_digest
from fewshot.storage.files import write_whole
from fewshot.storage.records import Migration, reading
from fewshot.tasks.examples import check_count
from fewshot.tasks.settings import AIMS, from_version_1

VERSION = 5
_WEIGHTS = "encoder."


def _to_version_5(fields: dict[str, Any]) -> dict[str, Any]:
    """Only a classifier of one class had a good class, and kept its patches."""
    settings = {name: value for name, value in fields["settings"].items() if name != "shortcut"}
    classes = {*fields["labels"], *dict(settings["descriptions"])}
    good = fields["labels"][0] if len(classes) == 1 and fields["labels"] else None
    return fields | {
        "settings": settings | dict.fromkeys(("good", "catch", "keep_good")),
        "good": good,
        "pile_keys": None,
    }


_MIGRATIONS: dict[int, Migration] = {
    1: lambda fields: fields | {"settings": from_version_1(fields["settings"]) | {"descriptions": []}},
    2: lambda fields: fields,
    3: lambda fields: fields | {"photo_keys": None},
    4: _to_version_5,
}


class Learnt(NamedTuple):
    """All that a classifier keeps of what it was fitted on."""

    examples: Tensor
    labels: list[Any]
    example_names: list[str]
    strangers: Tensor
    names: Tensor | None = None  # a vector for each class, so that the text half isn't needed again
    photo_keys: list[str] | None = None  # of the examples and then the strangers, if their photos are known
    by_group: Tensor | None = None  # [examples], if any label was given to a whole group
    pile: Tensor | None = None  # the summaries of the unlabelled photos that it learns from
    pile_keys: list[str] | None = None  # of those, if their photos are known
    good: Any = None  # the class that the others are faults of
    patches: Tensor | None = None  # of the `inspected_rows`, unless `examples` and `strangers` serve as that

    def features_digest(self) -> str:
        """The SHA-256 of the examples' and the strangers' features."""
        return content_digest(self.examples.numpy().tobytes() + self.strangers.numpy().tobytes())


class Saved(NamedTuple):
    checkpoint: Checkpoint | None  # None for precomputed features
    settings: dict[str, Any]
    learnt: Learnt

    def fingerprint(self) -> str:
        """A digest of all that decides the answers.

        Examples count by their photos where those are known, since features differ slightly between machines.
        """
        learnt = self.learnt
        pile = None if learnt.pile is None else learnt.pile_keys or content_digest(learnt.pile.numpy().tobytes())
        by_group = None if learnt.by_group is None else learnt.by_group.tolist()
        settings = {name: value for name, value in self.settings.items() if name != "good"}
        return self.digest_with(settings, pile=pile, by_group=by_group, good=learnt.good)

    def digest_with(self, settings: dict[str, Any], **more: Any) -> str:
        """Of the encoder, the examples, these settings, and whatever else is given."""
        made_of = {
            "encoder": self.checkpoint and self.checkpoint.fingerprint(),
            "settings": settings | {"descriptions": sorted(settings["descriptions"])},
            "labels": self.learnt.labels,
            "shape": self.learnt.examples.shape,
            "examples": self.learnt.photo_keys or self.learnt.features_digest(),
        }
        return content_digest(json.dumps(made_of | more, sort_keys=True).encode())

    def with_changes(self, changes: dict[str, Any]) -> dict[str, Any]:
        """The settings, changed in ways that the stored features allow."""
        settings = self.settings | {"descriptions": dict(self.settings["descriptions"]) or None}
        if changes.keys() & AIMS:  # either takes the place of the saved aim
            settings |= dict.fromkeys(AIMS)
        settings |= changes
        name = self.checkpoint.card.name if self.checkpoint else "precomputed"
        metrics = {settings["metric"], self.settings["metric"]}
        same_features = len(metrics) == 1 or metrics <= SET_METRICS.keys()
        if not (
            settings.pop("encoder", name) == name and same_features and settings["simplex"] == self.settings["simplex"]
        ):
            raise InputError(
                f"This classifier holds the features that {name} gives for "
                f"{self.settings['metric']}, not the photos. For other ones, fit it again from the photos."
            )
        if settings["good"] not in (self.settings["good"], self.learnt.good):
            raise InputError("This classifier holds no photos. For another good class, fit it again from them.")
        return settings


def write(path: str | Path, saved: Saved) -> None:
    write_whole(Path(path), to_bytes(saved))


def to_bytes(saved: Saved) -> bytes:
    learnt, checkpoint = saved.learnt, saved.checkpoint
    names = [Path(name).name for name in learnt.example_names]  # the folders are nobody else's business
    fields = {"card": checkpoint and asdict(checkpoint.card), "settings": saved.settings, "labels": learnt.labels}
    tensors = {_WEIGHTS + key: value for key, value in checkpoint.weights.items()} if checkpoint else {}
    tensors |= {name: value for name, value in learnt._asdict().items() if isinstance(value, Tensor)}
    fields |= {"names": names, "photo_keys": learnt.photo_keys, "pile_keys": learnt.pile_keys, "good": learnt.good}
    return pack("classifier", VERSION, fields, tensors)


def read(path: str | Path) -> Saved:
    with reading("classifier", str(path)):
        if not is_packed(path):
            raise ValueError("it is neither a safetensors file nor a task")
        return from_bytes(Path(path).read_bytes(), str(path))


def from_bytes(data: bytes, name: str) -> Saved:
    with reading("classifier", name):
        fields, tensors = unpack("classifier", VERSION, data, name, _MIGRATIONS)
        examples, labels, names = tensors.pop("examples"), fields["labels"], fields["names"]
        check_count(len(examples), names)
        optional: dict[str, Any] = {key: tensors.pop(key, None) for key in ("names", "by_group", "pile", "patches")}
        optional |= {key: fields[key] for key in ("photo_keys", "pile_keys", "good")}
        learnt = Learnt(examples, labels, names, tensors.pop("strangers", examples[:0]), **optional)
        weights = {key.removeprefix(_WEIGHTS): value for key, value in tensors.items()}
        return Saved(fields["card"] and Checkpoint(Card(**fields["card"]), weights), fields["settings"], learnt)
