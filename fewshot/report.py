"""Results as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from fewshot.classifier import Answer

COLUMNS = ("file", "label", "confidence", "runner_up", "runner_up_confidence", "closest_example")


def cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is flushed as it comes."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(cell, columns))
    for row in rows:
        writer.writerow(map(cell, row))
        file.flush()


def answer_row(answer: "Answer", example_names: Sequence[str]) -> tuple[object, ...]:
    second, share = answer.runners_up[0]
    return (
        answer.name,
        answer.label,
        f"{answer.confidence:.4f}",
        second,
        f"{share:.4f}",
        example_names[answer.closest],
    )
