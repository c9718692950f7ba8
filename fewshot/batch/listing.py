"""The photos of a run, each with what the file system says of it. No photo is read."""

import os
import time
import zipfile
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from fewshot.data.finding import Found, walk_photos
from fewshot.data.names import Place, printable
from fewshot.data.zips import Archive
from fewshot.photos.sources import Photo

_NANOSECONDS = 10**9  # in a second


@dataclass(eq=False, kw_only=True)
class ListedPhoto(Photo):
    """A photo that knows where it lies, and can tell without being read that it hasn't changed."""

    location: str  # the same however its path was typed
    stamp: str | None = None  # differs whenever the content may differ; None if only reading it can tell
    modified_ns: int | None = None


def as_listed(photo: Photo) -> ListedPhoto:
    """A photo that comes from no listing is known by its name and content alone."""
    return photo if isinstance(photo, ListedPhoto) else ListedPhoto(**vars(photo), location=photo.name)


def location_of(path: Path) -> str:
    """The absolute path, with the links among its folders resolved."""
    return printable(str(_resolved(path.absolute().parent) / path.name))


def list_photos(path: Path, found: Found) -> Iterator[ListedPhoto]:
    """The photos of a file, folder or zip, one at a time. All else that turns up is noted in `found`."""
    is_folder = os.path.isdir(path)  # noqa: PTH112  (it never raises: the walk names a path that can't be read)
    members: dict[Place, deque[zipfile.ZipInfo]] = {}
    for place, photo in walk_photos([path], found):
        if is_folder:
            yield _on_disk(photo, path.joinpath(*place))
        elif path.suffix.lower() == ".zip":
            members = members or _members_by_place(path, found.code_page)
            inside = place[1:]  # the first part stands for the zip
            yield _in_zip(photo, path.joinpath(*inside), members[inside].popleft())
        else:
            yield _on_disk(photo, path)


@lru_cache(maxsize=1)  # photos come a folder at a time
def _resolved(folder: Path) -> Path:
    return Path(os.path.realpath(folder))


def _on_disk(photo: Photo, path: Path) -> ListedPhoto:
    try:
        status = path.stat()
    except OSError:  # the fault is reported when the photo is read
        return ListedPhoto(**vars(photo), location=location_of(path))
    # A copy can keep the size and the modification time of another file, but not its inode and time of change.
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return ListedPhoto(**vars(photo), location=location_of(path), stamp=stamp, modified_ns=status.st_mtime_ns)


def _in_zip(photo: Photo, path: Path, member: zipfile.ZipInfo) -> ListedPhoto:
    modified = int(time.mktime((*member.date_time, 0, 0, -1)))  # a zip holds local times
    stamp = f"{member.file_size} {member.CRC}"
    return ListedPhoto(**vars(photo), location=location_of(path), stamp=stamp, modified_ns=modified * _NANOSECONDS)


def _members_by_place(path: Path, code_page: str | None) -> dict[Place, deque[zipfile.ZipInfo]]:
    """A zip may hold several files of one name. They are listed in the zip's own order."""
    archive, members = Archive(str(path), path), defaultdict[Place, deque[zipfile.ZipInfo]](deque)
    places, _ = archive.places(code_page)
    for place, member in zip(places, archive.members, strict=True):
        if not member.is_dir():
            members[place].append(member)
    return members
