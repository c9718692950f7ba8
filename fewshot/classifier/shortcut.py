"""The answers that DINOv2 can give alone, which spare a photo SigLIP: over two thirds of the work.

A second judge sees only DINOv2's part of the sets. It settles a photo if it is sure of the class, and that the photo is
a member. It can be sure and wrong where the names ask about something that it doesn't weigh, such as a colour. So the
names must agree too, on a linear guess at SigLIP's vector. The rule reads nothing else of a set, so the answer is the
same whether or not the rest was in the cache.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.classes import ClassJudge
from fewshot.classifier.naming import CENTRING
from fewshot.classifier.precomputed import Precomputed
from fewshot.classifier.verdicts import Verdicts
from fewshot.encoders.checkpoint import unpack
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import DEFAULT_ENCODER, checkpoint_path
from fewshot.matching.metrics import Rule
from fewshot.matching.names import DEFAULT_METRIC
from fewshot.storage.records import reading
from fewshot.tasks.settings import DEFAULT_KEEP

KIND, VERSION = "shortcut", 1

# Chosen on validation classes.
_SURE = 0.98
_MEMBER = 1.1  # deviations above the line of "none of these"
_NAME_LEAD = 0.01  # of the guess's cosine with the class's name, over every other name


class Guess(NamedTuple):
    """What benchmarks/fit_shortcut.py fits for the default encoder."""

    fingerprint: str  # of the checkpoint
    tuning: dict[str, Any]  # of the second judge
    weight: Tensor
    bias: Tensor


def guess_path() -> Path:
    return checkpoint_path(DEFAULT_ENCODER).with_suffix(".shortcut.safetensors")


@cache
def _shipped() -> Guess:
    with reading(KIND, name := str(guess_path())):
        fields, tensors = unpack(KIND, VERSION, guess_path().read_bytes(), name)
        return Guess(fields["fingerprint"], fields["tuning"], tensors["weight"].float(), tensors["bias"])


def early(encoder: Encoder, sets: Tensor) -> Tensor:
    """Without the late part, at length 1."""
    late = encoder.network.late
    assert late is not None
    return F.normalize(torch.cat([sets[..., : late.start], sets[..., late.stop :]], -1), dim=-1)


def has_shortcut(judge: ClassJudge) -> bool:
    """It was measured for the default encoder, metric and learning, with an example of every class."""
    method = judge.method
    if not (method.reads_text and method.metric == DEFAULT_METRIC and judge.regresses and judge.filled.all()):
        return False
    return method.encoder.checkpoint.fingerprint() == _shipped().fingerprint


class Shortcut:
    def __init__(self, judge: ClassJudge, strangers: Tensor, keep: float) -> None:
        self._full, self._encoder, self._guess = judge, judge.method.encoder, _shipped()
        examples = early(self._encoder, judge.sets)
        method = Precomputed(judge.method.metric, judge.method.top_m, examples.shape[1:])
        method.tuning, method.rule = self._guess.tuning, Rule(**self._guess.tuning["rule"])
        self._judge = ClassJudge(
            method, examples, judge.labels, len(judge.shots), strangers=early(self._encoder, strangers)
        )
        self._shift = judge.cutoff(DEFAULT_KEEP) - self._judge.cutoff(DEFAULT_KEEP)
        self._line = judge.cutoff(min(keep, DEFAULT_KEEP)) + _MEMBER
        self._usual = CENTRING * self._guessed(examples).mean(0)

    def settles(self, sets: Tensor) -> Tensor:
        return self._first_verdicts(sets)[1]

    def judge(self, sets: Tensor) -> tuple[Tensor, Verdicts]:
        """The queries' condensed vectors and their verdicts, each from the first judge that settles it."""
        first, settled = self._first_verdicts(sets)
        late = (sets := sets.clone())[..., self._encoder.network.late]
        settled |= ~late.flatten(1).any(1)  # on the very line, rounding may decide otherwise than it did before
        late[settled] = 0
        full = self._full.verdicts(readings := self._full.read_all(sets))
        logits, standing = (
            first.logits.where(settled[:, None], full.logits),
            first.standing.where(settled, full.standing),
        )
        return readings.vectors, Verdicts(logits, standing)

    def _guessed(self, parts: Tensor) -> Tensor:
        return F.linear(parts[:, 0], self._guess.weight, self._guess.bias)

    def _first_verdicts(self, sets: Tensor) -> tuple[Verdicts, Tensor]:
        parts = early(self._encoder, sets)
        logits, standing = self._judge.verdicts(self._judge.read_all(parts))
        (confidence, best), standing = logits.softmax(1).max(1), standing + self._shift
        settled = (confidence > _SURE) & (standing > self._line)
        if (names := self._full.names) is not None and self._full.naming and self._full.naming.in_use.any():
            top, named = ((self._guessed(parts) - self._usual) @ names.T).topk(2)
            settled &= (named[:, 0] == best) & (top[:, 0] - top[:, 1] > _NAME_LEAD)
        return Verdicts(logits, standing), settled
