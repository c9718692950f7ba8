"""Window tokens on DINOv2 as SetFeat's mappers: this project's extension of the paper.

A mapper's vector has two halves of equal length: what the window shows (its token), and its detail (the
mean of its patches in two middle blocks). Each is centred and whitened by a fixed map from the checkpoint.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.dinov2.adapter import Adapter
from fewshot.encoders.dinov2.transformer import Patches, Transformer
from fewshot.encoders.hub import pretrained_weights
from fewshot.encoders.network import Network
from fewshot.progress import Progress

_PLACES = ("Top left", "Top", "Top right", "Left", "Centre", "Right", "Bottom left", "Bottom", "Bottom right")


class WindowMappers(Network):
    inside: Tensor
    token_centre: Tensor
    token_map: Tensor
    detail_centre: Tensor
    detail_map: Tensor

    def __init__(
        self,
        backbone: Sequence[str],
        window: float,
        detail_dim: int,
        size: int,
        progress: Progress | None = None,
        adapter_rank: int = 0,
    ) -> None:
        super().__init__()
        repository, revision = backbone
        self.transformer = Transformer(pretrained_weights(repository, revision, progress), size)
        width = self.transformer.width
        self.adapter = Adapter(len(self.transformer.blocks), width, adapter_rank) if adapter_rank else None
        self.dim = width + detail_dim
        self.mapper_names = ["Whole image", *_PLACES]
        starts = (0, (1 - window) / 2, 1 - window)
        self.boxes = torch.tensor([(0, 0, 1, 1), *((x, y, x + window, y + window) for y in starts for x in starts)])
        self.register_buffer("inside", self.transformer.inside(self.boxes), persistent=False)
        for part, dim in (("token", width), ("detail", detail_dim)):
            self.register_buffer(f"{part}_centre", torch.zeros(width))
            self.register_buffer(f"{part}_map", torch.eye(width, dim))

    def trunk(self, pixels: Tensor) -> Patches:
        return self.transformer.patches(pixels)

    def halves(self, patches: Patches, inside: Tensor, watch: list[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """The windows' tokens and details as unit vectors, before the fixed maps."""
        token = self.transformer.windows(patches, inside, self.adapter, watch)
        detail = inside.to(token.dtype) @ patches.detail
        return F.normalize(token.float(), dim=-1), F.normalize(detail.float(), dim=-1)

    def read(self, patches: Patches, boxes: Tensor | None = None, watch: list[Tensor] | None = None) -> Tensor:
        """The ten mappers' vectors, or one vector for each of `boxes`: [images, windows, dim]."""
        inside = self.inside if boxes is None else self.transformer.inside(boxes.to(self.inside.device))
        return self.join(*self.halves(patches, inside, watch))

    def join(self, token: Tensor, detail: Tensor) -> Tensor:
        """The two halves through their maps, as one unit vector."""
        token = F.normalize((token - self.token_centre) @ self.token_map, dim=-1)
        detail = F.normalize((detail - self.detail_centre) @ self.detail_map, dim=-1)
        return torch.cat([token, detail], -1) * 0.5**0.5

    def forward(self, pixels: Tensor) -> Tensor:
        return self.read(self.trunk(pixels))

    def attention(self, pixels: Tensor) -> list[Tensor]:
        blocks: list[Tensor] = []
        self.transformer.windows(self.trunk(pixels), self.inside, self.adapter, blocks)
        shares = F.normalize(blocks[-1], p=1, dim=-1)
        return list(shares.unflatten(-1, (self.transformer.side, -1)).unbind(1))

    def prepare(self, dtype: torch.dtype, int8: bool = False) -> None:
        if int8:
            self.transformer.quantise()
        self.transformer.to(dtype)
