"""Things that were given together, each with a layout of its own, so that they read as they would one by one.

A zip of class folders stands alone, and so does a folder that we sorted. The files outside any zip belong together.
So do zips of loose photos, which are a class each, and zips that are named after the parts of one data set.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from fewshot.data.finding import Found
from fewshot.data.labels import PART_OF, WHOLE, Labels, Layout
from fewshot.data.names import is_class, meant_label
from fewshot.data.sorted_folders import SortedLayout, sorting_table
from fewshot.photos.sources import Photo


class _Arrival(NamedTuple):
    photos: list[Photo]
    layout: Layout
    zip_names: list[str] | None  # for each photo, the name of its zip; None outside zips


class Arrivals:
    """The photos of `zips` and of `loose`, with their parts and labels. `title` names the folder that holds `loose`."""

    def __init__(self, zips: Sequence[Found], loose: Found, title: str = "") -> None:
        self.problems = [problem for source in (loose, *zips) for problem in source.problems]
        self.remarks = list[str]()
        self._arrivals = list[_Arrival]()
        self._add(self._without_sorted_folders(loose, is_zip=False), is_zip=False, title=title)
        for group in _grouped([self._without_sorted_folders(archive, is_zip=True) for archive in zips]):
            self._add(group, is_zip=True)

        layouts = [arrival.layout for arrival in self._arrivals]
        self.photos = [photo for arrival in self._arrivals for photo in arrival.photos]
        self.has_class_folders = any(layout.has_class_folders for layout in layouts)
        self.usual = "folders" if any(layout.usual == "folders" for layout in layouts) else "mixed"
        self._counts = [counts for layout in layouts for counts in layout.counts]
        self.parts = [part for layout in layouts for part in layout.parts]
        if not {"train", "val"} & set(self.parts) and WHOLE in self.parts:  # alone, a test part is not kept back
            self.parts = [WHOLE if part else None for part in self.parts]

    @property
    def empty_classes(self) -> list[str]:
        empty = {label for arrival in self._arrivals for label in arrival.layout.empty_classes}
        return sorted(empty - set(self.labels(None))) if empty else []

    def labels(self, reading: str | None) -> Labels:
        """A reading applies where it makes sense or, if that is nowhere, everywhere. None gives the usual ones."""
        is_likely = any(reading in arrival.layout.likely for arrival in self._arrivals)
        labels: Labels = []
        for _, layout, zip_names in self._arrivals:
            keeps_usual = is_likely and reading not in layout.likely
            own = layout.labels(layout.usual if not reading or reading == "zips" or keeps_usual else reading)
            if reading == "zips" and zip_names:
                pairs = zip(own, zip_names, strict=True)
                own = [meant_label(name) if label is None or is_class(label) else label for label, name in pairs]
            labels += own
        return labels

    def folder_labels(self) -> Labels:
        """The labels that folders give. A photo that came in no class folder has None."""
        labels: Labels = []
        for photos, layout, _ in self._arrivals:
            labels += layout.labels("folders") if layout.has_class_folders else [None] * len(photos)
        return labels

    def others(self, chosen: str | None) -> dict[str, list[str]]:
        """The other readings that make sense and differ from the chosen one, each with the classes that it gives."""
        likely = [reading for arrival in self._arrivals for reading in arrival.layout.likely]
        if self._could_be_zip_classes():
            likely.append("zips")
        seen, found = [self._grouping(self.labels(chosen))], {}
        for reading in dict.fromkeys(likely):
            labels = self.labels(reading)
            if (grouping := self._grouping(labels)) not in seen:
                seen.append(grouping)
                found[reading] = [label for label in compress(labels, self._counts) if label and is_class(label)]
        return found

    def _could_be_zip_classes(self) -> bool:
        """With several zips, or with a zip of loose photos beside something else."""
        zipped = [one for one in self._arrivals if one.zip_names and not isinstance(one.layout, SortedLayout)]
        is_flat = any(not arrival.layout.has_class_folders for arrival in zipped)
        return len(zipped) > 1 or (is_flat and len(self._arrivals) > 1)

    def _grouping(self, labels: Labels) -> list[int | None]:
        """Equal for readings that put the same photos together, whatever they call them."""
        numbers: dict[str, int] = {}
        return [numbers.setdefault(label, len(numbers)) if label else None for label in compress(labels, self._counts)]

    def _add(self, found: Found, is_zip: bool, title: str = "") -> None:
        if found.photos or found.folders:
            zip_names = [place[0] for place in found.places] if is_zip else None
            self._arrivals.append(_Arrival(found.photos, Layout(found.places, found.folders, title), zip_names))

    def _without_sorted_folders(self, found: Found, is_zip: bool) -> Found:
        """Add each folder that we sorted as an arrival, and return the rest."""
        for folder in sorted(found.answer_tables, key=len, reverse=True):
            depth, located = len(folder), list(zip(found.places, found.photos, strict=True))
            inside = [(place, photo) for place, photo in located if place[:depth] == folder]
            if not any(len(place) > depth + 1 for place, _ in inside):
                continue
            if table := sorting_table(found.answer_tables[folder]):
                photos, places = [photo for _, photo in inside], [place[depth:] for place, _ in inside]
                layout = SortedLayout(photos, places, folder, table)
                self._arrivals.append(_Arrival(layout.photos, layout, [folder[0]] * len(photos) if is_zip else None))
                self.problems += layout.problems
                self.remarks += layout.remarks
                folders = [one for one in found.folders if one[:depth] != folder and one != folder[: len(one)]]
                found = Found(folders=folders, answer_tables=found.answer_tables)
                found.add((place, photo) for place, photo in located if place[:depth] != folder)
        return found


def _grouped(zips: Sequence[Found]) -> list[Found]:
    """The zips that are to be read as one, joined."""
    zips = [archive for archive in zips if archive.photos]
    if len(zips) < 2:
        return zips
    named_as_parts = [archive.places[0][0].lower() in PART_OF for archive in zips]
    groups: dict[str | int, Found] = {}
    for number, (archive, is_part) in enumerate(zip(zips, named_as_parts, strict=True)):
        key: str | int = number
        if is_part and sum(named_as_parts) > 1 and any(len(place) > 2 for place in archive.places):
            key = "parts"
        elif not Layout(archive.places, archive.folders).has_class_folders:
            key = "classes"
        groups.setdefault(key, Found()).extend(archive)
    return list(groups.values())
