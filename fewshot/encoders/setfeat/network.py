"""SetFeat (Afrasiyabi et al., CVPR 2022): four blocks, with mappers reading each block's output.

A network with no mappers is a single-vector baseline: the mean over the last block's positions.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, Self

import torch
from torch import Tensor, nn

from fewshot.encoders.checkpoint import Card, preprocessing
from fewshot.encoders.network import Layer, Network
from fewshot.encoders.setfeat.blocks import Foldable, PlainBlock, ResidualBlock
from fewshot.encoders.setfeat.centring import MIRROR, OFFSETS, Centring
from fewshot.encoders.setfeat.mappers import ConvMappers, LinearMappers, Mappers
from fewshot.errors import InputError, check_choice, check_number
from fewshot.progress import Progress
from fewshot.runtime.devices import image_layout
from fewshot.runtime.int8 import Int8Conv

PAPER_LAYOUT = (1, 2, 3, 4)
MAX_MAPPERS = 64
MAX_CHANNELS = 640
MAX_SIZE = 256  # attention grows with its fourth power

_NO_OFFSETS = (0, 0, 0, 0)

# name: channels, block, mapper
ARCHITECTURES = {
    "setfeat4-64": ((64, 64, 64, 64), "plain", "linear"),
    "setfeat4-512": ((96, 128, 160, 200), "plain", "convolutional"),
    "setfeat12": ((128, 150, 180, 512), "residual", "convolutional"),
    "setfeat12-star": ((128, 150, 196, 480), "residual", "convolutional"),
    "conv4-64": ((64, 64, 64, 64), "plain", None),
    "conv4-512": ((96, 128, 256, 512), "plain", None),
    "resnet12": ((64, 160, 320, 640), "residual", None),
}


def new_card(name: str, layout: Sequence[int] | None = None) -> Card:
    """The card of an untrained network. `layout` is the number of mappers after each block."""
    if name not in ARCHITECTURES:
        raise InputError(f"There is no architecture {name!r}. Choose from: {', '.join(ARCHITECTURES)}.")
    channels, block, mapper = ARCHITECTURES[name]
    if mapper is None and layout is not None:
        raise InputError(f"{name} gives a single vector, so it has no mapper layout.")
    layout = list(layout or (PAPER_LAYOUT if mapper else (0, 0, 0, 0)))
    if mapper and (len(layout) != 4 or min(layout) < 0 or not 1 <= sum(layout) <= MAX_MAPPERS):
        raise InputError(f"A layout is four counts that add up to 1 to {MAX_MAPPERS} mappers, not {layout}.")
    architecture: dict[str, Any] = {"channels": list(channels), "block": block, "mapper": mapper, "layout": layout}
    return Card(name, {"family": "setfeat", **architecture}, preprocessing(84))


def centred(card: Card, mirrors: bool = True) -> Card:
    """The card with our additions to the paper's network: see `Centring`."""
    additions = {"share": 0.0, "offsets": list(OFFSETS), "mirror": MIRROR if mirrors else 0.0}
    return replace(card, architecture=card.architecture | additions)


class _SkippedIfUnused(torch.autograd.Function):
    """Changes nothing, but passes back no gradient in the place of zeros, so that autograd skips the work behind it.

    A saliency map is about one block's mapper, and the other blocks' attention would take most of its time.
    """

    @staticmethod
    def forward(context: Any, vectors: Tensor) -> Tensor:
        return vectors.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor | None:
        return gradient if gradient.any() else None


class SetFeat(Network):
    technique = "integrated-gradients"

    def __init__(
        self,
        channels: Sequence[int],
        block: str,
        mapper: str | None,
        layout: Sequence[int],
        share: float | None = None,
        mirror: float = 0,
        offsets: Sequence[float] = _NO_OFFSETS,
    ) -> None:
        """With no `share`, the mappers are not centred, as in the paper."""
        super().__init__()
        self.dim = channels[-1]
        make_block = {"plain": PlainBlock, "residual": ResidualBlock}[block]
        self.blocks = nn.ModuleList(map(make_block, (3, *channels), channels))

        def make_mappers(count: int, width: int) -> Mappers:
            if mapper == "linear":
                return LinearMappers(count, width, self.dim)
            return ConvMappers(count, width, self.dim, residual=block == "residual")

        self.mappers = nn.ModuleDict({str(b): make_mappers(n, channels[b]) for b, n in enumerate(layout) if n})
        self.mapper_blocks = [b for b, count in enumerate(layout) for _ in range(count)] or [len(channels) - 1]
        names = [f"Block {b + 1}, mapper {m + 1}" for b, count in enumerate(layout) for m in range(count)]
        self.mapper_names = names or ["Whole image"]
        blocks = [[*row] for _, row in groupby(range(len(self.mapper_names)), self.mapper_blocks.__getitem__)]
        self.mapper_rows = [row[start : start + 4] for row in blocks for start in range(0, len(row), 4)]
        mapper_offsets = [offsets[block] for block in self.mapper_blocks]
        self.centring = nn.Identity() if share is None else Centring(mapper_offsets, self.dim, share)
        self.mirror = mirror
        self.prefers_int8 = block == "residual"  # its rounding pays only for large convolutions

    @classmethod
    def from_card(cls, card: Card, progress: Progress | None = None) -> Self:
        channels, layout = card.architecture["channels"], card.architecture["layout"]
        check_number("size", card.preprocessing["size"], 16, MAX_SIZE)
        check_choice("number of blocks", (len(channels), len(layout)), [(4, 4)])
        for width, count in zip(channels, layout, strict=True):
            check_number("A block's width", width, 1, MAX_CHANNELS, whole=True)
            check_number("The number of mappers", count and sum(map(abs, layout)), 0, MAX_MAPPERS, whole=True)
        share, mirror = card.architecture.get("share"), card.architecture.get("mirror", 0)
        check_number("share", share or 0, 0, 100)
        check_number("mirror", mirror, 0, 1)
        offsets = card.architecture.get("offsets", _NO_OFFSETS)
        check_choice("number of offsets", len(offsets), [4])
        for offset in offsets:
            check_number("A block's offset", offset, -100, 100)
        return cls(channels, card.architecture["block"], card.architecture["mapper"], layout, share, mirror, offsets)

    def trunk(self, pixels: Tensor) -> list[Tensor]:
        """Each block's output, as far as the last one that is read."""
        maps = [pixels.contiguous(memory_format=image_layout(pixels.device))]
        for block in list(self.blocks)[: self.mapper_blocks[-1] + 1]:
            maps.append(block(maps[-1]))
        return maps[1:]

    def read(self, maps: Sequence[Tensor]) -> Tensor:
        if not self.mappers:
            return maps[-1].mean((2, 3))[:, None]
        groups = [mappers(maps[int(b)]) for b, mappers in self.mappers.items()]
        is_explained = not self.training and groups[0].requires_grad
        return torch.cat([_SkippedIfUnused.apply(group) for group in groups] if is_explained else groups, 1)

    def backbone(self, pixels: Tensor) -> Tensor:
        return self._finish(self.read(self.trunk(pixels)), self._mirrored(pixels))

    def pooled(self, pixels: Tensor) -> Tensor:
        return self.trunk(pixels)[-1].mean((2, 3))

    def _mirrored(self, pixels: Tensor) -> Tensor | None:
        return self.read(self.trunk(pixels.flip(-1))) if self.mirror else None

    def _finish(self, sets: Tensor, mirrored: Tensor | None) -> Tensor:
        return self.centring(sets if mirrored is None else torch.lerp(sets.float(), mirrored.float(), self.mirror))

    def layers(self, pixels: Tensor) -> list[list[Layer]]:
        maps, mirrored = self.trunk(pixels), self._mirrored(pixels)

        def layer(block: int) -> Layer:
            def read(changed: Tensor) -> Tensor:
                return self._finish(self.read([*maps[:block], changed, *maps[block + 1 :]]), mirrored)

            return Layer(maps[block].clone(), read)

        layers = {block: layer(block) for block in set(self.mapper_blocks)}
        return [[layers[block]] for block in self.mapper_blocks]

    def attention(self, pixels: Tensor) -> list[Tensor]:
        maps = self.trunk(pixels)
        if not self.mappers:
            last = maps[-1][:, 0].float()
            return [torch.full_like(last, 1 / last[0].numel())]
        groups = [(int(b), group) for b, group in self.mappers.items() if isinstance(group, Mappers)]
        return [one for b, group in groups for one in group.attention(maps[b]).unbind(1)]

    def prepare(self, dtype: torch.dtype, int8: bool = False) -> None:
        for module in list(self.modules()):
            if isinstance(module, Foldable):
                module.fold()
        for block in self.blocks if int8 else ():
            for name, conv in block.named_children():
                if isinstance(conv, nn.Conv2d) and conv.kernel_size == (3, 3) and conv.in_channels > 3:
                    setattr(block, name, Int8Conv(conv))
        self.blocks.to(dtype)
        self.mappers.to(dtype)
