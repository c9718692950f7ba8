"""What training minimises, all in fp32."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def episode_loss(logits: Tensor, per_class: int) -> Tensor:
    """Cross-entropy over all the 1-shot episodes in a batch, with each class's k-th image as the example in turn.

    `logits` [images, images] scores each image against each, in a batch that is ordered class by class.
    """
    way = len(logits) // per_class
    grid = logits.view(way, per_class, way, per_class).log_softmax(2)  # [class, query, class, example]
    right = grid.diagonal(dim1=0, dim2=2).mean(-1)  # [query, example]
    return -(right.sum() - right.diagonal().sum()) / (per_class * (per_class - 1))


def ranking_loss(logits: Tensor, teacher: Tensor) -> Tensor:
    """How far each image's ranking of the others is from the teacher's (a Kullback-Leibler divergence)."""
    itself = torch.eye(len(logits), device=logits.device) * 1e4
    ours, theirs = (logits - itself).log_softmax(-1), (teacher - itself).log_softmax(-1)
    return F.kl_div(ours, theirs, reduction="batchmean", log_target=True)


def overlap_loss(attention: Sequence[Tensor], limit: float) -> Tensor | float:
    """How far the attention of two mappers of a block overlaps beyond a cosine of `limit`, on average.

    `attention` holds a block's [images, mappers, positions] each.
    """
    excesses = []
    for block in attention:
        if (count := block.shape[1]) > 1:
            unit = F.normalize(block.float(), dim=-1)
            excess = F.relu(unit @ unit.mT - limit).triu(1)
            excesses.append(excess.sum((1, 2)).mean() * 2 / (count * (count - 1)))
    return torch.stack(excesses).mean() if excesses else 0.0
