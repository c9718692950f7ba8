"""Adapting a windowed encoder's head to one domain, on the backbone's features as the cache holds them.

The whitening maps are refitted in closed form, and then trained in episodes.
"""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.encoders.windows import Windowed
from fewshot.matching.matcher import Matcher
from fewshot.progress import Progress
from fewshot.training.images import Store
from fewshot.training.learner import Learner, Lesson
from fewshot.training.losses import episode_loss
from fewshot.training.recipes import Stage
from fewshot.training.whitening import whitened_heads

WINDOWS = 3  # a step reads the whole image and this many of the nine windows
# Added to each part's eigenvalues: validation chooses.
RIDGES = [
    dict(zip(("token", "meaning", "detail"), row, strict=True)) for row in ((4, 4, 1), (1, 1, 0.2), (0.3, 0.3, 0.05))
]


class Adaptation(Learner):
    network: Windowed
    reads_features = True

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        self.network = self.trainable().to(self.device)
        for part in self.network.parts:
            setattr(self.network, f"{part}_map", nn.Parameter(getattr(self.network, f"{part}_map")))

    def trainable(self) -> Windowed:
        """A network of its own, which shares the frozen layers with the start."""
        start = self.lesson.start.network
        frozen = {id(module): module for module in start.children()}
        return cast(Windowed, copy.deepcopy(start, frozen))

    def prepare(self, progress: Progress) -> None:
        pass

    def features(self, store: Store) -> Tensor:
        """The backbone's, of all of a store's images: [images, mappers, width]."""
        return store.read(torch.arange(len(store))).float()

    @torch.no_grad()
    def initialise(self) -> bool:
        """Take the refitted maps that do best on the validation classes, unless the old ones do better."""
        network, lesson = self.network, self.lesson
        train, val = self.features(lesson.train).cpu(), self.features(lesson.val).to(self.device)
        candidates = [{name: value.clone() for name, value in network.state_dict().items()}]
        candidates += whitened_heads(network, [(train, lesson.train.labels)], RIDGES)

        def accuracy(maps: dict[str, Tensor]) -> float:
            network.load_state_dict(maps, strict=False)
            return self.accuracy(network.head(val))

        network.load_state_dict(max(candidates, key=accuracy), strict=False)
        return True

    def begin(self, stage: Stage) -> None:
        self.stage = stage

    def steers_attention(self, name: str) -> bool:
        return ".adapter." in name

    def feed(self, draws: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        return ((self.lesson.train.read(rows).to(self.device),) for rows in draws)

    def read(self, batch: tuple[Tensor, ...], mappers: Tensor) -> Tensor:
        return batch[0][:, mappers].float()

    def forward(self, *batch: Tensor) -> Tensor:
        rule, others = self.lesson.start.rule, self.lesson.start.mappers - 1
        mappers = F.pad(torch.rand(others).topk(WINDOWS).indices + 1, (1, 0))
        sets = self.network.head(self.read(batch, mappers))
        # The whole image keeps its share of the score among fewer windows.
        matcher = Matcher(sets, replace(rule, whole_weight=rule.whole_weight * WINDOWS / others))
        logits = matcher.scores(sets, self.settings.metric, self.settings.top_m) * self.stage.temperature
        return episode_loss(logits, self.stage.per_class)

    def describe(self) -> Tensor:
        return self.network.head(self.features(self.lesson.val).to(self.device))
