"""A task with a good class: the patch distance and the learner's logits as one fault score, and a verdict from it."""

import copy
import math
from typing import Self

import torch
from torch import Tensor

from fewshot.classifier.faults import PatchDistance
from fewshot.classifier.trade import Trade
from fewshot.learner.parameters import Parameters, shipped_parameters
from fewshot.tasks.settings import DEFAULT_KEEP

_MOST_LEAD = 4.0  # in log-odds: however sure the learner is, a large enough patch distance outweighs it
_MOST_SHOTS = 20  # faulty examples, beyond which the weights stay as they are
_FEW_STRANGERS, _LEAST_THRESHOLD = 6, 0.5  # in a task of one class: see `Inspection.usual_threshold`


def fault_scores(deviations: Tensor, logits: Tensor, good: int, faulty_shots: int, parameters: Parameters) -> Tensor:
    """The log-odds [photos] of a fault, from the patch distance's `deviations` and the learner's `logits`."""
    terms = {"faulty_shots": math.log(min(max(faulty_shots, 1), _MOST_SHOTS))}
    lead = _others(logits, good) - logits[:, good]
    return (
        parameters.positive("patch_weight", terms) * deviations
        + parameters.positive("fault_lead_weight", terms) * _MOST_LEAD * (lead / _MOST_LEAD).tanh()
        + parameters.linear("fault_offset", terms)
    )


class Inspection:
    """`places` [rows, places, dim] are of these `rows` among the examples and strangers, and `is_good` [rows].

    `good` is the good class's index. `catch` or `keep_good` sets the threshold. Call `fitted` before anything else.
    """

    trade: Trade
    _has_rivals: bool  # whether there is any class but the good one
    _thresholds: dict[float, float]

    def __init__(
        self, places: Tensor, rows: Tensor, is_good: Tensor, good: int, catch: float | None, keep_good: float | None
    ) -> None:
        self._rows, self._is_good, self._good, self._catch, self._keep_good = rows, is_good, good, catch, keep_good
        self.distance = PatchDistance(places[is_good])
        self._deviations = torch.zeros(len(rows))
        self._deviations[is_good] = self.distance.left_out
        self._deviations[~is_good] = self.distance.deviations(self.distance.differences(places[~is_good]))
        self._faulty_shots = int((~is_good).sum())

    def fitted(self, left_out: Tensor) -> Self:
        """For a learner that gives the examples, each left out, and then the strangers these logits."""
        other = copy.copy(self)
        other._has_rivals = left_out.shape[1] > 1
        scores = other._fault_scores(self._deviations, left_out[self._rows])
        other.trade = Trade(
            scores[self._is_good][: None if self.distance.gives_verdicts else 0], scores[~self._is_good]
        )
        other._thresholds = {}
        other.threshold(DEFAULT_KEEP)  # which raises InputError if the examples are too few for the aim
        return other

    def threshold(self, keep: float) -> float:
        """The fault score above which a photo is faulty. It is kept, so that an ONNX graph holds a number."""
        if keep not in self._thresholds:
            self._thresholds[keep] = self._find_threshold(keep)
        return self._thresholds[keep]

    def _find_threshold(self, keep: float) -> float:
        if self._catch is not None and self.distance.gives_verdicts:
            return self.trade.catching(self._catch)
        if self._keep_good is not None and self.distance.gives_verdicts:
            return self.trade.keeping(self._keep_good)
        return self.usual_threshold(keep)

    def usual_threshold(self, keep: float) -> float:
        """With no aim, it is at even odds. One class gives no odds, so it keeps the share `keep` of the good photos,
        and strangers move the threshold up to halfway towards themselves.
        """
        if self._has_rivals:
            return 0.0
        if not self.distance.gives_verdicts:
            return -math.inf
        strangers, shift = self.trade.faulty, 0.0
        if len(strangers):
            gap = self.trade.keeping(DEFAULT_KEEP) - max(float(strangers.median()) / 2, _LEAST_THRESHOLD)
            shift = max(gap, 0) * len(strangers) / (len(strangers) + _FEW_STRANGERS)
        return self.trade.keeping(keep) - shift

    def judge(
        self, logits: Tensor, is_member: Tensor, differences: Tensor, keep: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The queries' logits, their scores, which are higher for good photos, and whether each is of any class."""
        faults = self._fault_scores(self.distance.deviations(differences), logits)
        excess = faults - self.threshold(keep)
        if not self._has_rivals:
            return -faults[:, None], -faults, excess <= 0
        is_good = torch.arange(logits.shape[1]) == self._good
        # The good class wins exactly where the photo passes, however many kinds of fault share the rest.
        best_fault = logits.masked_fill(is_good, -torch.inf).amax(1)
        return torch.where(is_good, (best_fault - excess)[:, None], logits), -faults, (excess <= 0) | is_member

    def _fault_scores(self, deviations: Tensor, logits: Tensor) -> Tensor:
        if not self._has_rivals:
            return deviations
        return fault_scores(deviations, logits, self._good, self._faulty_shots, shipped_parameters())


def _others(logits: Tensor, good: int) -> Tensor:
    """The logit of any class but the good one."""
    return torch.cat([logits[:, :good], logits[:, good + 1 :]], 1).logsumexp(1)
