"""The blocks of a frozen transformer, as DINOv2 and SigLIP share them."""

from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from fewshot.encoders.hub import HubFile
from fewshot.runtime.kernels import Gelu, attend, linear
from fewshot.runtime.levels import Levels
from fewshot.storage.places import bundled

HEAD_DIM = 64


class Frozen(nn.Module):
    """Holds pretrained tensors as buffers that move with the module but stay out of checkpoints."""

    def keep(self, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)


class Affine(Frozen):
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Mapping[str, Tensor], prefix: str, scale: Tensor | None = None) -> None:
        super().__init__()
        weight, bias = weights[f"{prefix}.weight"], weights[f"{prefix}.bias"]
        if scale is not None:
            weight, bias = weight * scale[:, None], bias * scale
        self.keep(weight=weight.flatten(1) if weight.ndim > 2 else weight, bias=bias)

    def forward(self, x: Tensor, gelu: Gelu = None) -> Tensor:
        if self.weight.ndim == 1:
            return F.layer_norm(x, self.weight.shape, self.weight, self.bias, 1e-6)
        return linear(x, self.weight, self.bias, gelu)


class Block(nn.Module):
    """From weights under timm's names. Attention's scale and any layer scales are folded into them."""

    def __init__(self, weights: Mapping[str, Tensor], prefix: str, gelu: Gelu = "none") -> None:
        super().__init__()
        self.gelu, width = gelu, len(weights[f"{prefix}.norm1.bias"])
        query_scale = torch.tensor([HEAD_DIM**-0.5, 1, 1]).repeat_interleave(width)
        self.norm1 = Affine(weights, f"{prefix}.norm1")
        self.qkv = Affine(weights, f"{prefix}.attn.qkv", query_scale)
        self.proj = Affine(weights, f"{prefix}.attn.proj", weights.get(f"{prefix}.ls1.gamma"))
        self.norm2 = Affine(weights, f"{prefix}.norm2")
        self.fc1 = Affine(weights, f"{prefix}.mlp.fc1")
        self.fc2 = Affine(weights, f"{prefix}.mlp.fc2", weights.get(f"{prefix}.ls2.gamma"))

    def project(self, tokens: Tensor) -> list[Tensor]:
        """Queries, keys and values, each [images, heads, tokens, 64]."""
        return [
            part.unflatten(-1, (-1, HEAD_DIM)).transpose(1, 2) for part in self.qkv(self.norm1(tokens)).chunk(3, -1)
        ]

    def finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.proj(attended.transpose(1, 2).flatten(2))
        return tokens + self.fc2(self.fc1(self.norm2(tokens), self.gelu))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.finish(tokens, attend(*self.project(tokens)))


def squares(pixels: Tensor, side: int) -> Tensor:
    """[images, 3, size, size] cut into patches of `side` pixels: [images, patches, 3 × side × side]."""
    return pixels.unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)


def levels_path(source: HubFile) -> Path:
    return (
        bundled("checkpoints") / "levels" / f"{source.repository.partition('/')[2]}-{source.revision[:8]}.safetensors"
    )


def shipped_levels(tower: nn.Module, source: HubFile) -> dict[Tensor, Levels]:
    """By their weight, the levels of those layers that bear int8. A backbone that was never measured has none."""
    stored = load_file(path) if (path := levels_path(source)).exists() else {}
    return {tower.get_buffer(f"{name}.weight"): Levels(*rows.float()) for name, rows in stored.items()}
