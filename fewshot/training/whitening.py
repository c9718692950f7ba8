"""Maps, found in closed form, that shrink the directions in which images of one class differ."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.matching.metrics import class_means


def whitening(sets: list[tuple[Tensor, Tensor]], ridge: float, dim: int) -> tuple[Tensor, Tensor]:
    """A centre and a [width, dim] map from (features, labels) per data set, each counting equally."""
    centre = torch.stack([features.mean((0, 1)) for features, _ in sets]).mean(0)
    residuals = [(features - class_means(features, labels)[labels]).flatten(0, 1) for features, labels in sets]
    values, vectors = torch.linalg.eigh(sum(r.T @ r / r.square().sum() for r in residuals))
    whiten = vectors * (values / values.mean() + ridge) ** -0.5 @ vectors.T
    if dim == len(whiten):
        return centre, whiten
    whole = torch.cat([F.normalize((features[:, 0] - centre) @ whiten, dim=-1) for features, _ in sets])
    return centre, whiten @ torch.linalg.eigh(whole.T @ whole)[1][:, -dim:]
