"""Ridge regression, which weighs the directions that tell a task's classes apart."""

import torch
from torch import Tensor

_LEAST_FREEDOM = 1e-6


class Ridge:
    """From `vectors` [rows, dim], each with a penalty [rows]: the higher it is, the less that row counts."""

    def __init__(self, vectors: Tensor, penalties: Tensor) -> None:
        self.vectors = vectors
        rows, dim = vectors.shape
        if rows <= dim:
            self._solver = torch.linalg.solve(vectors @ vectors.T + penalties.diag(), vectors).T
        else:  # the same matrix, at a cost that grows only in step with the rows
            weighed = vectors.T / penalties
            self._solver = torch.linalg.solve(weighed @ vectors + torch.eye(dim), weighed)
        leverage = (vectors * self._solver.T).sum(1)
        self._own_share = leverage / (1 - leverage).clamp(min=_LEAST_FREEDOM)

    def weights(self, targets: Tensor) -> Tensor:
        """[rows, outputs] to [dim, outputs]."""
        return self._solver @ targets

    def own_effect(self, targets: Tensor) -> Tensor:
        """What each row's prediction owes to that row itself, and would lose if it were left out: [rows, outputs]."""
        return (targets - self.vectors @ self.weights(targets)) * self._own_share[:, None]

    def with_more_rows(
        self, weights: Tensor, vectors: Tensor, targets: Tensor, penalties: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The weights [dim, outputs] that a fit with a few more rows gives, and those rows' duals [rows, outputs]."""
        unexplained = vectors.T - self._solver @ (self.vectors @ vectors.T)
        duals = torch.linalg.solve(vectors @ unexplained + penalties.diag(), targets - vectors @ weights)
        return weights + unexplained @ duals, duals
