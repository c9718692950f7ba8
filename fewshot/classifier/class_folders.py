"""The names of the folders that sorted photos go into. Loads no torch."""

from fewshot.classifier.outcomes import Outcome
from fewshot.data.names import ANSWERS_TABLE, NONE_OF_THESE, UNSORTED
from fewshot.storage.archives import FreeNames


class ClassFolders:
    """A folder for each class and for the rest, and in it a name for each photo, all safe on every system."""

    def __init__(self) -> None:
        self._names = FreeNames()
        self._folders = {(False, name): self._names.claim(name) for name in (NONE_OF_THESE, UNSORTED, ANSWERS_TABLE)}

    def folder(self, outcome: Outcome) -> str:
        if (key := (outcome.label is not None, outcome.shown)) not in self._folders:
            self._folders[key] = self._names.claim(str(outcome.shown))
        return self._folders[key]

    def place(self, outcome: Outcome) -> str:
        return self._names.claim(outcome.photo.short_name, f"{self.folder(outcome)}/")
