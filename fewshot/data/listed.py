"""The photos that a list of labels names, on disk or among those that came with it."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from fewshot.data.finding import Found, find_photos
from fewshot.data.labelled import Labelled
from fewshot.data.labels import PARTS
from fewshot.data.lists import Entry, parse_list
from fewshot.data.names import Place, path_parts, printable
from fewshot.errors import InputError
from fewshot.photos.sources import Photo, as_photo

MAX_FILES = 1_000_000  # in a folder or a list; all of tieredImageNet is 779,165
Locate = Callable[[Entry], list[Photo]]


def from_list(name: str, data: bytes, locate: Locate) -> Labelled:
    entries, problems = parse_list(name, data)
    if len(entries) > MAX_FILES:
        raise InputError(f"{name}: {len(entries):,} entries are over the limit of {MAX_FILES:,} a list.")
    labelled, missing = Labelled(problems=problems), []
    for entry in entries:
        photos = locate(entry)
        labelled.photos += photos
        labelled.labels += [entry.label] * len(photos)
        if not photos:
            missing.append(printable(entry.path))
    if missing:
        problems.append(
            f"{name}: {len(missing):,} of its {len(entries):,} entries weren't found, such as {missing[0]}. "
            "Put the images beside the list, or in a folder called “images” beside it."
        )
    if not labelled.photos:
        raise InputError(problems[-1] if problems else f"{name}: the list is empty.")
    return labelled


def _endings(entry: Entry) -> list[Place]:
    """Where an entry may be, most exact first: lists hold paths from the machine that wrote them."""
    place = path_parts(entry.path)
    endings = [place[start:] for start in range(len(place))]
    return (
        endings if entry.is_folder or not place else [*endings[:-1], (*path_parts(entry.label), place[-1]), place[-1:]]
    )


def on_disk(root: Path, entry: Entry) -> list[Photo]:
    bases = [f"{root}{os.sep}{folder}" for folder in ("", f"images{os.sep}", *(part + os.sep for part in PARTS))]
    exists = os.path.isdir if entry.is_folder else os.path.isfile  # on strings: Path is slow for 60,000 rows

    def candidates() -> Iterator[str]:
        yield entry.path if os.path.isabs(entry.path) else bases[0] + entry.path  # noqa: PTH117
        yield from (base + os.sep.join(ending) for ending in _endings(entry) for base in bases)  # noqa: PTH118
        yield entry.path

    if not path_parts(entry.path) or (path := next(filter(exists, candidates()), None)) is None:
        return []
    if not entry.is_folder:
        return [as_photo(path, printable(path))]
    check_file_count(Path(path))
    return find_photos([path]).photos


def check_file_count(folder: Path) -> None:
    count = 0
    for _, folders, files in os.walk(folder):
        if (count := count + len(folders) + len(files)) > MAX_FILES:
            raise InputError(f"{printable(str(folder))}: the folder is over the limit of {MAX_FILES:,} files.")


def among(found: Found) -> Locate:
    """A list in a zip or an upload can name only the photos that came with it."""

    def spelled(place: Place) -> Place:
        return tuple(unicodedata.normalize("NFC", part) for part in place)

    # For files and for folders: each ending of a place, the places that have it, and their photos.
    index: dict[tuple[bool, Place], dict[Place, list[Photo]]] = defaultdict(lambda: defaultdict(list))
    for place, photo in zip(map(spelled, found.places), found.photos, strict=True):
        for is_folder, whole in ((False, place), (True, place[:-1])):
            for start in range(len(whole)):
                index[is_folder, whole[start:]][whole].append(photo)

    def locate(entry: Entry) -> list[Photo]:
        matches = (index.get((entry.is_folder, spelled(ending)), {}) for ending in _endings(entry))
        places = list(next(filter(None, matches), {}).values())
        if len(places) > 1:
            raise InputError(f"{printable(entry.path)} could mean {places[0][0].name} or {places[1][0].name}.")
        return places[0] if places else []

    return locate
