"""The quickest form of each heavy operation on this machine."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
ONEDNN_BF16 = ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported()
_CACHED_LOGITS = 2**20  # about as many as stay in a core's cache
_FUSED_BF16_ON_CPU = torch.cpu._is_amx_tile_supported()


def keep_freed_memory() -> None:
    """Spare each batch thousands of page faults.

    glibc hands freed memory back to the system above twice the largest block that it has seen freed, up to
    32 MB. Freeing one such block, never touched, lets a batch's activations be reused. Elsewhere it does nothing.
    """
    np.empty(31 * 2**20, np.uint8)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """F.linear, and the activation after it.

    On x86, oneDNN's kernel, which torch.compile would pick, adds the bias and the activation in the same
    pass, and in fp32 has twice the speed of F.linear on AMD processors. It has no gradient and no ONNX form.
    """
    has_kernel = x.is_cpu and {torch.float32: ONEDNN, torch.bfloat16: ONEDNN_BF16}.get(x.dtype)
    is_traced = x.requires_grad or weight.requires_grad or torch.compiler.is_compiling()
    if has_kernel and not is_traced and x.dtype == weight.dtype and x.numel():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu" if gelu else "none", [], "none")
    return F.gelu(F.linear(x, weight, bias)) if gelu else F.linear(x, weight, bias)


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """softmax(queries · keys + bias) · values, over [batch, heads, tokens, dim]. The caller scales."""
    if not queries.is_cpu or queries.dtype != torch.bfloat16 or _FUSED_BF16_ON_CPU:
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
