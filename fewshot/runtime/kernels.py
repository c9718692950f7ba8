"""The quickest form of each heavy operation on this machine."""

import math
from collections.abc import Callable
from functools import cache
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Gelu = Literal["none", "tanh"] | None  # which approximation of it follows a layer, if it does

_CACHED_LOGITS = 2**20  # about as many as stay in a core's cache


def offered(ask: Callable[[], object]) -> bool:
    """Whether one of torch's private functions says yes. A release that has dropped or changed it says no."""
    try:
        return bool(ask())
    except (AttributeError, RuntimeError, TypeError):
        return False


@cache
def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


@cache
def has_bf16() -> bool:
    """In the processor's hardware: emulated, it is slow."""
    return has_onednn() and offered(
        lambda: torch.ops.mkldnn._is_mkldnn_bf16_supported() and torch.cpu._is_avx512_bf16_supported()
    )


@cache
def _has_amx() -> bool:
    return offered(lambda: torch.cpu._is_amx_tile_supported())


@cache
def _has_fused_linear(dtype: torch.dtype) -> bool:
    suits = has_onednn() if dtype == torch.float32 else dtype == torch.bfloat16 and has_bf16()
    one = torch.ones(1, 1, dtype=dtype)
    return suits and offered(lambda: _fused_linear(one, one, None, None))


def _fused_linear(x: Tensor, weight: Tensor, bias: Tensor | None, gelu: Gelu) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu" if gelu else "none", [], gelu or "none")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: Gelu = None) -> Tensor:
    """F.linear, and the activation after it.

    On x86, oneDNN's kernel, which torch.compile would pick, adds the bias and the activation in the same
    pass, and in fp32 has twice the speed of F.linear on AMD processors. It has no gradient and no ONNX form.
    """
    is_traced = x.requires_grad or weight.requires_grad or torch.compiler.is_compiling()
    if not is_traced and x.is_cpu and x.dtype == weight.dtype and x.numel() and _has_fused_linear(x.dtype):
        return _fused_linear(x, weight, bias, gelu)
    return F.gelu(F.linear(x, weight, bias), approximate=gelu) if gelu else F.linear(x, weight, bias)


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """softmax(queries · keys + bias) · values, over [batch, heads, tokens, dim]. The caller scales."""
    if not queries.is_cpu or queries.dtype != torch.bfloat16 or _has_amx():
        return F.scaled_dot_product_attention(queries, keys, values, bias, scale=1.0)
    # Without AMX, torch's fused kernel takes almost three times as long as two bf16 products.
    pieces = math.ceil(queries[..., 0].numel() * keys.shape[2] / _CACHED_LOGITS)
    if pieces > 1 and len(queries) > 1:
        parts = zip(*(x.chunk(pieces) for x in (queries, keys, values)), strict=True)
        return torch.cat([attend(part, its_keys, its_values, bias) for part, its_keys, its_values in parts])
    if pieces > 1 and bias is None and queries.shape[2] > 1:
        return torch.cat([attend(part, keys, values) for part in queries.chunk(pieces, 2)], 2)
    logits = queries @ keys.mT
    return (logits if bias is None else logits + bias).softmax(-1) @ values
