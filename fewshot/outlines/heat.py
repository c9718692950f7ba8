"""Class maps: a ridge regression from a patch to whether it lies in a box of each class."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.outlines.boxes import coverage

_PENALTY = 3.0  # in units of a feature's mean variance


class ClassMaps(NamedTuple):
    weights: Tensor  # [width, classes]
    bias: Tensor  # [classes]

    @classmethod
    def fit(cls, patches: Tensor, shares: Tensor) -> Self:
        """From `patches` [patches, width] and their `class_shares`."""
        mean = patches.mean(0)
        centred = patches - mean
        weights = ridge(centred.T @ centred, centred.T @ shares, _PENALTY)
        return cls(weights, shares.mean(0) - mean @ weights)

    def heat(self, grid: Tensor) -> Tensor:
        """[classes, rows, columns] between 0 and 1, from patches [rows, columns, width]."""
        return (grid @ self.weights + self.bias).clamp(0, 1).permute(2, 0, 1)


def class_shares(boxes: Tensor, labels: Tensor, classes: int, rows: int, columns: int) -> Tensor:
    """How much of each patch lies in a box of each class: [patches, classes]."""
    one_hot = F.one_hot(labels, classes).float()
    return (coverage(boxes, rows, columns).flatten(1).T @ one_hot).clamp(max=1)


def ridge(gram: Tensor, moments: Tensor, penalty: float) -> Tensor:
    """(XᵀX + λI)⁻¹ XᵀY, from XᵀX and XᵀY. λ is `penalty` times the mean of the diagonal."""
    strength = penalty * gram.diagonal().mean() + 1e-6  # a plain photo's patches may all be the same
    return torch.cholesky_solve(moments, torch.linalg.cholesky(gram + strength * torch.eye(len(gram))))
