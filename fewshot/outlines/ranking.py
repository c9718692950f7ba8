"""The small shipped models that rank outlines. `benchmarks.fit_outlines` fits them, on COCO's validation photos."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from fewshot.storage.places import bundled


class Ranker(NamedTuple):
    """A network with one hidden layer, from an outline's traits to a logit."""

    hidden: Tensor  # [units, traits]
    hidden_bias: Tensor
    out: Tensor  # [units]
    out_bias: Tensor

    def logits(self, traits: Tensor) -> Tensor:
        return F.gelu(F.linear(traits, self.hidden, self.hidden_bias)) @ self.out + self.out_bias


class Rankers(NamedTuple):
    thingness: Tensor  # [width + 1]: a linear map from a patch to its chance of lying in some thing's box
    alone: Ranker  # whether an outline is a whole thing
    clicked: Ranker  # which of a photo's outlines a click meant, by a softmax
    heated: Ranker  # whether an outline is one whole thing of the class that a heat map shows


def weights_path() -> Path:
    return bundled("checkpoints") / "finding" / "outlines.safetensors"


@cache
def shipped_rankers() -> Rankers:
    stored = load_file(weights_path())
    rankers = (Ranker(*(stored[f"{name}.{part}"] for part in Ranker._fields)) for name in Rankers._fields[1:])
    return Rankers(stored["thingness"], *rankers)


def thingness_of(grid: Tensor, weights: Tensor) -> Tensor:
    """[rows, columns], from patches [rows, columns, width]."""
    return (grid @ weights[:-1] + weights[-1]).clamp(0, 1)
