"""Ridge regression on a task's examples, which weighs the directions that tell its classes apart."""

import torch
from torch import Tensor

_PENALTY = 0.5  # with one example a class; chosen on validation classes


class Ridge:
    """From `vectors` [rows, dim], each with a penalty [rows]: the higher it is, the less that row counts."""

    def __init__(self, vectors: Tensor, penalties: Tensor) -> None:
        self.vectors, self.penalties = vectors, penalties
        rows, dim = vectors.shape
        if rows <= dim:
            self._solver = torch.linalg.solve(vectors @ vectors.T + penalties.diag(), vectors).T
        else:  # the same matrix, at a cost that grows only in step with the rows
            weighed = vectors.T / penalties
            self._solver = torch.linalg.solve(weighed @ vectors + torch.eye(dim), weighed)
        self.freedom = (1 - (vectors * self._solver.T).sum(1)).clamp(min=1e-6)  # how little each row is its own guess

    def weights(self, targets: Tensor) -> Tensor:
        """[rows, outputs] to [dim, outputs]."""
        return self._solver @ targets

    def duals(self, targets: Tensor) -> Tensor:
        """Each row's coefficient in the weights: [rows, outputs]."""
        return (targets - self.vectors @ self.weights(targets)) / self.penalties[:, None]

    def left_out(self, targets: Tensor) -> Tensor:
        """What each row would be given by a fit to all the others."""
        return targets - self.duals(targets) * (self.penalties / self.freedom)[:, None]


def spread(vectors: Tensor, targets: Tensor) -> float:
    """One less the mean cosine between examples of different classes. `targets` is one-hot."""
    sizes = targets.sum(0)
    means = (targets.T @ vectors)[sizes > 0] / sizes[sizes > 0, None]
    pairs = len(means) * (len(means) - 1)
    return max(1 - float(means.sum(0).square().sum() - means.square().sum()) / max(pairs, 1), 1e-3)


def usual_penalty(targets: Tensor, spread: float) -> float:
    return _PENALTY * spread / _usual_size(targets) ** (1 / 3)


def crowding(targets: Tensor) -> Tensor:
    """A factor on each row's penalty, so that a class doesn't win by having more examples."""
    return (targets @ targets.sum(0) / _usual_size(targets)).sqrt()


def _usual_size(targets: Tensor) -> float:
    return max(len(targets), 1) / max(int(targets.any(0).sum()), 1)
