"""A file of answers that a later run can add to.

Beside FILE lies FILE.resume, a database of the rows so far and of the classifier that gave them. A row counts once it
is in there, and FILE is written from it. So a kill at any moment leaves each photo in it once or not at all.
"""

import json
import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

from fewshot.classifier.report import COLUMNS, csv_row
from fewshot.errors import InputError, StorageError
from fewshot.photos.sources import Photo
from fewshot.runtime.workers import batched
from fewshot.storage.files import replacing, writing
from fewshot.storage.records import dump_record, parse_record
from fewshot.storage.tables import write_csv, write_rows

VERSION = 1

_SAVE_SECONDS = 1.0
_PARQUET_ROWS = 10_000  # in a row group
_TYPES = {"confidence": "double", "runner_up_confidence": "double", "score": "double", "known": "bool"}


class Results:
    def __init__(self, path: Path, classifier: str, resume: bool) -> None:
        self.path, self.journal = path, path.with_name(f"{path.name}.resume")
        self._classifier, self._resume, self._stack = classifier, resume, ExitStack()

    def __enter__(self) -> Self:
        if self.path.exists() and not self._resume:
            raise InputError(f"{self.path} exists. Choose another name, or pass --resume to add what it lacks.")
        if self.path.exists() and not self.journal.exists():
            raise InputError(f"{self.path} can't be resumed without {self.journal.name}, which says what made it.")
        with ExitStack() as stack, writing(self.path), self._reporting():
            self._database = stack.enter_context(
                closing(sqlite3.connect(self.journal, timeout=0, check_same_thread=False))
            )
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS about (record TEXT);"
                "CREATE TABLE IF NOT EXISTS answers (file TEXT UNIQUE, record TEXT);"
                + "DELETE FROM about; DELETE FROM answers;" * (not self._resume)
                + "COMMIT;"
            )
            self._check_classifier()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def missing(self, photos: Iterable[Photo]) -> Iterator[Photo]:
        for photo in photos:
            if not self._database.execute("SELECT 1 FROM answers WHERE file = ?", (photo.name,)).fetchone():
                yield photo

    def write(self, records: Iterable[dict[str, Any]]) -> None:
        """A CSV file grows as the rows come. Parquet can be read only when whole, so it is written last."""
        with writing(self.path), self._reporting():
            if self.path.suffix.lower() == ".parquet":
                deque(self._noted(records), maxlen=0)
                self._write_parquet()
                return
            with replacing(self.path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
                write_csv(file, COLUMNS, map(csv_row, self._stored()))
            with self.path.open("a", encoding="utf-8", newline="") as file:
                write_rows(file, map(csv_row, self._noted(records)))

    def _check_classifier(self) -> None:
        if not (row := self._database.execute("SELECT record FROM about").fetchone()):
            self._database.execute(
                "INSERT INTO about VALUES (?)", (dump_record("results", VERSION, {"classifier": self._classifier}),)
            )
            self._database.commit()
        elif parse_record("results", VERSION, row[0], str(self.journal))["classifier"] != self._classifier:
            raise InputError(f"{self.path} came from another classifier, or from other settings. Choose another name.")

    def _noted(self, records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Those that are new."""
        saved = time.monotonic()
        try:
            for record in records:
                if self._database.execute(
                    "INSERT OR IGNORE INTO answers VALUES (?, ?)", (record["file"], json.dumps([*record.values()]))
                ).rowcount:
                    yield record
                if time.monotonic() - saved > _SAVE_SECONDS:
                    self._database.commit()
                    saved = time.monotonic()
        finally:
            self._database.commit()

    def _stored(self) -> Iterator[dict[str, Any]]:
        rows = self._database.execute("SELECT record FROM answers ORDER BY rowid")
        return (dict(zip(COLUMNS, json.loads(text), strict=True)) for (text,) in rows)

    def _write_parquet(self) -> None:
        import pyarrow.parquet

        schema = pyarrow.schema({name: pyarrow.type_for_alias(_TYPES.get(name, "string")) for name in COLUMNS})
        with replacing(self.path) as scratch, pyarrow.parquet.ParquetWriter(scratch, schema) as writer:
            for rows in batched(self._stored(), _PARQUET_ROWS):
                writer.write_table(pyarrow.Table.from_pylist(rows).cast(schema))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause = "another run is writing to it" if "locked" in str(error) else error
            raise StorageError(f"Can't write {self.journal}: {cause}.") from error
