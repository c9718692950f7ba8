"""Rows added to a Parquet file. It can be read only when whole, so it is replaced at the end of the run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import pyarrow
import pyarrow.parquet

from fewshot.batch.journal import Journal, Record
from fewshot.batch.output import Output
from fewshot.classifier.report import COLUMNS
from fewshot.runtime.workers import batched
from fewshot.storage.files import replacing

_GROUP_ROWS = 10_000  # in a row group
# Every other column is text, also where the labels are numbers.
_TYPES = {"confidence": "double", "runner_up_confidence": "double", "score": "double", "known": "bool"}


class ParquetOutput(Output):
    is_streamed = False

    def files(self, journal: Journal) -> Iterator[str]:
        with self._reporting():
            self.check_columns(self._schema().names)
            _as_batch(islice(journal.records(), 1), self._schema())  # a changed type is refused before the run
            for batch in self._stored(["file"]):
                yield from filter(None, batch["file"].to_pylist())

    def append(self, records: Iterable[Record]) -> None:
        groups = batched(records, _GROUP_ROWS)
        first = next(groups, [])
        if self.is_begun() and not first:
            return
        with replacing(self.path) as scratch, self._reporting():
            schema = self._schema()
            with pyarrow.parquet.ParquetWriter(scratch, schema) as writer:
                for batch in self._stored():
                    writer.write_batch(batch.cast(schema))
                for group in chain([first], groups):
                    writer.write_batch(_as_batch(group, schema))

    def _schema(self) -> pyarrow.Schema:
        """The file's own, in which new rows may leave the user's columns empty."""
        if not self.is_begun():
            return pyarrow.schema({name: pyarrow.type_for_alias(_TYPES.get(name, "string")) for name in COLUMNS})
        stored = pyarrow.parquet.read_schema(self.path)
        return pyarrow.schema([field.with_nullable(True) for field in stored], stored.metadata)

    def _stored(self, columns: list[str] | None = None) -> Iterator[pyarrow.RecordBatch]:
        if self.is_begun():
            with pyarrow.parquet.ParquetFile(self.path) as file:
                yield from file.iter_batches(_GROUP_ROWS, columns=columns)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except pyarrow.ArrowException as error:
            raise self.refusal(f"it is not Parquet, or its columns' types have changed ({error})") from error


def _as_batch(records: Iterable[Record], schema: pyarrow.Schema) -> pyarrow.RecordBatch:
    rows = [
        {name: value if name in _TYPES or value is None else str(value) for name, value in record.items()}
        for record in records
    ]
    return pyarrow.RecordBatch.from_pylist(rows, schema)
