"""The photos that a list of labels names, on disk or among those that came with it."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from fewshot.data.finding import Found, find_photos
from fewshot.data.labelled import Labelled
from fewshot.data.labels import PARTS
from fewshot.data.lists import Entry, parse_list
from fewshot.data.names import NO_LABEL, Place, path_parts, printable, some
from fewshot.errors import InputError
from fewshot.photos.sources import Photo, as_photo

MAX_FILES = 1_000_000  # in a folder or a list; all of tieredImageNet is 779,165
_INTO_ZIP = re.compile(r"(.*\.zip)[/\\]", re.IGNORECASE)
Locate = Callable[[Entry], list[Photo]]


def from_list(name: str, data: bytes, locate: Locate) -> tuple[Labelled, list[str]]:
    """The listed photos, with labels as their entries have them, and remarks on how the list was read."""
    entries, problems = parse_list(name, data)
    if len(entries) > MAX_FILES:
        raise InputError(f"{name}: {len(entries):,} entries are over the limit of {MAX_FILES:,} a list.")
    labelled, missing = Labelled(problems=problems), []
    rows_of_path = Counter(entry.path for entry in entries)
    for entry in entries:
        photos = locate(entry)
        # The digest only settles a doubt, so that a photo whose metadata has been edited since is still found.
        if entry.digest and (len(photos) > 1 or rows_of_path[entry.path] > 1):
            photos = [photo for photo in photos if _has_digest(photo, entry.digest)]
        labelled.photos += photos
        labelled.labels += [entry.label] * len(photos)
        if not photos:
            missing.append(printable(entry.path))
    if missing:
        problems.append(
            f"{name}: {len(missing):,} of its {len(entries):,} entries weren't found, such as {missing[0]}. "
            "Put the images beside the list, or in a folder called “images” beside it."
        )
    labelled = _without_conflicts(name, labelled)
    if not labelled.photos:
        raise InputError(labelled.problems[-1] if labelled.problems else f"{name}: the list is empty.")
    return labelled, list(dict.fromkeys(f"{name}: {entry.remark}" for entry in entries if entry.remark))


def _has_digest(photo: Photo, digest: str) -> bool:
    """A photo that can't be read is kept, so that it is named with its cause later."""
    try:
        return photo.digest == digest
    except InputError:
        return True


def _without_conflicts(name: str, labelled: Labelled) -> Labelled:
    """Leave out the photos that several rows could mean, where those rows differ."""
    files = [(photo.name, photo.known_digest) for photo in labelled.photos]
    labels = defaultdict[tuple[str, str | None], set[str]](set)
    for file, label in zip(files, labelled.labels, strict=True):
        labels[file].add(label)
    kept = labelled.take(index for index, file in enumerate(files) if len(labels[file]) == 1)
    if conflicts := list(dict.fromkeys(path for (path, _), given in labels.items() if len(given) > 1)):
        kept.problems.append(
            f"{name}: left out, as several rows give them different labels: {some(conflicts)}. "
            "Give each photo a path of its own, and one row."
        )
    return kept


def _endings(entry: Entry) -> list[Place]:
    """Where an entry may be, most exact first: lists hold paths from the machine that wrote them."""
    place = path_parts(entry.path)
    endings = [place[start:] for start in range(len(place))]
    return (
        endings if entry.is_folder or not place else [*endings[:-1], (*path_parts(entry.label), place[-1]), place[-1:]]
    )


def on_disk(root: Path, code_page: str | None = None) -> Locate:
    """Finds entries from `root`, the list's folder. A path may lead into a zip, as those in our own tables do."""
    bases = [f"{root}{os.sep}{folder}" for folder in ("", f"images{os.sep}", *(part + os.sep for part in PARTS))]

    def candidates(entry: Entry) -> Iterator[str]:
        yield entry.path if os.path.isabs(entry.path) else bases[0] + entry.path  # noqa: PTH117
        yield from (base + os.sep.join(ending) for ending in _endings(entry) for base in bases)  # noqa: PTH118
        yield entry.path

    def find(entry: Entry) -> str | None:
        exists = os.path.isdir if entry.is_folder else os.path.isfile  # on strings: Path is slow for 60,000 rows
        return next(filter(exists, candidates(entry)), None) if path_parts(entry.path) else None

    @cache
    def in_zip(listed: str) -> Locate | None:
        path = find(Entry(listed, NO_LABEL))
        return None if path is None else among(find_photos([path], code_page))

    def locate(entry: Entry) -> list[Photo]:
        if (archive := _INTO_ZIP.match(entry.path)) and (inside := in_zip(archive[1])):
            return inside(entry)
        if (path := find(entry)) is None:
            return []
        if not entry.is_folder:
            return [as_photo(path, printable(path))]
        check_file_count(Path(path))
        return find_photos([path]).photos

    return locate


def check_file_count(folder: Path) -> None:
    count = 0
    for _, folders, files in os.walk(folder):
        if (count := count + len(folders) + len(files)) > MAX_FILES:
            raise InputError(f"{printable(str(folder))}: the folder is over the limit of {MAX_FILES:,} files.")


def among(found: Found) -> Locate:
    """A list in a zip or an upload can name only the photos that came with it."""

    def spelled(place: Place) -> Place:
        return tuple(unicodedata.normalize("NFC", printable(part)).strip() for part in place)

    # For files and for folders: each ending of a place, the places that have it, and their photos.
    index: dict[tuple[bool, Place], dict[Place, list[Photo]]] = defaultdict(lambda: defaultdict(list))
    by_name = defaultdict[Place, list[Photo]](list)  # our own tables hold the name, which for a zip is not the place
    for place, photo in zip(map(spelled, found.places), found.photos, strict=True):
        by_name[spelled(path_parts(photo.name))].append(photo)
        for is_folder, whole in ((False, place), (True, place[:-1])):
            for start in range(len(whole)):
                index[is_folder, whole[start:]][whole].append(photo)

    def locate(entry: Entry) -> list[Photo]:
        if not entry.is_folder and (exact := by_name.get(spelled(path_parts(entry.path)))):
            return exact
        for ending in map(spelled, _endings(entry)):
            if not entry.is_folder and len(ending) > 1 and ending in by_name:
                return by_name[ending]
            places = list(index.get((entry.is_folder, ending), {}).values())
            if len(places) > 1:
                raise InputError(f"{printable(entry.path)} could mean {places[0][0].name} or {places[1][0].name}.")
            if places:
                return places[0]
        return []

    return locate
