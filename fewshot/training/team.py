"""The processes that torchrun starts for one run, or a team of one without it. Only tensors pass between them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fewshot.runtime.devices import pick_device
from fewshot.training.settings import under_torchrun

_PATIENCE = timedelta(hours=6)  # the others wait while one decodes a large data set


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def follow(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite tensors with the leader's."""
        for tensor in tensors if self.size > 1 else ():
            dense = tensor.contiguous()
            dist.broadcast(dense, 0)
            tensor.copy_(dense)

    def agree(self, *values: float) -> list[float]:
        """The leader's values."""
        self.follow([shared := torch.tensor(values, dtype=torch.float64)])
        return shared.tolist()

    def share(self, data: bytes) -> bytes:
        """The leader's bytes, since machines need not share a disk."""
        if self.size == 1 or not (length := int(self.agree(len(data))[0])):
            return data if self.leads else b""
        shared = torch.frombuffer(bytearray(data if self.leads else length), dtype=torch.uint8)
        self.follow([shared])
        return shared.numpy().tobytes()

    def wrap(self, module: nn.Module) -> nn.Module:
        """Averages gradients over the team. Batch norms keep to their own process until validation."""
        return DistributedDataParallel(module, broadcast_buffers=False) if self.size > 1 else module


@contextmanager
def assemble(devices: tuple[str, ...]) -> Iterator[Team]:
    """Under torchrun, a machine's n-th process takes the n-th of `devices`, or card n if only one is named."""
    device = pick_device(devices[0])
    rank, size = (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if under_torchrun() else (0, 1)
    if device.type == "cuda":
        if size > 1 and int(os.environ["LOCAL_WORLD_SIZE"]) > 1:
            place = int(os.environ["LOCAL_RANK"])
            device = pick_device(devices[place] if len(devices) > max(place, 1) else f"cuda:{place}")
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
    if size > 1:
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    yield Team(device, rank, size)
    if size > 1:  # not after an error: the others may be waiting on this process, and torchrun ends them
        dist.destroy_process_group()
