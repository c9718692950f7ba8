"""The learner: fitted once to a lesson, it then answers for each photo on its own."""

from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.learner.lesson import Lesson, Summaries
from fewshot.learner.logits import Basis, Logits
from fewshot.learner.membership import Membership
from fewshot.learner.names import Names
from fewshot.learner.parameters import Parameters, shipped_parameters
from fewshot.learner.pile import ROUNDS, PileGraph
from fewshot.learner.ridge import Ridge
from fewshot.learner.space import Space, foreignness
from fewshot.matching.calibration import MOST_CLASSES, Calibration, task_terms
from fewshot.matching.metrics import Rule

# These only put the terms on a scale of about 1, or hold them within what was fitted.
_MOST_SHOTS, _HALF_A_PILE, _FEW_LEFT_OUT = 20, 20, 6
_USUAL_SHARPNESS, _USUAL_ACCURACY, _MEMBERSHIP_RANGE = 3.4, 0.8, 4.0
_TAIL_SHARPNESS = 0.2  # of the share of the confidence that is spread more evenly


class Parts(NamedTuple):
    """Logits by where they came from, [photos, classes] each. Their sum ranks the classes."""

    examples: Tensor
    names: Tensor
    pile: Tensor


class Reading(NamedTuple):
    """What the learner says of some photos."""

    vectors: Tensor  # [photos, dim]: each in the task's space
    logits: Tensor  # [photos, classes], before `confident`
    membership: Tensor  # [photos]


class Learner:
    """`rule` and `calibration` are the encoder's: they say what its detail is worth, and how its members score."""

    def __init__(
        self, lesson: Lesson, rule: Rule, calibration: Calibration, parameters: Parameters | None = None
    ) -> None:
        self.lesson, self.parameters = lesson, parameters or shipped_parameters()
        parameters, pile_size = self.parameters, 0 if lesson.pile is None else len(lesson.pile.looks)
        log_shots = lesson.shots.clamp(1, _MOST_SHOTS).log().sum() / lesson.filled.sum().clamp(min=1)
        self.terms: dict[str, Tensor | float] = {
            "missing": 1 - lesson.filled.float().mean(),
            "shots": log_shots / 2,
            "few_classes": 2 / min(max(lesson.classes, 2), MOST_CLASSES),
            "pile_size": pile_size / (pile_size + _HALF_A_PILE),
            "pile_trust": 0.0,
            "found_in_pile": 0.0,  # the share of classes that have no example, but a centre in the pile
        }
        self.space = Space(lesson, rule, parameters, self.terms)
        self.names = Names(lesson, parameters, self.terms)
        self.terms |= {"likeness": self.space.likeness, **self.names.terms}

        row_terms = {**self.terms, "foreignness": foreignness(lesson)}
        foreign = parameters.share("foreign", row_terms)
        row_terms |= {
            "foreign": foreign,
            "crowding": lesson.shots[lesson.labels].log() - log_shots,
            "by_group": (~lesson.looked_at).float(),
        }
        ridge = Ridge(self.space.examples, parameters.positive("example_penalty", row_terms) * self.space.spread)
        basis = Basis(lesson, self.space, self.names, ridge, foreign, parameters)
        self._without_pile = self._logits = Logits(basis, self.terms)
        self._ridge, self._pile_logits = ridge, self._learn_from_pile(basis)
        self.terms |= self._encoder_terms(calibration, log_shots.exp()) | self._left_out_terms()

    @property
    def left_out(self) -> Tensor:
        """Each example's logits from all the other examples: [examples, classes]."""
        return self._logits.left_out

    def read(self, photos: Summaries) -> Reading:
        vectors, cosines = self.space.place(photos.looks), self.lesson.name_cosines(photos)
        logits = self._logits.of(vectors, cosines)
        return Reading(vectors, logits, self._membership.of(vectors, cosines, logits.argmax(1)))

    def logits(self, photos: Summaries) -> Tensor:
        """Only that part of `read`."""
        return self._logits.of(self.space.place(photos.looks), self.lesson.name_cosines(photos))

    def parts(self, photos: Summaries) -> Parts:
        vectors, cosines = self.space.place(photos.looks), self.lesson.name_cosines(photos)
        before, names = self._without_pile.of(vectors, cosines), self._without_pile.from_names(vectors, cosines)
        return Parts(before - names, names, self._logits.of(vectors, cosines) - before)

    def confident(self, logits: Tensor, membership: Tensor) -> Tensor:
        """Logits in the same order whose softmax is the chance of each class.

        A share of that chance is spread more evenly, since now and then a whole task is less clear than it looks.
        """
        terms = {**self.terms, "membership": (membership / _MEMBERSHIP_RANGE).tanh()[:, None]}
        sharpened = logits * self.parameters.positive("sharpness", terms)
        odds = self.parameters.linear("doubt", terms)
        sure = sharpened.log_softmax(1) + F.logsigmoid(-odds)
        unsure = (_TAIL_SHARPNESS * sharpened).log_softmax(1) + F.logsigmoid(odds)
        return torch.stack([sure, unsure]).logsumexp(0)

    @cached_property
    def _membership(self) -> Membership:
        winners = None if self._pile_logits is None else self._pile_logits.argmax(1)
        trust = self.names.trust(self.terms)
        return Membership(self.lesson, self.space, self._ridge, trust, winners, self.parameters, self.terms)

    def _learn_from_pile(self, basis: Basis) -> Tensor | None:
        """Guess, find each class's centre in the pile, fit again, and repeat. Returns the pile's last logits."""
        if (pile := self.lesson.pile) is None:
            return None
        vectors, cosines = self.space.pile, self.lesson.name_cosines(pile)
        logits = self._logits.of(vectors, cosines)
        graph = PileGraph(pile.looks, vectors, logits, self.parameters, self.terms)
        for _ in range(ROUNDS):
            centres = graph.centres(logits)
            missing = ((1 - centres.presence) * ~self.lesson.filled).mean()
            self._logits = Logits(basis, {**self.terms, "missing": missing, "pile_trust": graph.trust}, centres)
            logits = self._logits.of(vectors, cosines) - graph.own_effect(centres, self._logits.centre_duals)
        self.terms |= {"pile_trust": graph.trust, "found_in_pile": self.terms["missing"] - missing}
        return logits

    def _encoder_terms(self, calibration: Calibration, shots: Tensor) -> dict[str, Tensor]:
        """What the encoder's own calibration expects of prototypes in such a task."""
        terms = task_terms(self.space.likeness, shots, max(self.lesson.classes, 2))
        typical = calibration.typical_score(terms)
        return {
            "encoder_typical": typical,
            "encoder_sharpness": calibration.scale(typical, terms).log() - _USUAL_SHARPNESS,
        }

    def _left_out_terms(self) -> dict[str, Tensor]:
        """How well the examples tell each other's classes. Corrections alone are hard cases, and so count less."""
        lesson = self.lesson
        is_right = (self.left_out.argmax(1) == lesson.labels)[lesson.shots[lesson.labels] > 1]
        excess = (is_right.float() - _USUAL_ACCURACY).sum() / (len(is_right) + _FEW_LEFT_OUT)
        return {"left_out_accuracy": excess * lesson.filled.float().mean()}
