"""Rows added to a CSV file as they come, also after a spreadsheet has saved it in its own way."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from fewshot.batch.journal import Journal, Record
from fewshot.batch.output import Output
from fewshot.classifier.report import COLUMNS, csv_row
from fewshot.storage.tables import cell

_DELIMITERS = ",;\t"
_LONGEST_LINE = 2**16  # bytes; no row of ours comes near it


class CsvOutput(Output):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._columns: Sequence[str] = COLUMNS
        self._delimiter, self._line_end = ",", "\n"

    def files(self, journal: Journal) -> Iterator[str]:
        try:
            self._read_header()
            self._drop_torn_row(journal)
            with self._open_to_read() as file:
                rows = csv.DictReader(file, delimiter=self._delimiter, strict=True)
                yield from (row["file"] for row in rows if row["file"])
        except UnicodeDecodeError as error:
            raise self.refusal("it is not in UTF-8. Save it as “CSV UTF-8”") from error
        except csv.Error as error:
            raise self.refusal(f"it is not valid CSV ({error})") from error

    def append(self, records: Iterable[Record]) -> None:
        opening = ""
        if not self.is_begun():
            opening = self._line(self._columns)
        elif self._unended_line():
            opening = self._line_end
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.write(opening)
            file.flush()
            for record in records:
                file.write(self._row(record))
                file.flush()

    def _open_to_read(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig", newline="")

    def _read_header(self) -> None:
        """Take the columns, the delimiter and the line ending from the first line."""
        with self._open_to_read() as file:
            line = file.readline(_LONGEST_LINE)
        readings = {one: next(csv.reader([line], delimiter=one)) for one in _DELIMITERS}
        self._delimiter = next((one for one, columns in readings.items() if "file" in columns), ",")
        self._columns = readings[self._delimiter]
        self._line_end = line.removeprefix(line.rstrip("\r\n")) or "\n"
        self.check_columns(self._columns)

    def _drop_torn_row(self, journal: Journal) -> None:
        """A full disk can leave the start of a row. An unended line that starts no row of ours is the user's."""
        if not (tail := self._unended_line()):
            return
        for record in journal.records():
            row = self._row(record).removesuffix(self._line_end).encode()
            if row.startswith(tail) and row != tail:
                os.truncate(self.path, self.path.stat().st_size - len(tail))
                return

    def _unended_line(self) -> bytes:
        """What follows the file's last line ending."""
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - _LONGEST_LINE, 0))
            last = file.read().splitlines(keepends=True)[-1]
        return b"" if last.endswith((b"\n", b"\r")) else last

    def _row(self, record: Record) -> str:
        values = dict(zip(record, csv_row(record), strict=True))
        return self._line(map(values.get, self._columns))

    def _line(self, values: Iterable[object]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter, lineterminator=self._line_end).writerow(map(cell, values))
        return line.getvalue()
