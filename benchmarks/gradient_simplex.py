"""The simplex paper's own solver, as its text describes it: the reference for speed and for tests."""

import torch
from torch import Tensor

from fewshot.simplex.solver import penalty


def descend(features: Tensor, k: int, lam: float, rounds: int = 150, steps: int = 5) -> Tensor:
    """The objective per crop, [images], after gradient descent on the weights through a softmax.

    The step size, momentum and loss scale are those of the authors' scripts.
    """
    images, crops, _ = features.shape
    generator = torch.Generator().manual_seed(0)
    vertices = features[:, torch.randperm(crops, generator=generator)[:k]]
    logits = torch.randn(images, crops, k, generator=generator).requires_grad_()
    optimiser = torch.optim.SGD([logits], lr=0.1, momentum=0.8)
    regulariser = penalty(crops, k, lam) * (torch.eye(k) - 1 / k)
    for _ in range(rounds):
        for _ in range(steps):
            optimiser.zero_grad()
            (torch.nn.functional.mse_loss(logits.softmax(-1) @ vertices, features) * 10_000 * images).backward()
            optimiser.step()
        weights = logits.detach().softmax(-1)
        vertices = torch.linalg.solve(weights.mT @ weights + regulariser, weights.mT @ features)
    error = (weights @ vertices - features).square().sum((1, 2))
    return (error + (regulariser * (vertices @ vertices.mT)).sum((1, 2))) / crops
