"""Class names as evidence, each counting as far as the examples bear it out.

The names' scores are the ridge regression's prior mean, so the examples correct what the names get wrong. Their
weight is its least-squares estimate, shut off unless the names fit the examples better than chance would.
The constants are for SigLIP 2's cosines, and were chosen on validation classes.
"""

import torch
from torch import Tensor

from fewshot.classifier.ridge import Ridge

NAME_ALONE = 6.0  # the weight of a class that has no example
LOGITS = 100.0  # per unit of cosine, where no class has one
TYPICAL, SPREAD = 0.095, 0.02  # the cosine that most members reach with their name, and its deviation

CENTRING = 0.7  # the share of a name's mean over the examples that is taken off it
_SHRINK, _PRIOR, _MOST = 0.8, 3e-4, 25.0
_BY_CHANCE = 1.3  # deviations that the right pairing of names and classes must stand above a random one
_CLEAR = 0.03  # or the lead of the right names, which is all that two classes can show
_BEATEN = 0.02  # by this much, a name that fits another class, or loses to another name, is dropped
_SHOWN_FROM = 0.5


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(-1, keepdim=True)


class Naming:
    """From each example's cosine with each name, and its class as one-hot `targets`: [examples, classes] both."""

    def __init__(self, cosines: Tensor, targets: Tensor, ridge: Ridge) -> None:
        sizes = targets.sum(0)
        filled, classes = sizes > 0, len(sizes)
        means = (targets.T @ cosines)[filled] / sizes[filled, None]  # [classes with examples, names]
        own = torch.eye(classes, dtype=torch.bool)[filled]
        usual = means.sum(0) / classes * (len(means) > 1)
        self._offset, self.weights = CENTRING * usual, torch.ones(classes)
        self.own_cosine = self.lead = 0.0
        if len(means) and classes > 1:
            leads = _centred(means - usual)
            others = leads.masked_fill(own, -1)
            rivals = torch.minimum(others.amax(1), others.amax(0)[filled] if len(means) > 1 else others.amax(1))
            self.weights = torch.zeros(classes).masked_scatter(
                filled, ((leads[own] - rivals + _BEATEN) / 0.008).sigmoid()
            )
            self.own_cosine, self.lead = float(means[own].mean()), float(leads[own].mean()) * classes / (classes - 1)
            deviations = (
                leads[own].mean() * max(len(means) - 1, 1) ** 0.5 / leads.square().mean().sqrt().clamp(min=1e-9)
            )
            gate = torch.tensor([3 * (deviations - _BY_CHANCE), (self.lead - _CLEAR) / 0.006]).max().sigmoid()
            duals = ridge.duals(evidence := self.evidence(cosines))
            doubt = _PRIOR * (ridge.freedom / ridge.penalties).sum()
            estimate = (duals * targets).sum() / ((duals * evidence).sum() + doubt)
            self.weights = self.weights * gate * (_SHRINK * estimate).clamp(0, _MOST)
        self.weights = self.weights.masked_fill(~filled, NAME_ALONE)
        self.weight = float(self.weights[filled].sum()) / max(len(means), 1)

    @property
    def in_use(self) -> Tensor:
        """For each class, whether its name counts enough to say so."""
        return self.weights > _SHOWN_FROM

    def evidence(self, cosines: Tensor) -> Tensor:
        """[..., classes], on the scale of the ridge regression's targets."""
        return _centred(self.weights * _centred(cosines - self._offset))
