"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TextIO

# Apostrophes of the text's own are passed over, so that "=x" and "'=x" are written differently.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")


def cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return value


def cell_text(written: str) -> str:
    """The text that `cell` was given. A spreadsheet may have taken the apostrophe off already."""
    return written.removeprefix("'") if _FORMULA.match(written) else written


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_rows(file, chain([columns], rows))


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Each row is flushed as it comes."""
    writer = csv.writer(file, lineterminator="\n")
    for row in rows:
        writer.writerow(map(cell, row))
        file.flush()


def csv_bytes(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    write_csv(buffer := io.StringIO(), columns, rows)
    return buffer.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """As text for a terminal, with the columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
