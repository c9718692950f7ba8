"""Results as files: CSV that is safe to open in a spreadsheet, and zips that are safe to unpack."""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from pathvalidate import sanitize_filename

from fewshot.photos.decoding import file_bytes
from fewshot.photos.sources import Photo
from fewshot.storage.archives import zip_bytes

if TYPE_CHECKING:
    from fewshot.classifier.estimator import Answer

NONE_OF_THESE = "None of these"
COLUMNS = ("file", "label", "confidence", "known", "runner_up", "runner_up_confidence", "closest_example")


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
