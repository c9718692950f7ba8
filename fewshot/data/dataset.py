"""Labelled photos from whatever a user gives: class folders, parts, loose files or lists, on disk or uploaded."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from fewshot.data.finding import Found, find_photos, path_fault
from fewshot.data.labelled import Labelled
from fewshot.data.labels import PART_OF, PARTS, WHOLE, Layout
from fewshot.data.listed import Locate, among, check_file_count, from_list, on_disk
from fewshot.data.lists import SUFFIXES
from fewshot.data.names import near_twins, path_parts, printable, some
from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import Photo, as_photo


@dataclass
class Dataset:
    """`parts` are "train", "val" and "test", or else "all". Nothing is decoded."""

    parts: dict[str, Labelled]
    problems: list[str]  # what was passed over, besides each part's own
    reading: str = "folders"  # one of READINGS
    others: dict[str, list[str]] = field(default_factory=dict)  # other likely readings, and their labels
    misspelled: list[str] = field(default_factory=list)  # zips whose names are in an unknown code page
    is_loose: bool = False  # no folder or list gave the classes

    def examples(self) -> Labelled:
        """All parts as one. A test part is kept back, if there are others, so that it can still test."""
        used = [part for name, part in self.parts.items() if name != "test" or len(self.parts) == 1]
        return Labelled(
            [photo for part in used for photo in part.photos],
            [label for part in used for label in part.labels],
            [*self.problems, *(problem for part in used for problem in part.problems)],
        )

    def hints(self) -> list[str]:
        """What may not be as the user meant it, though nothing was lost."""
        twins = near_twins(label for part in self.parts.values() for label in part.labels)
        unknown = f"The names in {some(self.misspelled)} are in an unknown code page, so they may look wrong."
        return twins + [unknown] * bool(self.misspelled)


def open_dataset(path: str | os.PathLike[str], classes: str | None = None, code_page: str | None = None) -> Dataset:
    """A folder, a zip, or one CSV or JSON list. `classes` is one of READINGS, and `code_page` one of CODE_PAGES."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111  (Path raises for an unknown user)
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
        files = [file for file in sorted(path.iterdir()) if _part_of_list(file.name)] if is_folder else [path]
    except OSError as error:
        raise InputError(path_fault(path, error)) from error
    if not is_folder and path.suffix.lower() == ".zip":
        return dataset_of(find_photos([path], code_page), classes)
    if not is_folder and path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{printable(str(path))}: not a folder, a zip, or a CSV or JSON list.")

    def layout() -> Dataset:
        check_file_count(path)
        return _from_places(find_photos([path] * is_folder), classes, path.resolve().name)

    lists = [as_photo(file, printable(str(file))) for file in files if not (classes and is_folder)]
    return _read(lists, partial(on_disk, path if is_folder else path.parent), layout)


def dataset_of(found: Found, classes: str | None = None) -> Dataset:
    """The same for a zip or an upload. A list counts if it is named after a part, or was given on its own."""
    lists = [
        file
        for file in found.companions * (not classes)
        if _part_of_list(file.name) or (file.name == file.short_name and file.name.lower().endswith(SUFFIXES))
    ]
    dataset = _read(lists, among(found if lists else Found()), lambda: _from_places(found, classes))
    dataset.problems[:0] = [problem for problem in found.problems if problem not in dataset.problems]
    return replace(dataset, misspelled=found.misspelled)


def _part_of_list(name: str) -> str | None:
    stem, suffix = os.path.splitext("".join(path_parts(name)[-1:]).lower())  # noqa: PTH122
    return PART_OF.get(stem) if suffix in SUFFIXES else None


def _read(lists: list[Photo], locate: Locate, layout: Callable[[], Dataset]) -> Dataset:
    """The lists' parts or, with no list to go by, the layout's."""
    dataset = Dataset({}, [])
    for file in lists:
        part = _part_of_list(file.name) or WHOLE
        try:
            if part in dataset.parts:
                raise InputError(f"{file.name}: passed over, since another list already gives the {part} part.")
            dataset.parts[part] = from_list(file.name, file_bytes(file), locate)
        except InputError as error:
            dataset.problems.append(str(error))
    if not dataset.parts:
        faults, dataset = dataset.problems, layout()
        if faults and dataset.parts.keys() <= {WHOLE}:  # without its list, a benchmark's parts would be mixed
            raise InputError(" ".join(faults[:3]))
        dataset.problems[:0] = faults
    return replace(dataset, parts={part: dataset.parts[part] for part in (*PARTS, WHOLE) if part in dataset.parts})


def _from_places(found: Found, classes: str | None, title: str = "") -> Dataset:
    layout = Layout(found.places, found.folders, title)
    reading = classes or layout.usual
    parts, strays = defaultdict[str, Labelled](Labelled), []
    for photo, part, label in zip(found.photos, layout.parts, layout.labels(reading), strict=True):
        if part and label:
            parts[part].photos.append(photo)
            parts[part].labels.append(label)
        else:
            strays.append(photo.name)
    problems = [*found.problems, *(no_usable_image(label) for label in layout.empty_classes)]
    problems += [f"Left out, as in no class folder: {some(strays)}."] * bool(strays)
    is_loose = not layout.has_class_folders and reading in ("mixed", "files")
    return Dataset(dict(parts), problems, reading, layout.others(reading), is_loose=is_loose)


def no_usable_image(label: str) -> str:
    return f"The class “{label}” has no usable image, so it was left out."
