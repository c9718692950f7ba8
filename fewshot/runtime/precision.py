"""The number types that suit a device."""

import os
from importlib.util import find_spec

import torch

from fewshot.errors import InputError
from fewshot.runtime.int8 import has_int8
from fewshot.runtime.kernels import has_bf16

_DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}


def pick_precision(device: torch.device, precision: str | None = None, prefers_int8: bool = False) -> str:
    """`precision`, else FEWSHOT_PRECISION, else the quickest.

    On x86, int8 is quicker than fp32. Against bf16 it is worth its rounding only for some networks.
    """
    floats, can_round = _native_floats(device), device.type == "cpu" and has_int8() and find_spec("openvino")
    quickest = "int8" if can_round and (floats == "fp32" or prefers_int8) else floats
    precision = precision or os.environ.get("FEWSHOT_PRECISION") or quickest
    if precision not in ("int8", *_DTYPES):
        raise InputError(f"The precision is int8, bf16 or fp32, not {precision!r}.")
    if precision == "int8" and not can_round:
        raise InputError("int8 needs an x86 processor with AVX2 as the device, and OpenVINO. Choose bf16 or fp32.")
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
    return "bf16" if device.type == "cpu" and has_bf16() else "fp32"
