"""A data set with every class at once, encoded, and the tasks that are drawn from it."""

import argparse
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.common import arguments, baseline_features, class_names, load_part, present
from fewshot.classifier.model import Model
from fewshot.classifier.scorer import Features, Scores
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.matching.names import DEFAULT_METRIC

MOST_CLASSES = 30


class DataSet:
    """`catalogue` has all its classes, and each one's first example is its catalogue picture."""

    def __init__(self, data: Path, name: str, part: str, encoder: Encoder, own_token: bool = False) -> None:
        self.name, self.encoder, self.fixed, self._own_token = name, encoder, 0, own_token
        if name == "catalogue":
            self.photos, self.labels = load_part(data, name, "examples")
            self.names, self.fixed = class_names(data, name, "examples"), len(self.photos)
            photos, labels = load_part(data, name, part, None)
            places = torch.tensor(list(map(self.names.index, class_names(data, name, part))))
            self.photos, self.labels = self.photos + photos, torch.cat([self.labels, places[labels]])
        else:
            self.photos, self.labels = load_part(data, name, part, 60, MOST_CLASSES)
            self.names = class_names(data, name, part)[:MOST_CLASSES]
        self.summaries = Method(encoder, DEFAULT_METRIC).summaries(self.photos)

    @cached_property
    def baseline(self) -> Tensor:
        if not self._own_token:
            return baseline_features(self.photos)[:, 0]
        token, results = self.encoder.network.parts["token"], self.encoder.backbone_stream(self.photos)
        return torch.stack([one[0, token].clone() for one in results if isinstance(one, Tensor)])

    @cached_property
    def meanings(self) -> Tensor:
        """SigLIP 2's own vector for each photo."""
        return self.summaries[:, self.encoder.dim :]

    def draws(self, shot: int, count: int, classes: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """The rows of the examples, and of all other photos of their classes."""
        generator = torch.Generator().manual_seed(shot)
        for _ in range(1 if self.fixed and shot == 1 and not classes else count):
            order = torch.randperm(len(self.labels) - self.fixed, generator=generator) + self.fixed
            order = torch.cat([torch.arange(self.fixed), order])
            chosen = torch.randperm(len(self.names), generator=generator)[:classes].sort().values
            members = [order[self.labels[order] == label] for label in chosen]
            yield torch.cat([rows[:shot] for rows in members]), torch.cat([rows[shot:] for rows in members])

    def fit(self, rows: Tensor, names: Sequence[str] | None = None, every_name: bool = False, **settings: Any) -> Model:
        """The product's classifier, whose labels are this set's numbers. `every_name` adds classes with no example."""
        labels = self.labels[rows].tolist()
        described = {
            label: (names or self.names)[label] for label in (range(len(self.names)) if every_name else labels)
        }
        reads = self.encoder.network.reads_text and settings.get("use_names", True)
        model = Model(self.encoder, descriptions=described if reads else None, **settings)
        return model.fit([self.photos[row] for row in rows], labels)

    def scores(self, model: Model, rows: Tensor, refine: bool = False) -> Scores:
        summaries = self.summaries[rows]
        scorer = model.scorer_.with_pile(summaries) if refine else model.scorer_
        return scorer.scores(Features(summaries, summaries[:, :0], summaries[:, :0]), model.keep)

    def error(self, scores: Tensor, rows: Tensor, classes: Any = None) -> float:
        """Of `scores` [rows, classes], in per cent."""
        answers = scores.argmax(1) if classes is None else torch.as_tensor(classes)[scores.argmax(1)]
        return 100 * float((answers != self.labels[rows]).float().mean())

    def model_error(self, model: Model, rows: Tensor, refine: bool = False) -> float:
        return self.error(self.scores(model, rows, refine).logits, rows, model.classes_)


def parser_for_sets(description: str | None, draws: int) -> argparse.ArgumentParser:
    parser = arguments(description)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--part", default="test")
    parser.add_argument("--draws", type=int, default=draws, help="of examples, for each set and size")
    own_token = "take the baseline's class token from our own pass, in its precision, which spares a pass in fp32"
    parser.add_argument("--own-token", action="store_true", help=own_token)
    return parser


def load_sets(options: argparse.Namespace, names: Sequence[str]) -> list[DataSet]:
    encoder = load_encoder(options.encoder)
    found = present(options.data, names, options.part)
    return [DataSet(options.data, name, options.part, encoder, options.own_token) for name in found]
