"""Labelled photos from whatever a user gives: class folders, parts, loose files or lists, on disk or uploaded."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from fewshot.data.arrivals import Arrivals
from fewshot.data.finding import Found, find_photos, path_fault
from fewshot.data.labelled import Labelled
from fewshot.data.labels import PART_OF, PARTS, WHOLE
from fewshot.data.listed import Locate, among, check_file_count, from_list, on_disk
from fewshot.data.lists import SUFFIXES, Entry
from fewshot.data.names import NO_LABEL, NONE_OF_THESE, is_class, near_twins, path_parts, printable, some
from fewshot.data.sorted_folders import is_surely_sorting, sorting_table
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
    strangers: list[Photo] = field(default_factory=list)  # photos of no class, which may teach as the examples do
    kept_back_strangers: list[Photo] = field(default_factory=list)  # those of a test part that is kept back
    unlabelled: list[Photo] = field(default_factory=list)  # photos that are "Not classified"
    remarks: list[str] = field(default_factory=list)  # on how a table of answers was read

    def examples(self) -> Labelled:
        """All parts as one. A test part is kept back, if there are others, so that it can still test."""
        used = [part for name, part in self.parts.items() if not _is_kept_back(name, self.parts)]
        return Labelled(
            [photo for part in used for photo in part.photos],
            [label for part in used for label in part.labels],
            [*self.problems, *(problem for part in used for problem in part.problems)],
        )

    def kept_back(self) -> Labelled:
        """The test part that `examples` leaves out. It is empty where nothing is left out."""
        return self.parts["test"] if _is_kept_back("test", self.parts) else Labelled()

    def hints(self) -> list[str]:
        """What may not be as the user meant it, though nothing was lost."""
        hints = near_twins(label for part in self.parts.values() for label in part.labels) + self.remarks
        if self.misspelled:
            hints.append(f"The names in {some(self.misspelled)} are in an unknown code page, so they may look wrong.")
        return hints


def open_dataset(path: str | os.PathLike[str], classes: str | None = None, code_page: str | None = None) -> Dataset:
    """A folder, a zip, or one CSV or JSON list. `classes` is one of READINGS, and `code_page` one of CODE_PAGES."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111  (Path raises for an unknown user)
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
        files = [file for file in sorted(path.iterdir()) if _part_of_list(file.name)] if is_folder else [path]
    except OSError as error:
        raise InputError(path_fault(path, error)) from error
    if not is_folder and path.suffix.lower() == ".zip":
        archive = find_photos([path], code_page)
        return dataset_of(replace(archive, zips=[archive], loose=Found()), classes)
    if not is_folder and path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{printable(str(path))}: not a folder, a zip, or a CSV or JSON list.")

    lists = [as_photo(file, printable(str(file))) for file in files if not (classes and is_folder)]
    listed = _from_lists(lists, on_disk(path if is_folder else path.parent, code_page))
    if listed.parts or not is_folder:
        return _joined([listed], Dataset({}, []))
    check_file_count(path)
    return _joined([listed], _from_places(Arrivals([], find_photos([path]), path.resolve().name), classes))


def dataset_of(found: Found, classes: str | None = None) -> Dataset:
    """The same for a zip or an upload. A list counts if it is named after a part, or was given on its own.

    Each zip of an upload is read by itself, and so are the files outside them, unless a list names their photos.
    """
    loose, anywhere = found.loose or found, cache(partial(among, found))
    sources = [loose, *found.zips]
    listed = [_from_lists([] if classes else _lists_in(one), _nearest_first(one, anywhere)) for one in sources]
    named = {photo for dataset in listed for part in dataset.parts.values() for photo in part.photos}
    zips = [archive for archive in found.zips if named.isdisjoint(archive.photos)]
    unlisted = Arrivals(zips, loose if named.isdisjoint(loose.photos) else Found())
    dataset = _joined(listed, _from_places(unlisted, classes))
    dataset.problems[:0] = [problem for problem in found.problems if problem not in dataset.problems]
    return replace(dataset, misspelled=found.misspelled)


def with_folder_labels(found: Found) -> tuple[list[Photo], list[str | None]]:
    """Every photo of an upload, and what its folder says of it: a class, NONE_OF_THESE, or None for nothing."""
    arrivals = Arrivals(found.zips, found.loose or found)
    return arrivals.photos, [label or None for label in arrivals.folder_labels()]


def _is_kept_back(part: str, parts: dict[str, Labelled]) -> bool:
    return part == "test" and part in parts and len(parts) > 1


def _lists_in(source: Found) -> list[Photo]:
    """A sorted zip's table is no list here, since the folders beside it show which photos were moved."""
    return [
        file
        for file in source.companions
        if _part_of_list(file.name)
        or (file.name == file.short_name and file.name.lower().endswith(SUFFIXES) and not _is_sorted_by(file, source))
    ]


def _is_sorted_by(file: Photo, source: Found) -> bool:
    has_folders = any(len(place) > 1 for place in source.places)
    table = sorting_table(file) if has_folders and file is source.answer_tables.get(()) else None
    return table is not None and is_surely_sorting(table)


def _nearest_first(source: Found, anywhere: Callable[[], Locate]) -> Locate:
    """Finds an entry among the photos that came in the same zip as its list, and failing that among all."""
    nearby = cache(partial(among, source))

    def locate(entry: Entry) -> list[Photo]:
        return nearby()(entry) or anywhere()(entry)

    return locate


def _part_of_list(name: str) -> str | None:
    stem, suffix = os.path.splitext("".join(path_parts(name)[-1:]).lower())  # noqa: PTH122
    return PART_OF.get(stem) if suffix in SUFFIXES else None


def _from_lists(lists: Iterable[Photo], locate: Locate) -> Dataset:
    dataset = Dataset({}, [])
    for file in lists:
        part = _part_of_list(file.name) or WHOLE
        try:
            if part in dataset.parts and part != WHOLE:
                raise InputError(f"{file.name}: passed over, since another list already gives the {part} part.")
            labelled, remarks = from_list(file.name, file_bytes(file), locate)
        except InputError as error:
            dataset.problems.append(str(error))
        else:
            dataset.parts.setdefault(part, Labelled()).extend(labelled)
            dataset.remarks += remarks
    return dataset


def _from_places(arrivals: Arrivals, classes: str | None) -> Dataset:
    parts, strays = defaultdict[str, Labelled](Labelled), []
    for photo, part, label in zip(arrivals.photos, arrivals.parts, arrivals.labels(classes), strict=True):
        if part and label is not None:
            parts[part].photos.append(photo)
            parts[part].labels.append(label)
        else:
            strays.append(photo.name)
    problems = [*arrivals.problems, *map(no_usable_image, arrivals.empty_classes)]
    if strays:
        problems.append(f"Left out, as in no class folder: {some(strays)}.")
    reading = classes or arrivals.usual
    is_loose = not arrivals.has_class_folders and reading in ("mixed", "files")
    others = arrivals.others(classes)
    return Dataset(dict(parts), problems, reading, others, is_loose=is_loose, remarks=arrivals.remarks)


def _joined(listed: list[Dataset], placed: Dataset) -> Dataset:
    """What lists and places gave as one data set, with the photos that have no class taken out of its parts."""
    faults = [problem for dataset in listed for problem in dataset.problems]
    has_list = any(dataset.parts for dataset in listed)
    if faults and not has_list and placed.parts.keys() <= {WHOLE}:  # without its list, a benchmark's parts would mix
        raise InputError(" ".join(faults[:3]))
    whole = replace(placed, parts={}, problems=faults + placed.problems)
    if has_list:
        remarks = [remark for dataset in (*listed, placed) for remark in dataset.remarks]
        whole = replace(whole, reading="folders", others={}, is_loose=False, remarks=remarks)
    for name in (*PARTS, WHOLE):
        for dataset in (*listed, placed):
            if name in dataset.parts:
                whole.parts.setdefault(name, Labelled()).extend(dataset.parts[name])
    for name, part in whole.parts.items():
        strangers = whole.kept_back_strangers if _is_kept_back(name, whole.parts) else whole.strangers
        strangers += part.photos_of(NONE_OF_THESE)
        whole.unlabelled += part.photos_of(NO_LABEL)
        whole.parts[name] = part.take(index for index, label in enumerate(part.labels) if is_class(label))
    return whole


def no_usable_image(label: str) -> str:
    return f"The class “{label}” has no usable image, so it was left out."
