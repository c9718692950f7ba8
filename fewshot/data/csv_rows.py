"""The rows of a CSV file that lists photos, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from fewshot.errors import InputError
from fewshot.storage.tables import cell_text

# The titles that a column goes by, the preferred one first.
_SYNONYMS = {"file": ("filename", "imagename", "file", "image", "path"), "label": ("label", "classname", "class")}
_HEADER_WITHIN = 20  # rows


@dataclass
class Row:
    line: int
    cells: list[str]
    columns: dict[str, int]  # the table's

    def __getitem__(self, column: str) -> str:
        """A cell's text, which is empty where the row or the table lacks that column."""
        position = self.columns.get(column, len(self.cells))
        return cell_text(self.cells[position].strip()) if position < len(self.cells) else ""


@dataclass
class Table:
    """Columns go by lower-case titles with underscores. Those for the file and the label are "file" and "label"."""

    name: str
    columns: dict[str, int]  # the position of each
    rows: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # a message for each row that was passed over


def read_table(name: str, data: bytes) -> Table:
    """Raises InputError unless a header row names a column of files, and one of labels or answers."""
    try:
        text = data.decode("utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            lines = ((reader.line_num, cells) for cells in reader)
            for _, header in islice(lines, _HEADER_WITHIN):
                columns = _columns(header)
                if "file" in columns and columns.keys() & {"label", "answer"}:
                    return _filled(Table(name, columns), header, lines, delimiter)
    except UnicodeError as error:
        raise InputError(f"{name}: the text is not UTF-8. Save it again as UTF-8.") from error
    except csv.Error as error:
        raise InputError(f"{name}: the list is damaged ({error}).") from error
    raise InputError(f"{name}: there is no header row that names the columns, such as “filename,label”.")


def _columns(header: list[str]) -> dict[str, int]:
    titles = ["_".join(re.findall(r"[^\W_]+", title.lower())) for title in header]
    columns = {title: titles.index(title) for title in titles}
    compact = [title.replace("_", "") for title in titles]
    for column, synonyms in _SYNONYMS.items():
        if known := [title for title in synonyms if title in compact]:
            columns[column] = compact.index(known[0])
    return columns


def _filled(table: Table, header: list[str], lines: Iterator[tuple[int, list[str]]], delimiter: str) -> Table:
    width = max(position for position, title in enumerate(header, 1) if title.strip())
    for line, cells in lines:
        if any(cell.strip() for cell in cells[width:]):
            table.problems.append(
                f"{table.name}, line {line}: the row has more cells than the header, so it was left out. "
                f"Put quotes around a name that holds “{delimiter}”."
            )
        elif cells != header and any(cell.strip() for cell in cells):
            table.rows.append(Row(line, cells, table.columns))
    return table
