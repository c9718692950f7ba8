"""Check the examples against each other: classify each one as if it had been left out."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from fewshot.classifier.classes import ClassJudge
from fewshot.classifier.model import Model

_SURE = 0.9  # of the other class, with the example left out
_CLOSER = 0.15  # the cosine by which it is nearer to that class's examples than to its own


@dataclass(frozen=True)
class Review:
    checked: int  # examples in classes that have at least two
    suspects: list[tuple[int, Any, float]]  # (example's index, the likelier class, its confidence), surest first


def review(model: Model, reviewed: Collection[int] = ()) -> Review:
    """`reviewed` are the indices of examples that a person has looked at twice."""
    judge, classes = model.judge_, model.classes_.tolist()
    if not isinstance(judge, ClassJudge) or not len(indices := (judge.shots[judge.labels] > 1).nonzero()[:, 0]):
        return Review(0, [])
    labels = judge.labels[indices]
    shares = judge.left_out(indices).logits.softmax(-1)
    confidence, best = shares.max(1)
    # A hard photo that a person has put right also looks wrong. A slip also lies among the other class's examples.
    likeness = (judge.examples[indices] @ judge.examples.T).scatter(1, indices[:, None], -2)
    own, other = (likeness.where(judge.labels == one[:, None], -2).amax(1) for one in (labels, best))
    is_slip = (best != labels) & (confidence > _SURE) & (other - own > _CLOSER)
    rows = zip(*(one[is_slip].tolist() for one in (indices, best, confidence)), strict=True)
    suspects = [(index, classes[label], share) for index, label, share in rows if index not in reviewed]
    return Review(len(indices), sorted(suspects, key=lambda one: -one[2]))
