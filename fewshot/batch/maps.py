"""For each photo of a run, a picture of where it differs from the good examples."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pathvalidate import sanitize_filename

from fewshot.batch.listing import ListedPhoto
from fewshot.classifier.answers import Answer
from fewshot.errors import InputError
from fewshot.explain.heatmaps import fault_overlay
from fewshot.photos.decoding import to_bytes
from fewshot.photos.thumbnails import reduced
from fewshot.storage.files import write_whole

_SIDE = 1024  # pixels, at most
_DIGEST_LENGTH, _NAME_LENGTH = 8, 200

Answered = tuple[ListedPhoto, Answer | InputError]


def with_maps_written(answers: Iterable[Answered], folder: Path) -> Iterator[Answered]:
    """Write each photo's picture as NAME.DIGEST.jpg, so that photos of one name get one each."""
    for photo, answer in answers:
        if isinstance(answer, Answer) and answer.fault_map is not None:
            try:
                picture = reduced(photo, _SIDE).copy()
            except InputError as error:
                yield photo, error
                continue
            picture.thumbnail((_SIDE, _SIDE))
            stem = sanitize_filename(Path(photo.short_name).stem, "_", max_len=_NAME_LENGTH)
            path = folder / f"{stem}.{photo.digest[:_DIGEST_LENGTH]}.jpg"
            write_whole(path, to_bytes(fault_overlay(picture, answer.fault_map)))
        yield photo, answer
