"""The names of the folders that sorted photos go into. Loads no torch."""

from collections.abc import Iterable
from typing import Any

from fewshot.classifier.outcomes import Outcome
from fewshot.data.names import ANSWERS_TABLE, NONE_OF_THESE, UNSORTED
from fewshot.storage.archives import FreeNames


class ClassFolders:
    """A folder for each class and for the rest, and in it a name for each photo, all safe on every system.

    Where two classes would share a folder, the earlier keeps the plain name. Those in `labels` come first, in order.
    """

    def __init__(self, labels: Iterable[Any] = ()) -> None:
        self._names, self._classes = FreeNames(), dict[str, str]()
        self._reserved = {name: self._names.claim(name) for name in (NONE_OF_THESE, UNSORTED, ANSWERS_TABLE)}
        for label in labels:
            self.for_label(label)

    def for_label(self, label: Any) -> str:
        """The folder of a class or, for None, that of "none of these"."""
        if label is None:
            return self._reserved[NONE_OF_THESE]
        if (text := str(label)) not in self._classes:
            self._classes[text] = self._names.claim(text)
        return self._classes[text]

    def folder(self, outcome: Outcome) -> str:
        return self._reserved[outcome.shown] if outcome.label is None else self.for_label(outcome.label)

    def place(self, outcome: Outcome) -> str:
        return self._names.claim(outcome.photo.short_name, f"{self.folder(outcome)}/")
