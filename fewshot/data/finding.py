"""Find the photos in files, folders and zips, and the classes that their places and names give."""

import io
import os
import re
import threading
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fewshot.data.names import clean_label, path_parts, printable
from fewshot.errors import InputError
from fewshot.photos.sources import Photo, as_photo, check_size

MAX_ZIP_FILES = 100_000
MAX_ZIP_BYTES = 20 * 2**30  # unpacked

_CLUTTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin"}
# Files that travel beside photos. Named on their own, they are still tried and reported.
_COMPANIONS = (".txt", ".md", ".csv", ".json", ".xml", ".xmp", ".aae", ".yaml", ".yml")


@dataclass
class Found:
    """Photos with the path of each inside what the user gave, and a message for each thing passed over."""

    photos: list[Photo] = field(default_factory=list)
    places: list[tuple[str, ...]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    folders: list[tuple[str, ...]] = field(default_factory=list)

    def add(self, place: tuple[str, ...], photo: Photo) -> None:
        self.places.append(place)
        self.photos.append(photo)

    def labels(self) -> list[str]:
        """Each photo's class: its folder, under any that wrap them all, or else its own name."""
        depth = self._wrapping()
        return [clean_label(p[depth] if len(p) > depth + 1 else os.path.splitext(p[-1])[0]) for p in self.places]  # noqa: PTH122

    def is_loose(self) -> list[bool]:
        """Whether each photo lies outside any class folder."""
        depth = self._wrapping()
        return [len(place) == depth + 1 for place in self.places]

    def empty_classes(self) -> list[str]:
        depth = self._wrapping()
        named = {clean_label(folder[depth]) for folder in self.folders if len(folder) == depth + 1}
        return sorted(named - set(self.labels()))

    def _wrapping(self) -> int:
        parents = [place[:-1] for place in self.places]
        depth = len(os.path.commonprefix(parents)) if parents else 0  # noqa: RUF071
        # A folder with an empty one beside it is a class, not a wrapper.
        for level in range(depth):
            if any(len(f) == level + 1 and f != parents[0][: level + 1] for f in self.folders):
                return level
        return depth


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> Found:
    """Photos in files, folders (at any depth) and zips on disk, in natural order. Nothing is decoded."""
    found = Found()
    for path in map(Path, paths):
        if path.is_dir():
            for file in _walk(path, path, found, set()):
                found.add(file.relative_to(path).parts, as_photo(file, printable(str(file))))
        elif not path.exists():
            found.problems.append(f"{printable(str(path))}: no such file or folder.")
        elif path.suffix.lower() == ".zip":
            _add_zip(found, printable(str(path)), path)
        else:
            found.add((path.name,), as_photo(path, printable(str(path))))
    return found


def find_uploads(files: Iterable[tuple[str, bytes]]) -> Found:
    """The same for uploads, as (name, content). A name may be a relative path, which is only split."""
    found = Found()
    for name, data in sorted(files, key=lambda file: _natural(file[0])):
        place = path_parts(name) or ("image",)
        if name.lower().endswith(".zip"):
            _add_zip(found, printable(name), io.BytesIO(data))
        elif not any(map(_is_clutter, place)) and not (len(place) > 1 and _is_companion(name)):
            found.add(place, as_photo(data, printable("/".join(place))))
    return found


def _natural(name: str) -> list[tuple[int, str]]:
    """Sorts 2.jpg before 10.jpg."""
    return [(len(part.lstrip("0")) * part.isdigit(), part.lstrip("0")) for part in re.split(r"(\d+)", name)]


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _is_companion(name: str) -> bool:
    return name.lower().endswith(_COMPANIONS)


def _walk(folder: Path, root: Path, found: Found, above: set[Path]) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: (_natural(entry.name), entry.name))
    except OSError as error:
        found.problems.append(f"{printable(str(folder))}: {error.strerror}.")
        return
    above = above | {folder.resolve()}
    for entry in entries:
        path = folder / entry.name
        if _is_clutter(entry.name):
            continue
        if entry.is_dir():
            if path.resolve() not in above:  # a link may lead back up
                found.folders.append(path.relative_to(root).parts)
                yield from _walk(path, root, found, above)
        elif not _is_companion(entry.name):
            yield path


def _check_count(name: str, files: int) -> None:
    if files > MAX_ZIP_FILES:
        raise InputError(f"{name}: {files:,} files are over the limit of {MAX_ZIP_FILES:,} a zip.")


def open_zip(name: str, source: Path | io.BytesIO) -> zipfile.ZipFile:
    """A zip that is within the limits."""
    try:
        # The count that the zip's last record claims: listing millions of files would take seconds.
        with nullcontext(source) if isinstance(source, io.BytesIO) else source.open("rb") as file:
            end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
        _check_count(name, end[4] if end else 0)
        archive = zipfile.ZipFile(source)
    except InputError:
        raise
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"{name}: the zip is damaged or cut short ({error}).") from error
    _check_count(name, len(archive.filelist))
    if sum(member.file_size for member in archive.filelist) > MAX_ZIP_BYTES:
        raise InputError(f"{name}: unpacked, the zip is over the limit of {MAX_ZIP_BYTES >> 30} GB.")
    return archive


_ZIP_READS = threading.Lock()


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> bytes:
    check_size(name, member.file_size)
    if member.flag_bits & 1:
        raise InputError(f"{name}: the zip is protected by a password. Unpack it first.")
    try:
        with _ZIP_READS, archive.open(member) as file:
            return file.read(member.file_size + 1)
    except Exception as error:  # each compression method has its own type
        raise InputError(f"{name}: this part of the zip is damaged or can't be unpacked ({error}).") from error


def _member_name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without setting the flag that says so."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _add_zip(found: Found, name: str, source: Path | io.BytesIO) -> None:
    try:
        archive = open_zip(name, source)
    except InputError as error:
        found.problems.append(str(error))
        return
    top = (path_parts(name)[-1][: -len(".zip")],)  # several zips may be one class each
    for member in sorted(archive.filelist, key=lambda member: _natural(member.filename)):
        place = path_parts(_member_name(member))
        if not place or any(map(_is_clutter, place)):
            continue
        if member.is_dir():
            found.folders.append(top + place)
        elif not _is_companion(place[-1]):
            shown = printable("/".join((name, *place)))
            found.add(top + place, Photo(shown, partial(read_member, archive, member, shown)))
