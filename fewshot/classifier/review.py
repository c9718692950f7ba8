"""Check the examples against each other: classify each one as if it had been left out."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch

from fewshot.classifier.model import Model

_SURE = 0.9  # of the other class, with the example left out
_CLOSER = 0.15  # the cosine by which it is nearer to that class's examples than to its own, in the task's spread


@dataclass(frozen=True)
class Review:
    checked: int  # examples in classes that have at least two
    suspects: list[tuple[int, Any, float]]  # (example's index, the likelier class, its confidence), surest first


def review(model: Model, reviewed: Collection[int] = ()) -> Review:
    """`reviewed` are the indices of examples that a person has looked at twice."""
    learner, classes = model.scorer_.learner, model.classes_.tolist()
    labels, vectors = learner.lesson.labels, learner.space.examples
    is_checked = (learner.lesson.shots[labels] > 1) & (len(classes) > 1)
    confidence, best = learner.confident(learner.left_out, torch.zeros(len(labels))).softmax(-1).max(1)
    indices = (is_checked & (best != labels) & (confidence > _SURE)).nonzero()[:, 0]
    if not len(indices):
        return Review(int(is_checked.sum()), [])
    # A hard photo that a person has put right also looks wrong. A slip also lies among the other class's examples.
    likeness = (vectors[indices] @ vectors.T).scatter(1, indices[:, None], -2)
    own, other = (likeness.where(labels == one[indices, None], -2).amax(1) for one in (labels, best))
    slips = indices[other - own > _CLOSER * learner.space.spread]
    rows = zip(slips.tolist(), best[slips].tolist(), confidence[slips].tolist(), strict=True)
    suspects = [(index, classes[label], share) for index, label, share in rows if index not in reviewed]
    return Review(int(is_checked.sum()), sorted(suspects, key=lambda one: -one[2]))
