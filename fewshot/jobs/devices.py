"""The devices that jobs can run on, with their names and free memory."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil


class Device(NamedTuple):
    id: str
    name: str
    free: int  # bytes
    total: int

    @property
    def details(self) -> str:
        return f"{self.name}, {self.free / 1e9:.0f} of {self.total / 1e9:.0f} GB free"


def processor() -> Device:
    memory = psutil.virtual_memory()
    return Device("cpu", f"{os.cpu_count()} cores", memory.available, memory.total)


def accelerators() -> list[Device]:
    """Asked of a short-lived process, since asking a card for its memory takes some of it for good."""
    import torch

    if not (torch.cuda.device_count() or torch.backends.mps.is_available()):
        return []
    with suppress(subprocess.SubprocessError):
        answer = subprocess.run([sys.executable, "-P", __file__], capture_output=True, check=True, timeout=120)
        return [Device(*fields) for fields in json.loads(answer.stdout.splitlines()[-1])]
    return []


def _probe() -> list[Device]:
    import torch

    found = []
    for index in range(torch.cuda.device_count()):
        card, free = torch.cuda.get_device_properties(index), 0
        with suppress(RuntimeError):  # a full card has no room even for the question
            free = torch.cuda.mem_get_info(index)[0]
        found.append(Device(f"cuda:{index}", card.name, free, card.total_memory))
    return found + [processor()._replace(id="mps", name="Apple GPU")] * torch.backends.mps.is_available()


if __name__ == "__main__":
    print(json.dumps(_probe()))
