"""Maps, found in closed form, that shrink the directions in which images of one class differ."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.encoders.network import Network
from fewshot.matching.metrics import class_means


def whitened_heads(
    network: Network, sets: list[tuple[Tensor, Tensor]], ridges: Sequence[Mapping[str, float]]
) -> list[dict[str, Tensor]]:
    """The head's weights for each of `ridges`, from the backbone's features and labels of equally weighed data sets."""
    heads: list[dict[str, Tensor]] = [{} for _ in ridges]
    for name, part in network.parts.items():
        parts, dim = (
            [(features[..., part], labels) for features, labels in sets],
            getattr(network, f"{name}_map").shape[1],
        )
        centre = torch.stack([features.mean((0, 1)) for features, _ in parts]).mean(0)
        residuals = ((features - class_means(features, labels)[labels]).flatten(0, 1) for features, labels in parts)
        values, vectors = torch.linalg.eigh(sum(r.T @ r / r.square().sum() for r in residuals))
        for head, ridge in zip(heads, ridges, strict=True):
            whiten = vectors * (values / values.mean() + ridge[name]) ** -0.5 @ vectors.T
            if dim < len(whiten):
                whole = torch.cat([F.normalize((features[:, 0] - centre) @ whiten, dim=-1) for features, _ in parts])
                whiten = whiten @ torch.linalg.eigh(whole.T @ whole)[1][:, -dim:]
            head |= {f"{name}_centre": centre, f"{name}_map": whiten}
    return heads
