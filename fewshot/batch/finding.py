"""Finding the things in any number of photos, in a run that can be resumed.

With an output file, each photo's things go into the journal beside it as they come. The file is written from the
journal when the run ends or is stopped, since COCO's JSON can't be added to.
"""

import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import tee
from pathlib import Path

from fewshot.batch.cluster import on_ray
from fewshot.batch.journal import Journal, Record
from fewshot.batch.listing import ListedPhoto, as_listed
from fewshot.batch.places import check_output
from fewshot.classifier.model import Skip
from fewshot.errors import InputError
from fewshot.finder.finder import Finder
from fewshot.finder.pictures import LAYOUTS
from fewshot.finder.tables import WRITERS, Finding
from fewshot.finder.things import Thing
from fewshot.photos.decoding import upright_size
from fewshot.photos.sources import Photo
from fewshot.progress import Progress, counted
from fewshot.storage.files import write_whole


class FindingRun:
    """`table` is one of `WRITERS`, and `folders` has a folder for any of `LAYOUTS`. `skip` is told of bad photos."""

    def __init__(
        self,
        finder: Finder,
        table: str,
        folders: Mapping[str, Path],
        skip: Skip,
        progress: Progress | None = None,
        ray: str | None = None,
    ) -> None:
        self._finder, self._classes, self._table, self._folders = finder, finder.classes_.tolist(), table, folders
        self._skip, self._progress, self._ray = skip, progress, ray
        self._only_tags = table == "tags" and not folders  # which is quicker, since a name needs no box for that

    def to_stdout(self, photos: Iterable[Photo]) -> None:
        findings = (finding for _, finding in self._found(map(as_listed, photos)))
        WRITERS[self._table](sys.stdout, self._classes, findings)

    def to_file(self, photos: Iterable[Photo], out: Path, resume: bool) -> None:
        """Raises InputError for a file that exists, unless `resume` is asked and this finder wrote it as it is."""
        check_output(out, resume)
        with closing(Journal(out)) as journal:
            journal.begin(f"finder {self._finder.fingerprint()} {self._only_tags}", resume)
            if out.exists() and out.read_bytes() not in map(self._text, (journal.written(), journal.records())):
                raise InputError(
                    f"{out} has been edited or is in another format, and resuming would write it anew. Move it away, "
                    "and --resume writes it again without finding anything twice."
                )
            try:
                for photo, finding in self._found(self._new(map(as_listed, photos), journal)):
                    journal.add(photo, finding.to_record())
            finally:
                write_whole(out, self._text(journal.records()))
                journal.mark_written()

    def _text(self, records: Iterable[Record]) -> bytes:
        WRITERS[self._table](text := io.StringIO(), self._classes, map(Finding.from_record, records))
        return text.getvalue().encode()

    def _new(self, photos: Iterable[ListedPhoto], journal: Journal) -> Iterator[ListedPhoto]:
        """The photos that the journal lacks. The others only get those of their files that are missing."""
        for photo in photos:
            try:
                if (record := journal.find(photo)) is None:
                    yield photo
                else:
                    self._write_files(photo, Finding.from_record(record).things)
            except InputError as error:
                self._skip(error)

    def _found(self, photos: Iterable[ListedPhoto]) -> Iterator[tuple[ListedPhoto, Finding]]:
        """Each photo's files are written first, so that a photo with a row never lacks them."""
        for photo, answer in counted(self._answers(photos), 0, self._progress):
            try:
                if isinstance(answer, InputError):
                    raise answer
                self._write_files(photo, answer)
                yield photo, Finding(photo.name, upright_size(photo), answer)
            except InputError as error:
                self._skip(error)

    def _answers(self, photos: Iterable[ListedPhoto]) -> Iterable[tuple[ListedPhoto, list[Thing] | InputError]]:
        method = "tags" if self._only_tags else "answers"
        if self._ray:
            return on_ray(self._finder, photos, self._ray, method)
        ours, theirs = tee(photos)
        return ((photo, answer) for answer, photo in zip(getattr(self._finder, method)(theirs), ours, strict=True))

    def _write_files(self, photo: Photo, things: list[Thing]) -> None:
        for layout, folder in self._folders.items():
            for name, make in LAYOUTS[layout](self._classes, photo, things):
                if not (folder / name).exists():
                    write_whole(folder / name, make())
