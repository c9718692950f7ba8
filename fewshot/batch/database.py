"""An SQLite file as a stored format: it names its kind and version, and its failures name the file."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fewshot.errors import StorageError
from fewshot.storage.files import writing
from fewshot.storage.records import dump_record


class Database:
    """Outside a `transaction`, each statement is committed by itself. `patience` is the seconds to wait for a lock."""

    def __init__(self, path: Path, patience: float) -> None:
        self.path = path
        with writing(path), self._reporting():
            self._connection = sqlite3.connect(path, patience, isolation_level=None, check_same_thread=False)

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: object) -> list[Any]:
        """Carry out a statement, and return all of its rows."""
        with self._reporting():
            return self._connection.execute(statement, values).fetchall()

    def stream(self, statement: str, *values: object) -> Iterator[Any]:
        """The rows of a query, one at a time."""
        with self._reporting():
            cursor = self._connection.execute(statement, values)
            yield from iter(cursor.fetchone, None)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The statements inside take effect together or not at all."""
        self.run("BEGIN EXCLUSIVE")
        with self._reporting(), self._connection:
            yield

    def read_about(self) -> str | None:
        """The record of the file's kind and version, or None for a new file."""
        self.run("CREATE TABLE IF NOT EXISTS about (record TEXT)")
        rows = self.run("SELECT record FROM about")
        return rows[0][0] if rows else None

    def write_about(self, kind: str, version: int, fields: dict[str, Any]) -> None:
        self.run("DELETE FROM about")
        self.run("INSERT INTO about VALUES (?)", dump_record(kind, version, fields))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause = "another run is writing to it" if "locked" in str(error) else error
            raise StorageError(f"Can't write {self.path}: {cause}.") from error
