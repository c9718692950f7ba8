"""What the learner is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Summaries(NamedTuple):
    """All that the learner reads of some photos."""

    looks: Tensor  # [photos, dim]: the mean of each one's mappers
    meanings: Tensor  # [photos, width]: its vector in the space of sentences, of width 0 if the encoder has none

    @classmethod
    def of(cls, rows: Tensor, dim: int) -> "Summaries":
        """From what `Method.summarise` gives, [photos, dim + width]."""
        return cls(rows[:, :dim], rows[:, dim:])

    def take(self, rows: Tensor | slice) -> "Summaries":
        return Summaries(self.looks[rows], self.meanings[rows])


@dataclass(frozen=True)
class Lesson:
    """Every class has examples, a name, or both."""

    examples: Summaries
    labels: Tensor  # [examples], counted from 0
    classes: int
    names: Tensor | None = None  # [classes, width], from the encoder's text half
    by_group: Tensor | None = None  # [examples]: whether the label was given to a whole group
    pile: Summaries | None = None  # unlabelled photos, each one once

    @cached_property
    def targets(self) -> Tensor:
        """The labels as one-hot rows: [examples, classes]."""
        return F.one_hot(self.labels, self.classes).float()

    @cached_property
    def shots(self) -> Tensor:
        """Each class's number of examples."""
        return self.targets.sum(0)

    @cached_property
    def filled(self) -> Tensor:
        """Whether each class has an example."""
        return self.shots > 0

    @cached_property
    def looked_at(self) -> Tensor:
        """Whether each example was labelled by itself, and not with a group."""
        return torch.ones(len(self.labels), dtype=torch.bool) if self.by_group is None else ~self.by_group

    def class_means(self, values: Tensor) -> Tensor:
        """[examples, ...] to [classes, ...], with zeros for a class that has no example."""
        return (self.targets / self.shots.clamp(min=1)).T @ values

    def name_cosines(self, photos: Summaries) -> Tensor:
        """[photos, classes], all zero in a task without names."""
        if self.names is None:
            return photos.looks.new_zeros(photos.looks.shape[0], self.classes)
        return photos.meanings @ self.names.T


def centred(values: Tensor) -> Tensor:
    """Less their mean over the last dimension, the classes."""
    return values - values.mean(-1, keepdim=True)
