"""Adapting a DINOv2 encoder's mappers to one domain, with the backbone frozen.

Each image's patches pass through the backbone once, and are kept in 8 bits. The whitening maps are then
refitted in closed form, and trained in episodes together with a small adapter on the window tokens' queries.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from fewshot.encoders.dinov2.adapter import Adapter
from fewshot.encoders.dinov2.network import WindowMappers
from fewshot.encoders.dinov2.transformer import Patches
from fewshot.encoders.encoder import Encoder, build_network
from fewshot.matching.matcher import Matcher
from fewshot.progress import Progress
from fewshot.training.learner import Learner, Lesson
from fewshot.training.losses import episode_loss
from fewshot.training.recipes import Stage
from fewshot.training.whitening import whitening

RANK = 8
WINDOWS = 3  # a step reads the whole image and this many of the nine windows
RIDGES = ((4.0, 1.0), (1.0, 0.2), (0.3, 0.05))  # for the token and the detail: validation chooses
_PARTS = ("token", "detail")


def _quantised(values: Tensor) -> tuple[Tensor, Tensor]:
    """[..., patches, channels] as int8 levels and each channel's step. Twice as many images then fit as in bf16."""
    step = values.abs().amax(-2, keepdim=True).clamp(min=1e-6) / 126  # not 127, since bf16 rounds the step
    return (values.float() / step).round_().to(torch.int8), step


class Adaptation(Learner):
    network: WindowMappers

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        network = build_network(self.card)
        assert isinstance(network, WindowMappers)
        network.load_state_dict(lesson.start.checkpoint.weights)
        network.prepare(lesson.start.dtype)
        if network.adapter is None:
            network.adapter = Adapter(len(network.transformer.blocks), network.transformer.width, RANK)
            self.card = replace(self.card, architecture=self.card.architecture | {"adapter_rank": RANK})
        for part in _PARTS:
            setattr(network, f"{part}_map", nn.Parameter(getattr(network, f"{part}_map")))
        self.network = network.to(self.device)

    @staticmethod
    def cached_bytes(start: Encoder) -> int:
        assert isinstance(start.network, WindowMappers)
        transformer = start.network.transformer
        return (2 * len(transformer.blocks) + 1) * transformer.width * (transformer.side**2 + start.dtype.itemsize)

    def prepare(self, progress: Progress) -> None:
        def compute(images: Tensor, _: bool) -> list[Tensor]:
            patches = self.network.trunk(images)
            return [part for one in (*patches.keys, *patches.values, patches.detail) for part in _quantised(one)]

        self.cached = self.cache(compute, progress)

    def _batch(self, rows: Tensor) -> tuple[Tensor, ...]:
        parts = (one.index_select(0, rows).to(self.device) for one in self.cached)
        return tuple(levels.to(step.dtype).mul_(step) for levels, step in zip(parts, parts, strict=True))

    def _halves(self, batch: tuple[Tensor, ...], inside: Tensor) -> tuple[Tensor, Tensor]:
        depth = len(batch) // 2
        return self.network.halves(Patches(list(batch[:depth]), list(batch[depth:-1]), batch[-1]), inside)

    def _all_halves(self, batches: Iterable[Tensor]) -> Tensor:
        """[2, images, mappers, width]"""
        return torch.cat([torch.stack(self._halves(self._batch(rows), self.network.inside)) for rows in batches], 1)

    @torch.no_grad()
    def initialise(self) -> bool:
        """Take the refitted maps that do best on the validation classes, unless the old ones do better."""
        network, labels = self.network, self.lesson.train.labels
        train, val = (
            self._all_halves(torch.arange(len(labels)).split(32)).cpu(),
            self._all_halves(self.validation_rows()),
        )
        candidates = [{name: value.clone() for name, value in network.state_dict().items()}]
        for ridges in RIDGES:
            candidates.append({})
            for part, features, ridge in zip(_PARTS, train, ridges, strict=True):
                fitted = whitening([(features, labels)], ridge, getattr(network, f"{part}_map").shape[1])
                candidates[-1] |= dict(zip((f"{part}_centre", f"{part}_map"), fitted, strict=True))

        def accuracy(maps: dict[str, Tensor]) -> float:
            network.load_state_dict(maps, strict=False)
            return self.accuracy(network.join(*val))

        network.load_state_dict(max(candidates, key=accuracy), strict=False)
        return True

    def begin(self, stage: Stage) -> None:
        self.stage = stage

    def steers_attention(self, name: str) -> bool:
        return ".adapter." in name

    def feed(self, draws: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        return map(self._batch, draws)

    def forward(self, *batch: Tensor) -> Tensor:
        inside, rule = self.network.inside, self.lesson.start.rule
        others = len(inside) - 1
        chosen = torch.rand(others, device=self.device).topk(WINDOWS).indices + 1
        sets = self.network.join(*self._halves(batch, torch.cat([inside[:1], inside[chosen]])))
        # The whole image keeps its share of the score among fewer windows.
        matcher = Matcher(sets, replace(rule, whole_weight=rule.whole_weight * WINDOWS / others))
        logits = matcher.scores(sets, self.settings.metric, self.settings.top_m) * self.stage.temperature
        return episode_loss(logits, self.stage.per_class)

    def describe(self) -> Tensor:
        return self.network.join(*self._all_halves(self.validation_rows()))
