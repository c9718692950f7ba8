"""The one rule that turns the places of photos into classes, for every page and command.

Folders that wrap everything are passed over, and so are train, val and test. Then each folder is a class or, where
there are none, each file. Where that could be read another way, the usual reading comes with the others.
A folder called "None of these" or "Not classified" is never a class, whatever the reading.
"""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import compress

from fewshot.data.names import Place, clean_label, is_class, meant_label
from fewshot.errors import check_choice

# The readings that a user can ask for.
READINGS = {
    "folders": "a class for each top folder",
    "subfolders": "a class for each innermost folder",
    "mixed": "a class for each folder, and for each photo beside them",
    "files": "a class for each file",
    "names": "a class for each file name, without its number",
    "one": "all as one class",
    "zips": "a class for each zip",
}
PARTS = {"train": ("training", "base"), "val": ("valid", "validation"), "test": ("testing", "novel")}
PART_OF = {name: part for part, others in PARTS.items() for name in (part, *others)}
WHOLE = "all"  # the part of data that has no parts

_IMAGE = re.compile(r"\.(jpe?g|jpe|jfif|png|hei[cf]|hif|avif|webp|gif|bmp|tiff?|p[bgpn]m|jp2|j2k)$", re.IGNORECASE)
_COPY = re.compile(r"(.+?)(?:[ _-]+copy(?: ?\(?\d+\)?)?| ?\(\d+\)|_(\d+))", re.IGNORECASE)
_NUMBER = re.compile(r"[\s._(-]*\d[\d\s._()-]*$")
_CAMERA = {"", "img", "dsc", "dscn", "dscf", "pxl", "p", "image", "photo", "frame"}

Labels = list[str | None]  # each as `meant_label` gives it, or None for a photo that the reading leaves out


class Layout:
    """`folders` are all that were seen, so that an empty class is noticed. `title` names what holds the places."""

    def __init__(self, places: Sequence[Place], folders: Sequence[Place] = (), title: str = "") -> None:
        # Other files are still tried, since names lie, but they have no say in what the classes are.
        counts = [bool(_IMAGE.search(place[-1])) for place in places]
        self.counts = counts if any(counts) else [True] * len(places)
        top = _wrapper(list(compress(places, self.counts)), folders)
        inside = [_below(top, place) for place in places]
        empty = [below for folder in folders if (below := _below(top, folder))]
        self.parts: list[str | None] = [WHOLE] * len(places)
        if named := _part_folders(list(filter(None, compress(inside, self.counts)))):
            self.parts = [
                PART_OF[place[0].lower()] if len(place) > 2 and place[0] in named else None for place in inside
            ]
            inside = [place[1:] if part else () for place, part in zip(inside, self.parts, strict=True)]
            again = _wrapper(list(filter(None, compress(inside, self.counts))), ())
            again = again if any(len(_below(again, place)) > 1 for place in inside) else ()
            inside, empty = [_below(again, place) for place in inside], []
        elif top and top[-1].lower() in PART_OF and any(len(place) > 1 for place in inside):
            self.parts = [PART_OF[top[-1].lower()]] * len(places)
        self._inside, self._counted = inside, list(filter(None, compress(inside, self.counts)))
        self._title, self._is_wrapped = clean_label(top[-1] if top else title), bool(top)
        self._folders = _distinct_labels(place[0] for place in self._counted if len(place) > 1)
        seen = {meant_label(one[0]) for one in empty if len(one) == 1}
        self.empty_classes = sorted(filter(is_class, seen - {*self._folders.values()}))

    @cached_property
    def usual(self) -> str:
        loose = sum(len(place) == 1 for place in self._counted)
        if not self._folders:
            return "mixed"
        are_strays = len(self._folders) > 1 and loose <= len(self._counted) - loose
        return "folders" if are_strays or not loose else "mixed"

    @property
    def has_class_folders(self) -> bool:
        return bool(self._folders)

    @cached_property
    def likely(self) -> list[str]:
        """The readings that make sense here, the usual one first."""
        if self._folders:
            return list(dict.fromkeys([self.usual, "folders", "subfolders", "mixed"]))
        readings, count = [self.usual, "files"], len(self._counted)
        roots = {_NUMBER.sub("", _stem(place)).lower() for place in self._counted}
        if 1 < len(roots) < count and not roots & _CAMERA:
            readings.append("names")
        if count > 1 and (roots <= _CAMERA or (len(roots) == 1 and self._is_wrapped)):
            readings.append("one")
        return readings

    def labels(self, reading: str) -> Labels:
        """Places don't show where a zip begins, so the reading "zips" is left to `Arrivals`."""
        check_choice("way to read the classes", reading, READINGS)
        stems = _distinct_labels(_stem(place) for place in self._inside if len(place) == 1)
        originals = _originals(list(stems.values())) if reading == "mixed" else {}
        innermost = _innermost_labels({place[:-1] for place in self._counted}) if reading == "subfolders" else {}
        classes, meaning = set(self._folders.values()), cache(meant_label)

        def label(place: Place) -> str | None:
            if reading == "one":
                return self._title
            if reading in ("files", "names"):
                stem = _stem(place)
                return clean_label((_NUMBER.sub("", stem) or stem) if reading == "names" else stem)
            if len(place) > 1:
                return innermost.get(place[:-1]) if reading == "subfolders" else self._folders.get(place[0])
            name = stems[_stem(place)]
            return (
                originals.get(name, name) if reading == "mixed" or (reading == "folders" and name in classes) else None
            )

        def meant(place: Place) -> str | None:
            if not self._no_class_folders.isdisjoint(place[:-1]):
                return meaning(next(folder for folder in place if folder in self._no_class_folders))
            name = label(place)
            return None if name is None else meaning(name)

        return [meant(place) if place else None for place in self._inside]

    @cached_property
    def _no_class_folders(self) -> set[str]:
        names = {name for place in self._inside for name in place[:-1]}
        return {name for name in names if not is_class(meant_label(name))}


def _stem(place: Place) -> str:
    return os.path.splitext(place[-1])[0]  # noqa: PTH122


def _below(top: Place, place: Place) -> Place:
    return place[len(top) :] if place[: len(top)] == top else ()


def _wrapper(places: Sequence[Place], folders: Sequence[Place], top: Place = ()) -> Place:
    """The folder that holds the classes. `places` all lie under `top`."""
    depth = len(top)
    deeper = [place for place in places if len(place) > depth + 1]
    if len({place[depth] for place in deeper}) != 1:
        return top
    child = deeper[0][: depth + 1]
    if not is_class(meant_label(child[-1])):
        return top
    inner = _wrapper(deeper, folders, child)
    is_alone = len(deeper) == len(places) and all(one == child for one in folders if one[:-1] == top)
    holds_classes = len({place[len(inner)] for place in deeper if len(_below(inner, place)) > 1}) > 1
    return inner if is_alone or holds_classes else top


def _part_folders(places: Sequence[Place]) -> set[str]:
    """A folder called "train" is a part only if it holds class folders: it may be a class of trains."""
    named = {place[0] for place in places if len(place) > 2 and place[0].lower() in PART_OF}
    others = {place[0] for place in places if len(place) > 1} - named
    return named if len(named) > 1 or all(name.lower() in PART_OF for name in others) else set()


def _distinct_labels(names: Iterable[str]) -> dict[str, str]:
    """A label for each name. Names that differ get labels that differ, though cleaning would make them alike."""
    labels, spellings = {}, defaultdict[str, dict[str, int]](dict)
    for name in dict.fromkeys(names):
        seen = spellings[label := clean_label(name)]
        number = seen.setdefault(unicodedata.normalize("NFC", name), len(seen) + 1)
        labels[name] = label if number == 1 else f"{label} ({number})"
    return labels


def _innermost_labels(folders: set[Place]) -> dict[Place, str]:
    """Each folder's own name or, as with Apple/Red and Pepper/Red, its whole path."""
    uses = Counter(clean_label(folder[-1]) for folder in folders if folder)
    names = {one: one[-1] if uses[clean_label(one[-1])] == 1 else "/".join(one) for one in sorted(folders) if one}
    labels = _distinct_labels(names.values())
    return {folder: labels[name] for folder, name in names.items()}


def _originals(stems: list[str]) -> dict[str, str]:
    """cat_2, cat (3) and cat copy are more of cat, if that is there too. iphone_12 beside iphone is no twelfth copy."""
    known, copies = set(stems), {stem: found for stem in stems if (found := _COPY.fullmatch(stem))}
    sizes = Counter(found[1] for found in copies.values())
    return {
        stem: found[1]
        for stem, found in copies.items()
        if found[1] in known and int(found[2] or 0) <= sizes[found[1]] + 2
    }
