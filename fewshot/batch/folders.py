"""Copies of photos in a folder for each class.

No photo is moved, and no file is replaced. When a photo's answer changes, its earlier copy is removed only if the
ledger says that a run made it and it still has the photo's content.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from fewshot.batch.ledger import Copy, Ledger
from fewshot.batch.listing import ListedPhoto, location_of
from fewshot.classifier.class_folders import ClassFolders
from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import as_photo
from fewshot.storage.archives import FreeNames
from fewshot.storage.files import write_new, writing

_DIGITS = 12  # of the digest that tells photos of one name apart


class SortedFolder:
    """`remark` is told of an earlier copy that has to stay."""

    def __init__(self, root: Path, ledger: Ledger, classes: Iterable[Any], remark: Callable[[str], object]) -> None:
        self._root, self._ledger, self._remark = root, ledger, remark
        # A class whose name needs no change comes first, so that "a_b" and not "a/b" gets the folder a_b.
        labels = sorted(map(str, classes), key=lambda label: _safe(label) != label)
        self._folders = ClassFolders(ledger.begin(labels))

    def add(self, photo: ListedPhoto, label: Any) -> None:
        """See that the photo is in the folder for `label`, where None is "none of these", and in no other."""
        folder = self._folders.for_label(label)
        with writing(self._root / folder):
            recorded = self._ledger.copies_of(photo.digest, photo.short_name)
            earlier = [copy for copy in recorded if _has_content(self._path(copy))]
            if not earlier and any(self._was_moved(copy, photo) for copy in recorded):
                return  # the user's word goes before the model's
            for copy in set(recorded) - set(earlier):
                self._ledger.forget(copy)
            current = next((copy for copy in earlier if copy.folder == folder), None) or self._copy(photo, folder)
            for copy in earlier:
                if copy != current:
                    self._withdraw(copy, current, photo)

    def _copy(self, photo: ListedPhoto, folder: str) -> Copy:
        pinned = photo.pinned()
        if pinned.digest != photo.digest:
            raise InputError(f"{photo.name}: not copied, since it changed during the run.")
        first = self._root / folder / _safe(photo.short_name)
        # Cameras reuse names, so a second photo of a name is told apart by its content.
        for path in (first, first.with_stem(f"{first.stem} ({photo.digest[:_DIGITS]})")):
            is_free = not os.path.lexists(path)
            if not is_free and not _holds(path, photo):
                continue
            copy = Copy(folder, path.name, is_ours=is_free)
            self._ledger.add(copy, photo.digest, photo.short_name)  # first, so that a kill leaves no copy unrecorded
            if not is_free or _write(path, file_bytes(pinned), photo.modified_ns):
                return copy
            self._ledger.forget(copy)
        raise InputError(f"{photo.name}: not copied, since {path} is another file.")

    def _withdraw(self, copy: Copy, current: Copy, photo: ListedPhoto) -> None:
        path, kept = self._path(copy), self._path(current)
        if path.samefile(kept):  # one folder is a link to the other
            return
        is_the_photo = location_of(path) == photo.location or path.is_symlink()
        if copy.is_ours and not is_the_photo and _holds(path, photo) and _holds(kept, photo):
            path.unlink()
        else:
            self._remark(f"{photo.name} now goes into {current.folder}. {path} stays too, since it may be your own.")
        self._ledger.forget(copy)

    def _was_moved(self, copy: Copy, photo: ListedPhoto) -> bool:
        """Whether a copy that is gone from its folder lies in another."""
        return any(_holds(folder / copy.name, photo) for folder in self._root.iterdir())

    def _path(self, copy: Copy) -> Path:
        return self._root / copy.folder / copy.name


@contextmanager
def open_sorted_folder(root: Path, classes: Iterable[Any], remark: Callable[[str], object]) -> Iterator[SortedFolder]:
    with closing(Ledger(root)) as ledger:
        yield SortedFolder(root, ledger, classes, remark)


def _safe(name: str) -> str:
    return FreeNames().claim(name)


def _has_content(path: Path) -> bool:
    """A kill in the middle of a copy can leave an empty file."""
    return path.is_file() and path.stat().st_size > 0


def _holds(path: Path, photo: ListedPhoto) -> bool:
    """Whether a file has exactly the photo's content."""
    try:
        return as_photo(path).digest == photo.digest
    except InputError:
        return False


def _write(path: Path, data: bytes, modified_ns: int | None) -> bool:
    """Make a new file with that time of modification. Returns False if another run has just taken its name."""
    with writing(path):
        try:
            write_new(path, data)
        except FileExistsError:
            return False
    if modified_ns is not None:
        with suppress(PermissionError):  # some network shares let nobody set a time
            os.utime(path, ns=(modified_ns, modified_ns))
    return True
