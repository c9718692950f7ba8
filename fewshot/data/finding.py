"""Find the photos in files, folders and zips, on disk or uploaded. Nothing is decoded."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fewshot.data.names import ANSWERS_TABLE, Place, natural, path_parts, printable
from fewshot.data.zips import Archive
from fewshot.errors import InputError
from fewshot.photos.sources import Photo, as_photo

_CLUTTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin"}
# Files that travel beside photos. Named on their own, they are still tried and reported.
_COMPANIONS = (".txt", ".md", ".csv", ".json", ".xml", ".xmp", ".aae", ".yaml", ".yml", ".resume", ".parquet")

Located = tuple[Place, Photo]


@dataclass
class Found:
    """Photos with the path of each inside what the user gave, and a message for each thing passed over."""

    code_page: str | None = None  # for zips that don't say how their names are spelled
    photos: list[Photo] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    folders: list[Place] = field(default_factory=list)
    companions: list[Photo] = field(default_factory=list)  # of zips and uploads; some may be lists of labels
    misspelled: list[str] = field(default_factory=list)  # the zips that need `code_page`
    answer_tables: dict[Place, Photo] = field(default_factory=dict)  # each answers.csv, by the folder that holds it
    zips: list["Found"] = field(default_factory=list)  # of an upload: what each of its zips holds
    loose: "Found | None" = None  # of an upload: what came outside its zips

    def add(self, located: Iterable[Located]) -> "Found":
        for place, photo in located:
            self.places.append(place)
            self.photos.append(photo)
        return self

    def extend(self, other: "Found") -> "Found":
        """Add all that `other` holds, and return this one."""
        self.problems += other.problems
        self.folders += other.folders
        self.companions += other.companions
        self.misspelled += other.misspelled
        self.answer_tables |= other.answer_tables
        return self.add(zip(other.places, other.photos, strict=True))

    def add_companion(self, place: Place, file: Photo) -> None:
        self.companions.append(file)
        if place[-1] == ANSWERS_TABLE:
            self.answer_tables[place[:-1]] = file


def find_photos(paths: Iterable[str | os.PathLike[str]], code_page: str | None = None) -> Found:
    """Photos in files, folders (at any depth) and zips on disk, in natural order."""
    found = Found(code_page)
    return found.add(walk_photos(paths, found))


def walk_photos(paths: Iterable[str | os.PathLike[str]], found: Found) -> Iterator[Located]:
    """The same, one at a time and without keeping them. All else that turns up is noted in `found`."""
    for path in map(Path, paths):
        name = printable(str(path))
        try:
            is_folder = stat.S_ISDIR(path.stat().st_mode)
        except OSError as error:
            found.problems.append(path_fault(path, error))
            continue
        if is_folder:
            yield from _walk(str(path), (), found, set())
        elif path.suffix.lower() == ".zip":
            yield from _in_zip(found, name, path)
        else:
            yield (path.name,), as_photo(path, name)


def find_uploads(files: Iterable[tuple[str, bytes]], code_page: str | None = None) -> Found:
    """The same for uploads, as (name, content). A name may be a relative path, which is only split."""
    loose = Found(code_page)
    found = Found(code_page, loose=loose)
    for name, data in sorted(files, key=lambda file: natural(file[0])):
        place = path_parts(name) or ("image",)
        photo = as_photo(data, printable("/".join(place)))
        if any(map(_is_clutter, place)):
            continue
        if name.lower().endswith(".zip"):
            archive = Found(code_page)
            found.zips.append(archive.add(_in_zip(archive, printable(name), data)))
        elif _is_companion(name):
            loose.add_companion(place, photo)
        else:
            loose.add([(place, photo)])
    for source in (loose, *found.zips):
        found.extend(source)
    return found


def path_fault(path: str | Path, error: OSError) -> str:
    cause = "no such file or folder" if isinstance(error, FileNotFoundError) else error.strerror
    return f"{printable(str(path))}: {cause}."


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _is_companion(name: str) -> bool:
    return name.lower().endswith(_COMPANIONS)


def _walk(folder: str, place: Place, found: Found, above: set[str]) -> Iterator[Located]:
    try:
        if (real := os.path.realpath(folder)) in above:  # a link may lead back up
            return
        names = sorted(os.listdir(folder), key=lambda name: (natural(name), name))  # noqa: PTH208
    except OSError as error:
        found.problems.append(path_fault(folder, error))
        return
    if place:
        found.folders.append(place)
    for name in names:
        path = os.path.join(folder, name).removeprefix(f".{os.sep}")  # noqa: PTH118  (Path is slow for a million)
        if _is_clutter(name):
            continue
        if os.path.isdir(path):  # noqa: PTH112  (it never raises: a broken link is named when it is read)
            yield from _walk(path, (*place, name), found, above | {real})
        elif name == ANSWERS_TABLE:
            found.answer_tables[place] = as_photo(path, printable(path))
        elif not _is_companion(name):
            yield (*place, name), as_photo(path, printable(path))


def _in_zip(found: Found, name: str, source: Path | bytes) -> Iterator[Located]:
    try:
        archive = Archive(name, source)
        places, is_misspelled = archive.places(found.code_page)
    except InputError as error:
        found.problems.append(str(error))
        return
    found.misspelled += [name] * is_misspelled
    top = (path_parts(name)[-1][: -len(".zip")],)  # several zips may be one class each
    for place, member in sorted(zip(places, archive.members, strict=True), key=lambda one: natural("/".join(one[0]))):
        if not place or any(map(_is_clutter, place)):
            continue
        shown = printable("/".join((name, *place)))
        photo = Photo(shown, partial(archive.read, member, shown))
        if member.is_dir():
            found.folders.append(top + place)
        elif _is_companion(place[-1]):
            found.add_companion(top + place, photo)
        else:
            yield top + place, photo
