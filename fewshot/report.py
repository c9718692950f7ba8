"""Results as files: CSV that is safe to open in a spreadsheet, and zips that are safe to unpack."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, TextIO

from pathvalidate import sanitize_filename

from fewshot.images import file_bytes
from fewshot.sources import Photo

if TYPE_CHECKING:
    from fewshot.classifier import Answer

NONE_OF_THESE = "None of these"
COLUMNS = ("file", "label", "confidence", "known", "runner_up", "runner_up_confidence", "closest_example")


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


def csv_bytes(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    write_csv(buffer := io.StringIO(), columns, rows)
    return buffer.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8


def answer_row(answer: "Answer", example_names: Sequence[str]) -> tuple[object, ...]:
    second, share = answer.runners_up[0]
    return (
        answer.name,
        answer.label,
        f"{answer.confidence:.4f}",
        answer.known,
        second,
        f"{share:.4f}",
        example_names[answer.closest],
    )


def zip_bytes(files: Iterable[tuple[str, Callable[[], bytes]]]) -> bytes:
    """A zip of (name, reader). Photos are compressed already, so they are stored as they are."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, read in files:
            archive.writestr(name, read())
    return buffer.getvalue()


def sorted_zip(photos: Sequence[Photo], answers: Sequence["Answer"]) -> bytes:
    """The untouched photos in a folder per label, under names that are safe on every system."""
    taken: set[str] = set()

    def free(folder: str, wanted: str) -> str:
        safe = PurePosixPath(sanitize_filename(wanted, "_", max_len=200).lstrip(". ") or "unnamed")
        name, number = f"{folder}{safe}", 1
        while name.casefold() in taken:
            number += 1
            name = f"{folder}{safe.stem} ({number}){safe.suffix}"
        taken.add(name.casefold())
        return name

    unknown = free("", NONE_OF_THESE)
    folders = {label: free("", str(label)) for label in dict.fromkeys(answer.label for answer in answers)}
    return zip_bytes(
        (
            free(f"{folders[a.label] if a.known else unknown}/", photo.name.rpartition("/")[2]),
            partial(file_bytes, photo),
        )
        for photo, a in zip(photos, answers, strict=True)
    )
