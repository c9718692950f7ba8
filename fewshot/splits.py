"""Labelled data sets: class folders, train/val/test folders and split lists, on disk or uploaded. Loads no torch."""

import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from fewshot.data.finding import Found, find_photos, find_uploads, open_zip, read_member
from fewshot.data.labelled import Labelled
from fewshot.data.lists import SUFFIXES, Entry, parse_list
from fewshot.data.names import clean_label, path_parts, printable
from fewshot.errors import InputError
from fewshot.photos.sources import Photo, as_photo

MAX_FILES = 1_000_000  # in a folder or a list; all of tieredImageNet is 779,165

_PART_NAMES = {"train": ("training", "base"), "val": ("valid", "validation"), "test": ("testing", "novel")}
_PART_OF = {name: part for part, others in _PART_NAMES.items() for name in (part, *others)}

Place = tuple[str, ...]
Lists = dict[str, Callable[[], bytes | object]]  # by name, a way to read each
Locate = Callable[[Entry], list[Photo]]


def read_dataset(path: str | os.PathLike[str]) -> dict[str, Labelled]:
    """The parts ("train", "val", "test", or else "all") of a folder, a zip, or one CSV or JSON list."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111  (Path raises for an unknown user)
    name = printable(str(path))
    try:
        if path.is_dir():
            files = [file for file in sorted(path.iterdir()) if _is_list(file.name)]
        elif path.is_file() and path.suffix.lower() in (*SUFFIXES, ".zip"):
            files = [path] * (path.suffix.lower() in SUFFIXES)
        else:
            kind = "not a folder, a zip, or a CSV or JSON list" if path.exists() else "no such file or folder"
            raise InputError(f"{name}: {kind}.")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.") from error
    if path.is_file() and not files:
        return _read_packed(name, find_photos([path]), dict(_lists_in_zip(name, path)))

    def folders() -> Found:
        _check_count(path)
        return find_photos([path]) if path.is_dir() else Found()

    lists: Lists = {printable(str(file)): as_photo(file).read for file in files}
    return _read(name, lists, partial(_on_disk, path if path.is_dir() else path.parent), folders)


def read_uploaded(files: Iterable[tuple[str, bytes]]) -> dict[str, Labelled]:
    """The same for uploads, as (name, content). A list can name only what was uploaded with it."""
    files = list(files)
    lists: Lists = {}
    for name, data in files:
        if name.lower().endswith(".zip"):
            lists.update(_lists_in_zip(printable(name), io.BytesIO(data)))
        elif _is_list(name):
            lists[printable(name)] = partial(bytes, data)
    return _read_packed("The upload", find_uploads(file for file in files if not _is_list(file[0])), lists)


def default_part(parts: Iterable[str]) -> str:
    """The part to evaluate on, unless the user names another."""
    return min(parts, key=("test", "val", "all", "train").index)


def _read(name: str, lists: Lists, locate: Locate, folders: Callable[[], Found]) -> dict[str, Labelled]:
    """The lists' parts or, with no list to go by, the folders'."""
    parts: dict[str, Labelled] = {}
    problems = []
    for list_name, read in lists.items():
        part = _PART_OF.get(Path(path_parts(list_name)[-1]).stem.lower(), "all")
        try:
            if part in parts:
                raise InputError(f"{list_name}: passed over, since another list already gives the {part} part.")
            parts[part] = _from_list(list_name, bytes(read()), locate)  # type: ignore[call-overload]
        except InputError as error:
            problems.append(str(error))
    failed = bool(problems) and not parts
    if not parts:
        found = folders()
        problems += found.problems
        parts = _from_folders(found, problems)
    if not parts or (failed and "all" in parts):  # without its list, a benchmark's parts would be mixed
        advice = f"{name} has no class folders with images in them. It needs a folder for each class, or a split list."
        raise InputError(" ".join([advice] * (not lists) + problems[:3]))
    for labelled in parts.values():
        labelled.problems[:0] = problems
    return {part: parts[part] for part in (*_PART_NAMES, "all") if part in parts}


def _from_folders(found: Found, problems: list[str]) -> dict[str, Labelled]:
    places = found.places
    depth = len(os.path.commonprefix([place[:-1] for place in places]))  # noqa: RUF071
    # A folder called "train" is a part only if it holds class folders: it may be a class of trains.
    for level in range(max(depth - 1, 0), depth + 1):
        named = {p[level] for p in places if len(p) > level + 2 and p[level].lower() in _PART_OF}
        if len(named) > 1 or (named and all(p[level] in named for p in places if len(p) > level + 1)):
            keys = [_PART_OF[p[level].lower()] if len(p) > level + 2 and p[level] in named else None for p in places]
            labels = [clean_label(p[level + 1]) if key else "" for p, key in zip(places, keys, strict=True)]
            break
    else:
        keys, labels = [None if loose else "all" for loose in found.is_loose()], found.labels()
        problems += [f"The class “{label}” has no images." for label in found.empty_classes()]
    parts: dict[str, Labelled] = defaultdict(Labelled)
    for photo, key, label in zip(found.photos, keys, labels, strict=True):
        if key:
            parts[key].photos.append(photo)
            parts[key].labels.append(label)
    if parts and None in keys:
        example = found.photos[keys.index(None)].name
        problems.append(f"Files outside any class folder were passed over: {keys.count(None):,}, such as {example}.")
    return dict(parts)


def _from_list(name: str, data: bytes, locate: Locate) -> Labelled:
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


def _on_disk(root: Path, entry: Entry) -> list[Photo]:
    bases = [f"{root}{os.sep}{folder}" for folder in ("", f"images{os.sep}", *(part + os.sep for part in _PART_NAMES))]
    exists = os.path.isdir if entry.is_folder else os.path.isfile  # on strings: Path is slow for 60,000 rows

    def candidates() -> Iterator[str]:
        yield entry.path if os.path.isabs(entry.path) else bases[0] + entry.path  # noqa: PTH117
        yield from (base + os.sep.join(ending) for ending in _endings(entry) for base in bases)  # noqa: PTH118
        yield entry.path

    if not path_parts(entry.path) or (path := next(filter(exists, candidates()), None)) is None:
        return []
    if not entry.is_folder:
        return [as_photo(path, printable(path))]
    _check_count(Path(path))
    return find_photos([path]).photos


def _read_packed(name: str, found: Found, lists: Lists) -> dict[str, Labelled]:
    def spelled(place: Place) -> Place:
        return tuple(unicodedata.normalize("NFC", part) for part in place)

    # For files and for folders: each ending of a place, the places that have it, and their photos.
    index: dict[tuple[bool, Place], dict[Place, list[Photo]]] = defaultdict(lambda: defaultdict(list))
    for place, photo in zip(map(spelled, found.places), found.photos, strict=True) if lists else ():
        for is_folder, whole in ((False, place), (True, place[:-1])):
            for start in range(len(whole)):
                index[is_folder, whole[start:]][whole].append(photo)

    def locate(entry: Entry) -> list[Photo]:
        matches = (index.get((entry.is_folder, spelled(ending)), {}) for ending in _endings(entry))
        places = list(next(filter(None, matches), {}).values())
        if len(places) > 1:
            raise InputError(f"{printable(entry.path)} could mean {places[0][0].name} or {places[1][0].name}.")
        return places[0] if places else []

    return _read(name, lists, locate, lambda: found)


def _is_list(name: str) -> bool:
    stem, suffix = os.path.splitext("".join(path_parts(name)[-1:]).lower())  # noqa: PTH122
    return stem in _PART_OF and suffix in SUFFIXES


def _lists_in_zip(name: str, source: Path | io.BytesIO) -> Iterator[tuple[str, Callable[[], bytes]]]:
    try:
        archive = open_zip(name, source)
    except InputError:  # reported where the zip's photos are looked for
        return
    for member in archive.filelist:
        if _is_list(member.filename):
            shown = printable(f"{name}/{member.filename}")
            yield shown, partial(read_member, archive, member, shown)


def _check_count(folder: Path) -> None:
    count = 0
    for _, folders, files in os.walk(folder):
        if (count := count + len(folders) + len(files)) > MAX_FILES:
            raise InputError(f"{printable(str(folder))}: the folder is over the limit of {MAX_FILES:,} files.")
