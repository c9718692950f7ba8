"""Data sets to evaluate or train on, by part. Loads no torch."""

import os
from collections.abc import Iterable
from dataclasses import replace

from fewshot.data.dataset import Dataset, open_dataset
from fewshot.data.labelled import Labelled
from fewshot.data.names import NONE_OF_THESE, UNSORTED, photo_count, printable
from fewshot.errors import InputError


def read_dataset(
    path: str | os.PathLike[str], classes: str | None = None, code_page: str | None = None
) -> dict[str, Labelled]:
    """The parts ("train", "val", "test", or else "all") of a folder, a zip, or one CSV or JSON list.

    `classes` and `code_page` settle a layout or a zip's names that could be read in several ways.
    """
    return parts_of(open_dataset(path, classes, code_page), printable(os.fspath(path)))


def parts_of(dataset: Dataset, name: str) -> dict[str, Labelled]:
    """Each part with all the messages that bear on it. One photo a class is no data set."""
    labels = dataset.examples().labels
    if not labels or (dataset.is_loose and len(set(labels)) == len(labels)):
        found = "has no class folders with images in them"
        if "one" in dataset.others:
            found = f"holds a single class, “{dataset.others['one'][0]}”"
        advice = f"{name} {found}. It needs a folder for each class, or a split list."
        raise InputError(" ".join([advice, *dataset.problems[:3]]))
    problems = list(dataset.problems)
    if apart := len(dataset.strangers) + len(dataset.kept_back_strangers) + len(dataset.unlabelled):
        problems.append(f"Left out, as “{NONE_OF_THESE}” or “{UNSORTED}”: {photo_count(apart)}.")
    return {part: replace(data, problems=problems + data.problems) for part, data in dataset.parts.items()}


def default_part(parts: Iterable[str]) -> str:
    """The part to evaluate on, unless the user names another."""
    return min(parts, key=("test", "val", "all", "train").index)


def chosen_part(parts: dict[str, Labelled], part: str | None) -> Labelled:
    """The part that the user named or, with None, the default one."""
    if (part := part or default_part(parts)) not in parts:
        raise InputError(f"The data has no part {part!r}. Choose from: {', '.join(parts)}.")
    return parts[part]
