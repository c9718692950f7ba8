"""Check the examples against each other: classify each one as if it had been left out."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch

from fewshot.classifier.estimator import Classifier

_SUSPECT = 0.2  # an example whose own class gets less, and loses, looks mislabelled


@dataclass(frozen=True)
class Review:
    checked: int  # examples in classes that have at least two
    right: int
    confused: list[tuple[Any, Any, int]]  # (class, taken for, times), commonest first
    suspects: list[tuple[int, Any, float]]  # (example's index, the likelier class, its confidence), surest first


def review(model: Classifier) -> Review:
    judge, method, classes = model.judge_, model.method_, model.classes_.tolist()
    checked, confused, suspects = 0, Counter[tuple[Any, Any]](), []
    for target in (judge.shots > 1).nonzero()[:, 0].tolist():
        indices = (model.targets_ == target).nonzero()[:, 0]
        members = model.examples_[indices]
        scores = torch.cat([method.scores(judge.matcher, part) for part in members.split(64)])
        rest = judge.matcher.against(method.prototypes_without_each(members)[:, None])
        scores[:, target] = method.scores(rest, members[:, None]).flatten()
        checked += len(indices)
        for index, row in zip(indices.tolist(), judge.weigh(scores).logits.softmax(-1), strict=True):
            if (best := int(row.argmax())) != target:
                confused[classes[target], classes[best]] += 1
                if row[target] < _SUSPECT:
                    suspects.append((index, classes[best], float(row[best])))
    pairs = [(*pair, times) for pair, times in confused.most_common()]
    return Review(checked, checked - confused.total(), pairs, sorted(suspects, key=lambda one: -one[2]))
