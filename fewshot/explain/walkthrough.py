"""The two papers worked through on one photo, with their own networks and formulas.

Each cosine is rounded as it is shown, and all that follows is worked out from the rounded ones, so it adds up on paper.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.method import Method
from fewshot.encoders.registry import checkpoint_path
from fewshot.matching.terms import Match
from fewshot.photos.sources import Photo
from fewshot.simplex.metrics import CropMethod
from fewshot.simplex.objects import Scene, find_scene
from fewshot.simplex.settings import SimplexSettings

DECIMALS = 3
SETFEAT = "setfeat4-64"
SIMPLEX_SETTINGS = SimplexSettings(crops=100)  # the paper's, but with half its crops, so that a photo takes seconds


@dataclass(frozen=True)
class WorkedScore:
    """One class's score under a set metric. The lists have an entry for each of the photo's mappers."""

    label: str
    partners: list[int]  # the class's mapper that it is compared with
    cosines: list[float]
    weights: list[float]  # 1 in the paper's sums, and 0 for a term that doesn't count

    @property
    def total(self) -> float:
        return round(sum(cosine * weight for cosine, weight in zip(self.cosines, self.weights, strict=True)), DECIMALS)

    @property
    def mean(self) -> float:
        """The score as the rest of this package gives it."""
        return round(self.total / sum(self.weights), DECIMALS)


@dataclass(frozen=True)
class VertexMatch:
    """A photo's vertices against those of one class's example."""

    label: str
    example: Photo
    scene: Scene  # the example's
    cosines: list[list[float]]  # [the photo's vertices][the example's]

    @property
    def best(self) -> tuple[float, int, int]:
        """The largest cosine, with its row and column."""
        return max((value, row, column) for row, line in enumerate(self.cosines) for column, value in enumerate(line))


def papers_setfeat() -> Encoder:
    """SetFeat as published: the shipped weights, without our centring and mirroring."""
    return Encoder(Checkpoint.load(checkpoint_path(SETFEAT)))


def papers_resnet() -> Encoder:
    """The simplex paper's kind of network: a ResNet12 that was trained on miniImageNet, and gives one vector."""
    trained = Checkpoint.load(checkpoint_path("setfeat12"))
    architecture = trained.card.architecture | {"mapper": None, "layout": [0, 0, 0, 0]}
    card = replace(trained.card, name="resnet12", architecture=architecture, tuning={})
    return Encoder(
        Checkpoint(card, {key: value for key, value in trained.weights.items() if key.startswith("blocks.")})
    )


def worked_scores(
    encoder: Encoder, metric: str, photo: Photo, examples: Sequence[Photo], labels: Sequence[str]
) -> list[WorkedScore]:
    """For each class, the best first."""
    classes, method = sorted(set(labels)), Method(encoder, metric)
    matcher = method.fit(method.describe(examples), torch.tensor([classes.index(label) for label in labels]))
    features, scores = method.describe([photo])[0], []
    for target, label in enumerate(classes):
        match = Match.find(matcher, features, target, metric)
        weights = (match.shares / match.shares[match.shares > 0].min()).round(decimals=DECIMALS)
        scores.append(WorkedScore(label, match.partners.tolist(), _rounded(match.values), _rounded(weights)))
    return sorted(scores, key=lambda one: one.total / sum(one.weights), reverse=True)


def vertex_matches(encoder: Encoder, scene: Scene, examples: dict[str, Photo]) -> list[VertexMatch]:
    """For the photo whose `scene` this is, against one example of each class: the best class first."""
    method = CropMethod(encoder, "simplex", SIMPLEX_SETTINGS)
    scenes = [find_scene(encoder, example, SIMPLEX_SETTINGS) for example in examples.values()]
    matcher = method.fit(torch.stack([method.vectors(one) for one in scenes]), torch.arange(len(scenes)))
    tables = matcher.similarities(method.vectors(scene)[None])[0, :, : len(scene.objects)]
    matches = [
        VertexMatch(label, example, other, [_rounded(row[: len(other.objects)]) for row in table])
        for (label, example), other, table in zip(examples.items(), scenes, tables, strict=True)
    ]
    return sorted(matches, key=lambda one: one.best, reverse=True)


def _rounded(values: torch.Tensor) -> list[float]:
    return [round(value, DECIMALS) for value in values.tolist()]
