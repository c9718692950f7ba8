"""Gradients under which features times gradients add up to about the score.

A normalised vector doesn't change when its input grows, so the plain gradient gives the very features that make a
match a total of about zero, and often less. Here the lengths that are divided by are held constant. The kernel of
the learner's corrections has the opposite fault: it is so steep that they would count many times over.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fewshot.learner.corrections import reach


def _normalize(x: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    return x / torch.linalg.vector_norm(x.detach(), p, dim, keepdim=True).clamp(min=eps)


def _layer_norm(x: Tensor, _: object, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    variance = x.detach().float().var(-1, correction=0, keepdim=True)
    y = (x - x.mean(-1, keepdim=True)) * (variance + eps).rsqrt().to(x.dtype)
    return y if weight is None or bias is None else torch.addcmul(bias, y, weight)


def _reach(cosines: Tensor, narrowness: Tensor) -> Tensor:
    """The same value, with the slope of a line through zero, since the cosine is near 1 wherever the kernel counts."""
    return reach(cosines.detach(), narrowness) * (1 + cosines - cosines.detach())


_RULES: dict[Callable[..., Any], Callable[..., Any]] = {
    F.normalize: _normalize,
    F.layer_norm: _layer_norm,
    reach: _reach,
}


class Conserving(TorchFunctionMode):
    """Inside this block, and in this thread only, no gradient flows through the scale of a normalisation."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _RULES.get(func, func)(*args, **kwargs or {})
