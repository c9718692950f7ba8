"""The device that suits this machine."""

import os

import torch

from fewshot.errors import InputError


def pick_device(name: str | None = None) -> torch.device:
    """`name`, else FEWSHOT_DEVICE, else CUDA, Apple's MPS or the CPU, whichever is there first."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = name or os.environ.get("FEWSHOT_DEVICE") or present[0]
    if name not in present and f"{name}:0" not in present:
        raise InputError(f"There is no device {name!r}. This machine has: {', '.join(present)}.")
    return torch.device(name if name in present else f"{name}:0")
