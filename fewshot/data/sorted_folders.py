"""Photos that we sorted into folders, read back with the table of answers that lies beside those folders.

A folder's name had to be safe on every system, so the table gives its class's real name. A photo that a person has
moved has the class of the folder that it is in now.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from fewshot.data.answer_tables import classes_in, is_answer_table, read_answers
from fewshot.data.csv_rows import Row, Table, read_table
from fewshot.data.labels import PART_OF, WHOLE, Labels, Layout
from fewshot.data.names import (
    NO_LABEL,
    NONE_OF_THESE,
    ORIGINAL_FILE,
    UNSORTED,
    Place,
    means_none,
    meant_label,
    path_parts,
    photo_count,
    printable,
)
from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import Photo
from fewshot.storage.archives import could_be_claimed_for


def sorting_table(file: Photo) -> Table | None:
    """The table in an answers.csv, if its rows say which folder each photo was sorted into."""
    try:
        table = read_table(file.name, file_bytes(file))
    except InputError:  # any file may have that name, and the folders can be read without it
        return None
    return table if is_answer_table(table) and any(map(_folder_names, table.rows)) else None


def is_surely_sorting(table: Table) -> bool:
    """Whether the table can only be a sorted zip's. A run on photos in class folders also has rows that fit them."""
    return ORIGINAL_FILE in table.columns or all(map(_folder_names, table.rows))


class SortedLayout(Layout):
    """The classes of `photos`, whose `places` begin below `folder`, where `table` lies.

    `photos` has them under the names that they had before they were sorted.
    """

    def __init__(self, photos: Sequence[Photo], places: Sequence[Place], folder: Place, table: Table) -> None:
        super().__init__(places)
        self._places, self._table = [_spelled(place) for place in places], table
        self.parts = [PART_OF.get("".join(folder[-1:]).lower(), WHOLE)] * len(places)
        self.photos = self._renamed(photos)
        self._labels = self._by_folder()
        self.problems, self.remarks = list[str](), list[str]()
        self._apply_corrections()

    @cached_property
    def usual(self) -> str:
        return "folders"

    @cached_property
    def likely(self) -> list[str]:
        return [self.usual]

    @property
    def has_class_folders(self) -> bool:
        return True

    def labels(self, reading: str) -> Labels:
        return self._labels if reading == self.usual else super().labels(reading)

    def _by_folder(self) -> Labels:
        votes = defaultdict[str, Counter[str]](Counter)
        for row in self._table.rows:
            for name in _folder_names(row):
                votes[_place_of(row)[0]][NONE_OF_THESE if means_none(name) else name] += 1
        classes = {folder: names.most_common(1)[0][0] for folder, names in votes.items()} | {UNSORTED: NO_LABEL}
        return [classes.get(place[0], meant_label(place[0])) if len(place) > 1 else None for place in self._places]

    def _apply_corrections(self) -> None:
        """A row that differs from the folder in which its photo still lies has been corrected by a person.

        That is certain only for a table with ORIGINAL_FILE. Another may hold a run's answers for these folders.
        """
        answers, doubts = read_answers(self._table)
        said = {_place_of(answer.row): answer.label for answer in answers}
        differing = [
            at
            for at, (place, label) in enumerate(zip(self._places, self._labels, strict=True))
            if label is not None and said.get(place, label) != label
        ]
        if ORIGINAL_FILE in self._table.columns:
            self.problems += self._table.problems
            for at in differing:
                self._labels[at] = said[self._places[at]]
        elif differing:
            self.remarks.append(
                f"{self._table.name} gives {photo_count(len(differing))} another class than the folders do, such as "
                f"{self.photos[differing[0]].name}. The folders count. To go by the table, give that file itself."
            )
        if doubts:
            self.remarks.append(
                f"{self._table.name}: where a row's “label” and “answer” differ, and either may be the correction, "
                "the photo's folder counts. Write the right class in both, or move the photo."
            )

    def _renamed(self, photos: Sequence[Photo]) -> list[Photo]:
        """A moved photo is known by its file's name, if only one of that name is missing from its folder."""
        originals = {_place_of(row): row[ORIGINAL_FILE] for row in self._table.rows if row[ORIGINAL_FILE]}
        moved = defaultdict[Place, list[str]](list)
        for place in originals.keys() - set(self._places):
            moved[place[-1:]].append(originals[place])
        originals |= {place: names[0] for place, names in moved.items() if len(names) == 1}
        names = (originals.get(place) or originals.get(place[-1:]) for place in self._places)
        return [replace(photo, name=printable(name or photo.name)) for photo, name in zip(photos, names, strict=True)]


def _spelled(place: Place) -> Place:
    """macOS stores accents apart from their letters."""
    return tuple(unicodedata.normalize("NFC", part) for part in place)


def _place_of(row: Row) -> Place:
    return _spelled(path_parts(row["file"]))


def _folder_names(row: Row) -> list[str]:
    """Those of the row's label and answer that its photo's folder is named after."""
    place = _place_of(row)
    return [name for name in classes_in(row) if len(place) == 2 and could_be_claimed_for(place[0], name)]
