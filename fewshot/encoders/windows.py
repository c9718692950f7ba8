"""Ten mappers on any frozen backbone: the whole image, and a 3 × 3 grid of windows. Our extension of SetFeat."""

import math
from abc import abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.network import Network, Regions
from fewshot.errors import check_number
from fewshot.runtime.kernels import linear

WHOLE = torch.tensor([[0.0, 0, 1, 1]])

_PLACES = ("Top left", "Top", "Top right", "Left", "Centre", "Right", "Bottom left", "Bottom", "Bottom right")


def inside(boxes: Tensor, side: int) -> Tensor:
    """Which cells of a square grid have their centre in each box: [boxes, cells]. A box gets at least one."""
    centres = (torch.arange(side, device=boxes.device) + 0.5) / side
    middle, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    near = (centres - middle[..., None]).abs() <= half.clamp(min=0.501 / side)[..., None]
    return (near[:, 1, :, None] & near[:, 0, None, :]).flatten(1)


class Windowed(Network):
    """A family says how an image passes through its `trunk` once, and how any boxes are then `read` from that."""

    boxes: Tensor
    technique = "hirescam"
    reads_regions = True

    def __init__(self, window: float) -> None:
        super().__init__()
        check_number("window", window, 0.05, 1)
        starts = (0, (1 - window) / 2, 1 - window)
        grid = torch.tensor([(x, y, x + window, y + window) for y in starts for x in starts])
        self.boxes = torch.cat([WHOLE, grid])
        self.mapper_names = ["Whole image", *_PLACES]
        self.mapper_rows = [[0], [1, 2, 3], [4, 5, 6], [7, 8, 9]]
        self.parts, self._gains = {}, dict[str, float]()
        self.dim = 0

    @abstractmethod
    def trunk(self, pixels: Tensor) -> Any: ...

    @abstractmethod
    def read(self, state: Any, boxes: Tensor, watch: list[Tensor] | None = None) -> Tensor:
        """[images, boxes, width] in fp32. `watch` collects where each looks, [images, boxes, patches]."""

    @abstractmethod
    def grid(self, state: Any) -> Tensor:
        """The patches that `watch` is about: [images, patches, width]."""

    def add_part(self, name: str, width: int, dim: int, gain: float) -> None:
        """The next `width` numbers of `read` are centred, mapped to `dim`, and given the length `gain`."""
        start = sum(part.stop - part.start for part in self.parts.values())
        self.parts[name], self._gains[name] = slice(start, start + width), gain
        self.register_buffer(f"{name}_centre", torch.zeros(width))
        self.register_buffer(f"{name}_map", torch.eye(width, dim))
        self.dim += dim

    def head(self, features: Tensor) -> Tensor:
        def mapped(name: str, part: slice) -> Tensor:
            centred = features[..., part] - getattr(self, f"{name}_centre")
            return F.normalize(linear(centred, getattr(self, f"{name}_map").T), dim=-1) * self._gains[name]

        return torch.cat([mapped(*part) for part in self.parts.items()], -1) if self.parts else features

    def backbone(self, pixels: Tensor) -> Tensor:
        return self.read(self.trunk(pixels), self.boxes)

    def sets(self, state: Any) -> Tensor:
        return self.head(self.read(state, self.boxes))

    def regions(self, pixels: Tensor, boxes: Tensor) -> Regions:
        state, watched = self.trunk(pixels), list[Tensor]()
        features = self.head(self.read(state, boxes, watched))
        return Regions(*(one[0].float().cpu() for one in (features, watched[0], self.grid(state))))

    def attention(self, pixels: Tensor) -> list[Tensor]:
        self.read(self.trunk(pixels), self.boxes, watched := list[Tensor]())
        shares = F.normalize(watched[0], p=1, dim=-1)
        return list(shares.unflatten(-1, (math.isqrt(shares.shape[-1]), -1)).unbind(1))
