"""The device, the number type and the kernels that suit this machine."""

import math
import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.errors import InputError

_DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_ONEDNN_BF16 = _ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported()
_CACHED_LOGITS = 2**20  # about as many as stay in a core's cache
_FUSED_BF16_ON_CPU = torch.cpu._is_amx_tile_supported()


def pick_device(name: str | None = None) -> torch.device:
    """`name`, else FEWSHOT_DEVICE, else CUDA, Apple's MPS or the CPU, whichever is there first."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = name or os.environ.get("FEWSHOT_DEVICE") or present[0]
    if name not in present and f"{name}:0" not in present:
        raise InputError(f"There is no device {name!r}. This machine has: {', '.join(present)}.")
    return torch.device(name if name in present else f"{name}:0")


def pick_precision(device: torch.device, precision: str | None = None, mostly_convolutions: bool = False) -> str:
    """`precision`, else FEWSHOT_PRECISION, else the quickest.

    On x86, int8 is quicker than fp32. Against bf16 it is worth its rounding only for large convolutions.
    """
    floats, has_int8 = _native_floats(device), device.type == "cpu" and _ONEDNN
    quickest = "int8" if has_int8 and (floats == "fp32" or mostly_convolutions) else floats
    precision = precision or os.environ.get("FEWSHOT_PRECISION") or quickest
    if precision not in ("int8", *_DTYPES):
        raise InputError(f"The precision is int8, bf16 or fp32, not {precision!r}.")
    if precision == "int8" and not has_int8:
        raise InputError("int8 needs an x86 processor with AVX2 as the device. Choose bf16 or fp32.")
    return precision


def pick_floats(device: torch.device, precision: str | None = None) -> str:
    """The same for work that needs floats, such as training, and for the layers that int8 leaves alone."""
    precision = pick_precision(device, precision)
    return _native_floats(device) if precision == "int8" else precision


def pick_dtype(device: torch.device, precision: str | None = None) -> torch.dtype:
    return _DTYPES[pick_floats(device, precision)]


def _native_floats(device: torch.device) -> str:
    """bf16 only where the hardware has it: emulated, it is slow."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp32"
    return "bf16" if device.type == "cpu" and _ONEDNN_BF16 and torch.cpu._is_avx512_bf16_supported() else "fp32"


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
    has_kernel = x.is_cpu and {torch.float32: _ONEDNN, torch.bfloat16: _ONEDNN_BF16}.get(x.dtype)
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
