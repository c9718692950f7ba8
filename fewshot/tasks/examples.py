"""What makes a set of examples fit to learn from. Loads no torch."""

from typing import Any

import numpy as np

from fewshot.errors import InputError
from fewshot.photos.sources import Photo


def check_labels(images: int, labels: list[Any]) -> None:
    if images != len(labels):
        raise InputError(f"There are {images} images but {len(labels)} labels.")
    if not all(isinstance(label, str) for label in labels):
        odd = [label for label in labels if not isinstance(label, int | float | np.number | np.bool_) or label != label]
        if odd:
            raise InputError(f"Labels are all text or all numbers, so {odd[0]!r} can't be one of these.")
    if len(set(labels)) < 2:
        found = f"there is only one class, “{labels[0]}”" if labels else "there are no examples"
        raise InputError(f"Classifying needs examples of at least two classes, but {found}.")


def check_examples(photos: list[Photo], labels: list[Any]) -> None:
    """The labels, and that no image is in two classes. This reads every photo that has no digest yet."""
    check_labels(len(photos), labels)
    first: dict[str, int] = {}
    for index, photo in enumerate(photos):
        twin = first.setdefault(photo.key, index)
        if labels[twin] != labels[index]:
            raise InputError(same_image_message(photo.name, labels[index], photos[twin].name, labels[twin]))


def same_image_message(name: str, label: str, other_name: str, other_label: str) -> str:
    return (
        f"{name} (class “{label}”) is the same image as {other_name} (class “{other_label}”). "
        "An image can be an example of only one class."
    )
