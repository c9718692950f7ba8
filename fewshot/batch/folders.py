"""Copies of photos in a folder for each class. No photo is moved, and no file is replaced."""

import os
from contextlib import suppress
from pathlib import Path

from fewshot.classifier.class_folders import ClassFolders
from fewshot.classifier.outcomes import Outcome
from fewshot.errors import InputError
from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import content_digest
from fewshot.storage.archives import FreeNames
from fewshot.storage.files import write_new, writing


class SortedFolder:
    def __init__(self, root: Path) -> None:
        self.root, self._folders = root, ClassFolders()

    def add(self, outcome: Outcome) -> None:
        """A photo that is there already, as after an earlier run, is not copied again."""
        data = file_bytes(outcome.photo)
        first = self.root / self._folders.folder(outcome) / FreeNames().claim(outcome.photo.short_name)
        # Cameras reuse names, so a second photo of a name is told apart by its content and found again at once.
        for path in (first, first.with_stem(f"{first.stem} ({content_digest(data)[:12]})")):
            with writing(path), suppress(FileExistsError):
                if os.path.lexists(path):
                    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
                        return
                    continue
                write_new(path, data)
                return
        raise InputError(f"{outcome.photo.name}: not copied, since {path} is another file.")
