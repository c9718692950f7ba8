"""What a run asks of the file that its rows go to."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from fewshot.batch.journal import Journal, Record
from fewshot.errors import InputError


class Output(ABC):
    """A table that is the user's to edit. Rows are added to its end, and those that it has are never changed."""

    is_streamed = True  # whether rows are added as they come, or all at the end of the run

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def files(self, journal: Journal) -> Iterator[str]:
        """The column `file` of the existing table. Raises InputError if rows can't be added to it."""

    @abstractmethod
    def append(self, records: Iterable[Record]) -> None:
        """Add these rows under the table's own columns. A table that isn't there is begun."""

    def is_begun(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def check_columns(self, columns: Collection[str]) -> None:
        if "file" not in columns or not ("label" in columns or "answer" in columns):
            raise self.refusal("it needs the column file, and label or answer")

    def refusal(self, cause: object) -> InputError:
        return InputError(f"{self.path} can't be resumed, and is left as it is: {cause}.")
