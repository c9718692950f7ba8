"""Adapting a DINOv2 encoder to one domain by also steering where its windows look. The backbone is frozen.

Each image's patches pass through the backbone once, and are kept in 8 bits. The whitening maps are then
refitted in closed form, and trained in episodes together with a small adapter on the window tokens' queries.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from fewshot.encoders.dinov2.adapter import Adapter
from fewshot.encoders.dinov2.network import Dinov2
from fewshot.encoders.dinov2.transformer import Patches
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import build_network
from fewshot.progress import Progress
from fewshot.training.adaptation import Adaptation
from fewshot.training.images import Store

RANK = 8


def _quantised(values: Tensor) -> tuple[Tensor, Tensor]:
    """[..., patches, channels] as int8 levels and each channel's step. Twice as many images then fit as in bf16."""
    step = values.abs().amax(-2, keepdim=True).clamp(min=1e-6) / 126  # not 127, since bf16 rounds the step
    return (values.float() / step).round_().to(torch.int8), step


class Steering(Adaptation):
    network: Dinov2

    reads_features = False

    def trainable(self) -> Dinov2:
        network = cast(Dinov2, build_network(self.card))
        network.load_state_dict(self.lesson.start.checkpoint.weights)
        network.prepare(self.lesson.start.dtype)
        if network.adapter is None:
            network.adapter = Adapter(len(network.transformer.blocks), network.transformer.width, RANK)
            self.card = replace(self.card, architecture=self.card.architecture | {"adapter_rank": RANK})
        return network

    @staticmethod
    def cached_bytes(start: Encoder) -> int:
        transformer = cast(Dinov2, start.network).transformer
        return (2 * len(transformer.blocks) + 1) * transformer.width * (transformer.side**2 + start.dtype.itemsize)

    def prepare(self, progress: Progress) -> None:
        def compute(images: Tensor, _: bool) -> list[Tensor]:
            patches = self.network.trunk(images)
            return [part for one in (*patches.keys, *patches.values, patches.detail) for part in _quantised(one)]

        self.cached = self.cache(compute, progress)

    def _batch(self, rows: Tensor) -> tuple[Tensor, ...]:
        parts = (one.index_select(0, rows).to(self.device) for one in self.cached)
        return tuple(levels.to(step.dtype).mul_(step) for levels, step in zip(parts, parts, strict=True))

    def feed(self, draws: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        return map(self._batch, draws)

    def read(self, batch: tuple[Tensor, ...], mappers: Tensor) -> Tensor:
        depth = len(batch) // 2
        return self.network.read(
            Patches(list(batch[:depth]), list(batch[depth:-1]), batch[-1]), self.network.boxes[mappers]
        )

    def features(self, store: Store) -> Tensor:
        rows = self.validation_rows() if store is self.lesson.val else torch.arange(len(store)).split(32)
        return torch.cat([self.read(self._batch(some), torch.arange(len(self.network.boxes))) for some in rows])
