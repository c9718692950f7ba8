"""The same ten windows through DINOv2 and SigLIP 2. A mapper's vector is DINOv2's token, SigLIP's, and the detail."""

from collections.abc import Callable
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.checkpoint import Card
from fewshot.encoders.dinov2.network import Dinov2
from fewshot.encoders.dinov2.transformer import Patches
from fewshot.encoders.hub import HubFile, fetch, pretrained_weights
from fewshot.encoders.network import Layer
from fewshot.encoders.siglip2.registers import with_a_place
from fewshot.encoders.siglip2.towers import PATCH, ImageTower, Pooled, TextTower
from fewshot.encoders.transformer import HEAD_DIM, shipped_levels
from fewshot.encoders.windows import inside
from fewshot.errors import check_choice
from fewshot.progress import Progress
from fewshot.runtime.compiled import Compiled
from fewshot.runtime.kernels import linear

_GAIN = 1.2  # of SigLIP's part, where the token's is 1; chosen on validation classes


State = tuple[Patches, Pooled]


class Dinov2Siglip2(Dinov2):
    reads_text = True
    _compiled_tower: Compiled | None

    def __init__(self, card: Card, progress: Progress | None = None) -> None:
        files = self.downloads(card)
        tower = ImageTower(pretrained_weights(files[1], progress, "vision_model."))
        check_choice("size", card.preprocessing["size"], [tower.side * PATCH])
        fetch(files[2], progress)  # now, so that names work without a network later
        self._width = tower.width
        super().__init__(card, progress)
        self.tower, self._compiled_tower = tower, None
        self._mean, self._std = (torch.tensor(card.preprocessing[key]).view(3, 1, 1) for key in ("mean", "std"))

    @classmethod
    def downloads(cls, card: Card) -> list[HubFile]:
        source = card.architecture["siglip"]
        return [*super().downloads(card), HubFile(*source), HubFile(source[0], source[1], "tokenizer.model")]

    def add_parts(self, width: int, detail_dim: int) -> None:
        unit = (2 + _GAIN**2) ** -0.5
        self.add_part("token", width, width, unit)
        self.add_part("meaning", self._width, self._width, unit * _GAIN)
        self.add_part("detail", width, detail_dim, unit)

    def _for_siglip(self, pixels: Tensor) -> Tensor:
        """From DINOv2's normalised pixels to those between −1 and 1."""
        plain = pixels.float() * self._std.to(pixels.device) + self._mean.to(pixels.device)
        return (2 * plain - 1).to(pixels.dtype)

    def _pooled(self, pixels: Tensor) -> Pooled:
        tower = self._compiled_tower if self._compiled_tower and not pixels.requires_grad else self.tower
        return Pooled(*tower(self._for_siglip(pixels)))

    def _meanings(self, pooled: Pooled, boxes: Tensor) -> Tensor:
        cells = with_a_place(inside(boxes.to(pooled.values.device), self.tower.side))
        return F.normalize(self.tower.windows(pooled, cells).float(), dim=-1)

    def meanings_in(self, pixels: Tensor, boxes: Tensor) -> Tensor:
        return self._meanings(self._pooled(pixels), boxes)

    def trunk(self, pixels: Tensor) -> State:  # type: ignore[override]
        return super().trunk(pixels), self._pooled(pixels)

    def backbone(self, pixels: Tensor) -> Tensor:
        return _between(super().backbone(pixels), self._meanings(self._pooled(pixels), self.boxes))

    def read(self, state: State, boxes: Tensor, watch: list[Tensor] | None = None) -> Tensor:  # type: ignore[override]
        return _between(super().read(state[0], boxes, watch), self._meanings(state[1], boxes))

    def grid(self, state: State) -> Tensor:  # type: ignore[override]
        return super().grid(state[0])

    def layers(self, pixels: Tensor) -> list[list[Layer]]:
        patches, (pooled, sources) = super().trunk(pixels), self.tower.traced(self._for_siglip(pixels))
        looks, meanings = super().read(patches, self.boxes), self._meanings(pooled, self.boxes)

        def with_patches(changed: Patches) -> Tensor:
            return self.head(_between(Dinov2.read(self, changed, self.boxes), meanings))

        def with_values(features: Tensor) -> Tensor:
            changed = pooled._replace(values=features.flatten(2).unflatten(1, (-1, HEAD_DIM)).mT + self._grey_values)
            return self.head(_between(looks, self._meanings(changed, self.boxes)))

        values = (pooled.values - self._grey_values).mT.flatten(1, 2).unflatten(2, (self.tower.side, -1))
        return [[self.layer(patches, with_patches), Layer(values, with_values, sources)]] * len(self.boxes)

    @cached_property
    def _grey_values(self) -> Tensor:
        """What the last query reads from a plain grey image: [1, heads, 1, 64].

        All patches' values share a large part that is no evidence. Left in, it gives most name maps the wrong sign.
        """
        size = self.tower.side * PATCH
        pooled = self.tower(self.tower.positions.new_zeros(1, 3, size, size))
        return pooled.logits.softmax(-1)[:, :, None] @ pooled.values

    def text_reader(self) -> Callable[[str], Tensor]:
        return TextTower(*self._files[1:]).to(self.tower.positions)

    def meaning(self, vectors: Tensor) -> Tensor:
        """Undoes the head. SigLIP's vector had length 1, which gives back the length that the head took away."""
        centre, away = self._centre, linear(vectors[..., self.parts["meaning"]], self._unmap)
        away = F.normalize(away, dim=-1)
        along = (away * centre).sum(-1, keepdim=True)
        return centre + away * ((along.square() + 1 - centre.square().sum()).sqrt() - along)

    def compiled(self) -> list[Compiled]:
        return [self._compiled_tower, *super().compiled()] if self._compiled_tower else []

    def prepare(self, dtype: torch.dtype, int8: bool = False) -> None:
        super().prepare(dtype, int8)
        self.tower.to(dtype)
        if int8:
            self._compiled_tower = Compiled(self.tower, self._blank(dtype), shipped_levels(self.tower, self._files[1]))
        self._centre = self.get_buffer("meaning_centre").clone()
        self._unmap = self.get_buffer("meaning_map").inverse().T.contiguous()


def _between(looks: Tensor, meanings: Tensor) -> Tensor:
    token, detail = looks.chunk(2, -1)
    return torch.cat([token, meanings, detail], -1)
