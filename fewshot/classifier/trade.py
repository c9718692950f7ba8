"""The trade between catching faults and keeping good photos, on the photos that a user has labelled."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import stdtrit
from torch import Tensor

from fewshot.errors import InputError
from fewshot.tasks.examples import FEWEST_FAULTY, FEWEST_GOOD

_LEAST_SPREAD = 0.5  # of the fault scores, so that a few that happen to agree promise nothing


class Tally(NamedTuple):
    """What one threshold makes of the labelled photos."""

    caught: int
    faulty: int
    kept: int
    good: int

    def __str__(self) -> str:
        kept = f"keeps {self.kept:,} of your {self.good:,} good photos"
        return f"catches {self.caught:,} of your {self.faulty:,} faulty photos and {kept}" if self.faulty else kept


@dataclass(frozen=True)
class Trade:
    """The fault scores of the `good` and the `faulty` examples, each judged by the others. Above a threshold is faulty.

    A threshold allows for where the next photo may fall, given that so few have been seen.
    """

    good: Tensor
    faulty: Tensor

    def keeping(self, share: float) -> float:
        """The threshold that keeps this share of good photos."""
        if len(self.good) < FEWEST_GOOD:
            raise InputError(f"Keeping a share of the good photos needs at least {FEWEST_GOOD} good examples.")
        return math.inf if share == 1 else _upper_bound(self.good, share)

    def catching(self, share: float) -> float:
        """The threshold that catches this share of faulty photos."""
        if len(self.faulty) < FEWEST_FAULTY:
            raise InputError(
                f"Catching a share of the faults needs at least {FEWEST_FAULTY} faulty examples, "
                f"and there {'is' if len(self.faulty) == 1 else 'are'} {len(self.faulty)}."
            )
        return -_upper_bound(-self.faulty, share)

    def at(self, threshold: float) -> Tally:
        caught, kept = int((self.faulty >= threshold).sum()), int((self.good <= threshold).sum())
        return Tally(caught, len(self.faulty), kept, len(self.good))


def _upper_bound(scores: Tensor, share: float) -> float:
    """Student's prediction bound, or the scores' own quantile where they have a longer tail."""
    count = len(scores)
    spread = max(float(scores.std()), _LEAST_SPREAD) * (1 + 1 / count) ** 0.5
    own = float(scores.quantile(share, interpolation="higher" if count * (1 - share) >= 1 else "linear"))
    return max(float(scores.mean()) + float(stdtrit(count - 1, share)) * spread, own)
