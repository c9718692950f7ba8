"""The number types that suit a device."""

import os

import torch

from fewshot.errors import InputError
from fewshot.runtime.kernels import ONEDNN, ONEDNN_BF16

_DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}


def pick_precision(device: torch.device, precision: str | None = None, mostly_convolutions: bool = False) -> str:
    """`precision`, else FEWSHOT_PRECISION, else the quickest.

    On x86, int8 is quicker than fp32. Against bf16 it is worth its rounding only for large convolutions.
    """
    floats, has_int8 = _native_floats(device), device.type == "cpu" and ONEDNN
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
    return "bf16" if device.type == "cpu" and ONEDNN_BF16 and torch.cpu._is_avx512_bf16_supported() else "fp32"
