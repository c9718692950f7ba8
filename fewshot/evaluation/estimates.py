"""Accuracy with two intervals: over the draw of episodes, as the papers give it, and over the choice of images too."""

import math
from typing import NamedTuple

import torch
from scipy.special import stdtrit
from torch import Tensor

from fewshot.evaluation.scoring import is_right

PAIRED_EPISODES = 1_000  # of a class, in which answers that share an image are looked for

_Z = 1.96  # standard errors in half a 95% interval


class Estimate(NamedTuple):
    """A mean over episodes, and half the width of its 95% interval, which one episode doesn't have."""

    mean: float
    interval: float | None

    @classmethod
    def of(cls, values: Tensor) -> "Estimate":
        spread = _Z * float(values.double().std()) / len(values) ** 0.5 if len(values) > 1 else None
        return cls(float(values.double().mean()), spread)

    def bounds(self, least: float = 0) -> tuple[float, float]:
        """The interval's ends, within what is possible: from `least` to 1."""
        half = self.interval or 0
        return max(self.mean - half, least), min(self.mean + half, 1)

    def percent(self, sign: str = "") -> str:
        """As text. `sign` is "+" for a difference. An interval that is cut short at one end is given by its ends."""
        mean, least = f"{100 * self.mean:{sign}.2f}", -1 if sign else 0
        if self.interval is None:
            return mean
        if least + self.interval <= self.mean <= 1 - self.interval:
            return f"{mean} ± {100 * self.interval:.2f}"
        low, high = self.bounds(least)
        return f"{mean} ({100 * low:{sign}.2f} to {100 * high:{sign}.2f})"


def class_errors(predictions: Tensor) -> Tensor:
    """[episodes, way]: a class answers for its own queries that it missed, and for others' that it drew in."""
    wrong = ~is_right(predictions)
    drawn_in = torch.zeros(wrong.shape[:2]).scatter_add(1, predictions.flatten(1).long(), wrong.flatten(1).float())
    return (wrong.sum(-1) + drawn_in).double() / predictions[0].numel()


def above_usual(values: Tensor, classes: Tensor) -> Tensor:
    """`values` less the mean of those of the same class. `classes` has their shape."""
    flat = classes.flatten()
    return values - (flat.bincount(values.flatten()) / flat.bincount())[classes]


def influences(predictions: Tensor, images: Tensor, labels: Tensor) -> Tensor:
    """What each image adds to the mean accuracy, as a query and as an example, against a usual one of its class."""
    examples, queries = images.split([images.shape[-1] - predictions.shape[-1], predictions.shape[-1]], -1)
    asked = above_usual(is_right(predictions).double(), labels[queries]) / predictions[0].numel()
    shown = -above_usual(class_errors(predictions), labels[examples[..., 0]])[..., None].expand(examples.shape)
    roles = ((queries, asked), (examples, shown))
    return sum(where.flatten().bincount(what.flatten(), len(labels)) for where, what in roles) / len(images)  # type: ignore[return-value]


def over_images(
    by_episode: Estimate, influence: Tensor, images: Tensor, labels: Tensor, differing: float = 1
) -> Estimate:
    """The same mean, with an interval that also covers other images of the same classes.

    An image's influences add up as independent ones would. One image's worth is added, so that none wrong of
    twenty is not taken for certainty. A difference gets less where only a small share of the answers is `differing`.
    """
    used = images.flatten().bincount(minlength=len(labels)) > 0
    sizes, count = labels[used].bincount(minlength=int(labels.max()) + 1)[labels], int(used.sum())
    variance = float((influence.square() * sizes / (sizes - 1).clamp(min=1)).sum()) + min(1 / count, differing) / count
    half = float(stdtrit(max(count - len(labels[used].unique()), 1), 0.975)) * variance**0.5
    return Estimate(by_episode.mean, min(max(half, by_episode.interval or 0), 1))


def of_one_class(right: Tensor, queries: Tensor, examples: Tensor, labels: Tensor) -> Estimate:
    """A class's accuracy, with an interval that also covers other images.

    Over the episodes that drew the class: `right` and `queries` [episodes, queries] are its own, and `examples`
    [the first PAIRED_EPISODES, examples] those of all classes. Answers that share an image rise and fall together, and
    the variance that this adds is the sum of the products of such answers' deviations. One image's worth is added.
    """
    by_episode = Estimate.of(right.double().mean(1))
    deviations = right[:PAIRED_EPISODES].double() - by_episode.mean
    queries = queries[:PAIRED_EPISODES]
    with_example = above_usual(deviations.mean(1, keepdim=True).expand(examples.shape), labels[examples])
    parts = torch.cat([deviations / deviations.numel(), with_example / len(examples)], 1).flatten()
    shared = torch.cat([queries, examples], 1).flatten().bincount(parts).square().sum() - parts.square().sum()
    count = len(queries.unique())
    of_images = max(float(shared), 0) * count / max(count - 1, 1)
    half = float(stdtrit(max(count - 1, 1), 0.975)) * of_images**0.5
    return Estimate(by_episode.mean, min(math.hypot(half, _Z / count, by_episode.interval or 0), 1))


def is_beyond_chance(after: Tensor, before: Tensor, images: Tensor, labels: Tensor) -> bool:
    """Whether one set of predictions beats another by more than other images, or other classes, would explain."""
    gains = is_right(after).double().mean(-1) - is_right(before).double().mean(-1)  # [episodes, way]
    influence = influences(after, images, labels) - influences(before, images, labels)
    gain, interval = over_images(Estimate.of(gains.mean(1)), influence, images, labels)
    drawn = labels[images[..., 0]].flatten()
    by_class = (drawn.bincount(gains.flatten()) / drawn.bincount())[drawn.unique()]
    luck = float(stdtrit(len(by_class) - 1, 0.95) * by_class.std() / len(by_class) ** 0.5)
    return gain > max(luck, interval or 0)
