"""From the prototypes' scores to probabilities, and to "none of these". evaluation/calibrating.py fits them.

How far scores can be trusted depends on the task: on its number of classes and examples, and on how
alike its classes are. Both models are linear in a few such terms.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewshot.errors import check_choice, check_number
from fewshot.matching.names import SET_METRICS

KEEP_LEVELS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.999)
TABLE = "calibration"  # in a checkpoint's tuning
OF_MEANS = "mean"  # in that table: for the cosine of the mappers' means
MOST_CLASSES, MOST_SHOTS = 30, 10  # the models were fitted up to here, and are held level beyond


def task_terms(likeness: Tensor, shots: Tensor, classes: int) -> Tensor:
    """[..., 7] from the classes' likeness and a number of examples, which broadcast together."""
    likeness, noise = torch.broadcast_tensors(likeness, 1 - 1 / shots.clamp(max=MOST_SHOTS))
    one, crowd = torch.ones_like(likeness), 1 / min(classes, MOST_CLASSES)
    return torch.stack([one, noise, one * crowd, likeness, likeness**2, likeness * noise, likeness * crowd], -1)


def query_terms(best: Tensor, terms: Tensor) -> Tensor:
    """[..., 9]: the task's terms and the query's best score, which says more where classes are alike."""
    terms = terms.expand(*best.shape, terms.shape[-1])
    return torch.cat([terms, best[..., None], best[..., None] * terms[..., 3:4]], -1)


@dataclass(frozen=True)
class Calibration:
    sharpness: list[float]  # the logarithm of what scores are multiplied by before the softmax
    typical: list[float]  # the best score that a real member gets
    spread: list[float]  # the logarithm of that score's deviation
    cutoffs: list[float]  # in deviations from typical, the score that keeps each of KEEP_LEVELS of members

    def __post_init__(self) -> None:
        for name, count in {"sharpness": 9, "typical": 7, "spread": 7, "cutoffs": len(KEEP_LEVELS)}.items():
            check_choice(f"length of the calibration's {name}", len(getattr(self, name)), [count])
            for value in getattr(self, name):
                check_number(f"The calibration's {name}", value, -1e4, 1e4)

    @classmethod
    def of(cls, tuning: dict[str, Any], metric: str) -> "Calibration | None":
        """A checkpoint's calibration. A crop metric that has none borrows that of concat, which it resembles."""
        table = tuning.get(TABLE, {})
        fields = table.get(metric) or table.get("concat")
        return cls(*(fields[name] for name in cls.__dataclass_fields__)) if fields else None

    @classmethod
    def for_learner(cls, tuning: dict[str, Any], metric: str) -> "Calibration":
        """The learner reads the mappers' mean. A checkpoint has an entry for that if its metrics score otherwise."""
        has_own = metric in SET_METRICS and OF_MEANS in tuning.get(TABLE, {})
        return cls.of(tuning, OF_MEANS if has_own else metric) or UNCALIBRATED

    def scale(self, best: Tensor, terms: Tensor) -> Tensor:
        return _grown(query_terms(best, terms) @ torch.tensor(self.sharpness))

    def typical_score(self, terms: Tensor) -> Tensor:
        return terms @ torch.tensor(self.typical)

    def membership(self, best: Tensor, terms: Tensor) -> Tensor:
        """How a best score compares with a real member's, in deviations."""
        return (best - self.typical_score(terms)) / _grown(terms @ torch.tensor(self.spread))

    def cutoff(self, keep: float) -> float:
        """The membership below which an image is "none of these", if that is to keep this share of members."""
        return -np.inf if keep == 1 else float(np.interp(keep, KEEP_LEVELS, self.cutoffs))


# For a checkpoint that was never calibrated: a plain softmax, and nothing is refused.
UNCALIBRATED = Calibration([3.0] + [0.0] * 8, [0.0] * 7, [0.0] * 7, [-9.0] * len(KEEP_LEVELS))


def _grown(logarithm: Tensor) -> Tensor:
    return logarithm.clamp(-12, 12).exp()
