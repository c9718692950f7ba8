"""What the two families of encoder have in common."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class Network(nn.Module, ABC):
    """Normalised pixels [images, 3, size, size] to sets [images, mappers, dim]."""

    dim: int
    mapper_names: list[str]

    @abstractmethod
    def attention(self, pixels: Tensor) -> list[Tensor]:
        """Per mapper, how much it attends to each position: [images, height, width], summing to 1."""

    @abstractmethod
    def prepare(self, dtype: torch.dtype, int8: bool = False) -> None:
        """Turn into the quickest form for inference, for good. Gradients still reach the pixels, by way of floats."""
