"""The device that suits this machine, and what each kind needs."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from fewshot.errors import FewshotError, InputError
from fewshot.runtime.workers import PerProcess

_mps_lock = PerProcess(threading.RLock)


def pick_device(name: str | None = None) -> torch.device:
    """`name`, else FEWSHOT_DEVICE, else CUDA, Apple's MPS or the CPU, whichever works first."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if not (name := name or os.environ.get("FEWSHOT_DEVICE")):
        return torch.device(next(one for one in present if not device_fault(one)))
    if (full := name if name in present else f"{name}:0") not in present:
        raise InputError(f"There is no device {name!r}. This machine has: {', '.join(present)}.")
    if fault := device_fault(full):
        raise InputError(f"{fault} Choose another device, such as cpu.")
    return torch.device(full)


@cache
def device_fault(name: str) -> str | None:
    """Why a card can't be used. The driver also counts those that CUDA can't start, or has no kernels for."""
    try:
        if name.startswith("cuda"):
            torch.ones(1, device=name).add(1).item()
    except (RuntimeError, AssertionError) as error:
        fault = f"The GPU {name} can't be used: {str(error).strip().partition(chr(10))[0][:300].rstrip('.')}."
        logging.getLogger("fewshot").warning("%s It is passed over.", fault)
        return fault
    return None


def idle_gpus(chosen: torch.device) -> list[str]:
    """Why the work is on the CPU of a machine that has cards, unless the user asked for that."""
    cards = range(torch.cuda.device_count() * (chosen.type == "cpu" and not os.environ.get("FEWSHOT_DEVICE")))
    return [fault for index in cards if (fault := device_fault(f"cuda:{index}"))]


def device_lock(device: torch.device) -> "PerProcess[threading.RLock]":
    """For one network. On MPS all share one, since two threads there abort the process (pytorch issue 197805)."""
    return _mps_lock if device.type == "mps" else PerProcess(threading.RLock)


def image_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is quicker, but on MPS it gives BatchNorm wrong gradients (pytorch issue 175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


@contextmanager
def memory_guard() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        raise FewshotError(
            "The GPU ran out of memory. Close other programs that use it, or set FEWSHOT_DEVICE=cpu."
        ) from error
