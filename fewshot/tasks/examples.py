"""What makes a set of examples fit to learn from. Loads no torch."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from fewshot.data.names import NONE_OF_THESE
from fewshot.errors import InputError
from fewshot.photos.sources import WHOLE, Box, Photo

MAX_THINGS = 1_000  # in a photo
BOXED_EXAMPLES = 8  # of a class: each is encoded as an image of its own, and a photo may hold hundreds
FEWEST_GOOD = 3  # examples, without which it can't be told how much good photos differ from each other
FEWEST_FAULTY = 3  # and the same for faults
_GOOD_NAME = re.compile(r"(good|ok|okay|normal|pass|passed|intact|flawless|no defects?|defect free)( parts?| ones?)?")
_TIMES_ANY_OTHER, _AT_LEAST = 3, 10  # a class with so many examples is the normal case


class Boxed(Protocol):
    @property
    def label(self) -> Any: ...

    @property
    def box(self) -> Box | None: ...


B = TypeVar("B", bound=Boxed)


def boxed_examples(photos: Iterable[Sequence[B]]) -> list[B]:
    """Which of some photos' boxes the classifier learns from: a few of each label, from as many photos as have it.

    The latest photos come first. A refused box, whose label is None, counts only if it touches no thing: one that was
    merely the wrong size shows no stranger.
    """
    ranked = []
    for boxes in reversed(list(photos)):
        things, seen = [one.box or WHOLE for one in boxes if one.label is not None], Counter[Any]()
        for one in boxes:
            if one.label is not None or not any(_touch(one.box or WHOLE, thing) for thing in things):
                seen[one.label] += 1
                ranked.append((seen[one.label], one))
    chosen, taken = [], Counter[Any]()
    for _, one in sorted(ranked, key=lambda pair: pair[0]):
        if taken[one.label] < BOXED_EXAMPLES:
            taken[one.label] += 1
            chosen.append(one)
    return chosen


def _touch(first: Box, second: Box) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


def as_labels(labels: Iterable[Any]) -> list[Any]:
    """As plain Python values, whether they came in a list, an array, a tensor or a column."""
    return [label.item() if hasattr(label, "item") and not np.ndim(label) else label for label in labels]


def check_count(images: int, labels: list[Any]) -> None:
    if images != len(labels):
        raise InputError(f"There are {images} images but {len(labels)} labels.")


def check_thing_count(name: str, count: int) -> None:
    if count > MAX_THINGS:
        raise InputError(f"{name}: {count:,} things are over the limit of {MAX_THINGS:,} a photo.")


def check_labels(images: int, labels: list[Any], described: Iterable[Any] = ()) -> set[Any]:
    """Returns the classes, with those that are only described."""
    check_count(images, labels)
    labels = [*labels, *described]
    if not all(isinstance(label, str) for label in labels):
        odd = [label for label in labels if not isinstance(label, int | float) or label != label]
        if odd:
            raise InputError(f"Labels are all text or all numbers, so {odd[0]!r} can't be one of these.")
    if not labels:
        raise InputError("There are no examples and no names to classify by.")
    return set(labels)


def good_class(classes: Collection[Any], labels: Iterable[Any]) -> Any:
    """The class that the others seem to be faults of, from the labels of the examples that were given. Or None.

    That is the only class, one whose name says so, or one that has far more examples than any other.
    """
    counts = Counter(labels)
    if len(classes) == 1:
        return next(iter(counts), None)
    for label, count in counts.most_common():
        is_called_good = _GOOD_NAME.fullmatch(re.sub(r"[-_]", " ", str(label)).casefold())
        if is_called_good and count >= FEWEST_GOOD:
            return label
        most_of_another = max((other for rival, other in counts.items() if rival != label), default=0)
        if count >= max(_TIMES_ANY_OTHER * most_of_another, _AT_LEAST):
            return label
    return None


def check_survivors(wanted: set[Any], left: set[Any]) -> None:
    """Bad files must not turn a choice between classes into a check against one."""
    if len(left) == 1 < len(wanted):
        raise InputError(f"Only one class, “{next(iter(left))}”, has an example that can be read.")


def check_distinct(photos: list[Photo], labels: list[Any]) -> None:
    """That no image is in two classes. This reads every photo that has no digest yet."""
    first: dict[str, int] = {}
    for index, photo in enumerate(photos):
        twin = first.setdefault(photo.key, index)
        if labels[twin] != labels[index]:
            raise InputError(same_image_message(photo.name, labels[index], photos[twin].name, labels[twin]))


def same_image_message(name: str, label: Any, other_name: str, other_label: Any) -> str:
    """A label of None is "none of these"."""
    one, other = (NONE_OF_THESE.lower() if each is None else f"class “{each}”" for each in (label, other_label))
    return f"{name} ({one}) is the same image as {other_name} ({other}). An image can be an example of only one class."
