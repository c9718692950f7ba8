"""The blocks of a frozen transformer, as DINOv2 and SigLIP share them."""

import copy
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewshot.runtime.int8 import Int8Linear
from fewshot.runtime.kernels import Gelu, attend, linear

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
        self.keep(weight=weight, bias=bias)

    def forward(self, x: Tensor, gelu: Gelu = None) -> Tensor:
        if self.weight.ndim == 1:
            return F.layer_norm(x, self.weight.shape, self.weight, self.bias, 1e-6)
        return linear(x, self.weight.flatten(1), self.bias, gelu)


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

    def in_int8(self) -> "Block":
        other = copy.copy(self)
        linear = {name: getattr(self, name) for name in ("qkv", "proj", "fc1", "fc2")}
        other._modules = self._modules | {name: Int8Linear(one.weight, one.bias) for name, one in linear.items()}
        return other

    def project(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each [images, heads, tokens, 64]."""
        return (
            self.qkv(self.norm1(tokens)).unflatten(-1, (3, -1, HEAD_DIM)).permute(2, 0, 3, 1, 4).contiguous().unbind()
        )

    def finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.proj(attended.transpose(1, 2).flatten(2))
        return tokens + self.fc2(self.fc1(self.norm2(tokens), self.gelu))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.finish(tokens, attend(*self.project(tokens)))


def squares(pixels: Tensor, side: int) -> Tensor:
    """[images, 3, size, size] cut into patches of `side` pixels: [images, patches, 3 × side × side]."""
    return pixels.unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
