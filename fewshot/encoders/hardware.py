"""The device, the number type and the attention kernel that suit this machine."""

import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.errors import InputError


def pick_device(name: str | None = None) -> torch.device:
    """`name`, else FEWSHOT_DEVICE, else CUDA, Apple's MPS or the CPU, whichever is there first."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = name or os.environ.get("FEWSHOT_DEVICE") or present[0]
    if name not in present and f"{name}:0" not in present:
        raise InputError(f"There is no device {name!r}. This machine has: {', '.join(present)}.")
    return torch.device(name if name in present else f"{name}:0")


def pick_dtype(device: torch.device, precision: str | None = None) -> torch.dtype:
    """`precision`, else FEWSHOT_PRECISION, else bf16 where the hardware has it: emulated, it is slow."""
    precision = precision or os.environ.get("FEWSHOT_PRECISION")
    if precision is None:
        if device.type == "cuda":
            native = torch.cuda.get_device_capability(device)[0] >= 8
        else:
            native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        precision = "bf16" if native else "fp32"
    if precision not in ("bf16", "fp32"):
        raise InputError(f"The precision is bf16 or fp32, not {precision!r}.")
    return torch.bfloat16 if precision == "bf16" else torch.float32


def keep_freed_memory() -> None:
    """Spare each batch thousands of page faults.

    glibc hands freed memory back to the system above twice the largest block that it has seen freed, up to
    32 MB. Freeing one such block, never touched, lets a batch's activations be reused. Elsewhere it does nothing.
    """
    np.empty(31 * 2**20, np.uint8)


_FUSED_BF16_ON_CPU = torch.cpu._is_amx_tile_supported()
_ONEDNN_TYPES: tuple[torch.dtype, ...] = ()
if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
    _ONEDNN_TYPES = (torch.float32, *[torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported())


def linear(x: Tensor, weight: Tensor, bias: Tensor, gelu: bool = False) -> Tensor:
    """A frozen linear layer, and its activation.

    On x86, oneDNN's kernel, which torch.compile would pick, adds the bias and the activation in the same
    pass, and in fp32 has twice the speed of F.linear on AMD processors. It has no gradient and no ONNX form.
    """
    plain = x.requires_grad or x.dtype != weight.dtype or torch.compiler.is_compiling()
    if x.is_cpu and x.dtype in _ONEDNN_TYPES and not plain:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu" if gelu else "none", [], "none")
    return F.gelu(F.linear(x, weight, bias)) if gelu else F.linear(x, weight, bias)


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """softmax(queries · keys + bias) · values, over [batch, heads, tokens, dim]. The caller scales."""
    if queries.is_cpu and queries.dtype == torch.bfloat16 and not _FUSED_BF16_ON_CPU:
        # Without AMX, torch's fused kernel takes almost three times as long as two bf16 products.
        logits = queries @ keys.mT
        return (logits if bias is None else logits + bias).softmax(-1) @ values
    return F.scaled_dot_product_attention(queries, keys, values, bias, scale=1.0)
