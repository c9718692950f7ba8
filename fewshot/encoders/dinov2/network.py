"""Window tokens on DINOv2 as mappers.

A mapper's vector has two parts of equal length: what the window shows (its token), and its detail (the
mean of its patches in two middle blocks). Each is centred and whitened by a fixed map from the checkpoint.
"""

from collections.abc import Callable
from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.checkpoint import Card
from fewshot.encoders.dinov2.adapter import Adapter
from fewshot.encoders.dinov2.transformer import PATCH, Patches, Transformer
from fewshot.encoders.hub import HubFile, pretrained_weights
from fewshot.encoders.network import Layer
from fewshot.encoders.transformer import HEAD_DIM, shipped_levels
from fewshot.encoders.windows import Windowed, inside
from fewshot.errors import check_choice, check_number
from fewshot.progress import Progress
from fewshot.runtime.compiled import Compiled

MAX_SIZE = 518  # what it was trained up to


class Dinov2(Windowed):
    reads_patches = prefers_int8 = True
    _compiled: Compiled | None

    def __init__(self, card: Card, progress: Progress | None = None) -> None:
        shape, size = card.architecture, card.preprocessing["size"]
        super().__init__(shape["window"])
        check_number("size", size, PATCH, MAX_SIZE)
        check_choice("remainder of size over a patch", size % PATCH, [0])
        self._files, self._compiled = self.downloads(card), None
        self.transformer = Transformer(pretrained_weights(self._files[0], progress), size)
        width, rank = self.transformer.width, shape.get("adapter_rank", 0)
        check_number("detail_dim", shape["detail_dim"], 1, width, whole=True)
        check_number("adapter_rank", rank, 0, 64, whole=True)
        self.adapter = Adapter(len(self.transformer.blocks), width, rank) if rank else None
        self.add_parts(width, shape["detail_dim"])

    @classmethod
    def from_card(cls, card: Card, progress: Progress | None = None) -> Self:
        return cls(card, progress)

    @classmethod
    def downloads(cls, card: Card) -> list[HubFile]:
        return [HubFile(*card.architecture["backbone"])]

    def add_parts(self, width: int, detail_dim: int) -> None:
        self.add_part("token", width, width, 0.5**0.5)
        self.add_part("detail", width, detail_dim, 0.5**0.5)

    def trunk(self, pixels: Tensor) -> Patches:
        return self.transformer.patches(pixels)

    def read(self, state: Patches, boxes: Tensor, watch: list[Tensor] | None = None) -> Tensor:
        cells = inside(boxes.to(state.detail.device), self.transformer.side)
        return _joined(self.transformer.windows(state, cells, self.adapter, watch), state.detail, cells)

    def backbone(self, pixels: Tensor) -> Tensor:
        if not self._compiled or pixels.requires_grad:
            return Dinov2.read(self, self.transformer.patches(pixels), self.boxes)
        token, detail = self._compiled(pixels)
        return _joined(token, detail, inside(self.boxes, self.transformer.side))

    def grid(self, state: Patches) -> Tensor:
        return state.keys[-1].transpose(1, 2).flatten(2)

    def patches(self, pixels: Tensor) -> Tensor:
        return self._compiled(pixels)[1] if self._compiled else self.transformer.patches(pixels).detail

    def layers(self, pixels: Tensor) -> list[list[Layer]]:
        return [[self.layer(self.trunk(pixels), self.sets)]] * len(self.boxes)

    def layer(self, state: Patches, sets: Callable[[Patches], Tensor]) -> Layer:
        """Every block's patch values, and the detail."""

        def read(features: Tensor) -> Tensor:
            *values, detail = features.flatten(2).chunk(len(state.values) + 1, 1)
            return sets(Patches(state.keys, [one.unflatten(1, (-1, HEAD_DIM)).mT for one in values], detail.mT))

        stacked = torch.cat([*(values.mT.flatten(1, 2) for values in state.values), state.detail.mT], 1)
        return Layer(stacked.unflatten(2, (self.transformer.side, -1)), read)

    def prepare(self, dtype: torch.dtype, int8: bool = False) -> None:
        self.transformer.to(dtype)
        if int8:
            together = partial(
                self.transformer.together, inside=inside(self.boxes, self.transformer.side), steer=self.adapter
            )
            levels = shipped_levels(self.transformer, self._files[0])
            # With 7-bit weights, this one layer spoils plain backgrounds, such as those of drawings.
            delicate = [self.transformer.get_buffer("blocks.1.fc2.weight")]
            self._compiled = Compiled(together, self._blank(dtype), levels, delicate=delicate)

    def _blank(self, dtype: torch.dtype) -> Tensor:
        return torch.zeros(1, 3, size := self.transformer.side * PATCH, size, dtype=dtype)

    def compiled(self) -> list[Compiled]:
        return [self._compiled] if self._compiled else []


def _joined(token: Tensor, detail: Tensor, cells: Tensor) -> Tensor:
    return torch.cat([F.normalize(part.float(), dim=-1) for part in (token, cells.to(token.dtype) @ detail)], -1)
