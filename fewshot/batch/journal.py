"""A run's journal: the fingerprint of its classifier or finder, and each photo that it has answered, with its row.

A photo is one that the journal has if its content is the same, and either its location or its name as typed. So it is
recognised under another spelling of its path, and in a folder that was moved, while another photo at the same path is
new. A photo whose stamp is unchanged isn't read.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fewshot.batch import old_journals
from fewshot.batch.database import Database
from fewshot.batch.listing import ListedPhoto, location_of
from fewshot.batch.places import journal_path
from fewshot.errors import InputError
from fewshot.storage.records import parse_record, reading
from fewshot.storage.tables import cell

KIND, VERSION = "results", 3

Record = dict[str, Any]  # a row of the output, by column

# `file` is spelled as in a CSV. The temporary table counts the output's rows of each name.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS photos (id INTEGER PRIMARY KEY, file TEXT, location TEXT, stamp TEXT, digest TEXT, "
    "record TEXT, is_written INTEGER DEFAULT 0)",
    "CREATE INDEX IF NOT EXISTS by_file ON photos (file)",
    "CREATE INDEX IF NOT EXISTS by_location ON photos (location)",
    "CREATE TEMPORARY TABLE output (file TEXT PRIMARY KEY, rows INTEGER)",
)
# The output lacks a row if it has none of that name. Where photos share a name, it lacks those beyond its count of
# that name, unless they were written once: then the user has deleted one of them.
_LACKING = """
    SELECT record FROM photos LEFT JOIN output USING (file)
    WHERE id >= ? AND (
        rows IS NULL OR (
            NOT is_written
            AND rows < (SELECT count(*) FROM photos other WHERE other.file = photos.file AND other.id <= photos.id)
        )
    )
    ORDER BY id
"""
_MIGRATIONS = {1: lambda about: about | {"written_as": 1}, 2: lambda about: {"written_as": 2} | about}


class _Entry(NamedTuple):
    id: int
    location: str
    stamp: str | None
    digest: str | None  # None for a row from version 1, until its photo is next listed
    record: str  # as JSON


class Journal:
    """The journal of the output file `out`. It is locked against other runs until it is closed."""

    def __init__(self, out: Path) -> None:
        self._out, self._database = out, Database(journal_path(out), patience=0)
        self.name_reuses = 0  # photos added under a name that an earlier run gave to another photo
        self._first_new = 1

    def close(self) -> None:
        self._database.close()

    def begin(self, fingerprint: str, resume: bool, former: Mapping[int, Iterable[str]] | None = None) -> None:
        """Go on from the rows so far, which must be this model's, or else start with none.

        `former` has the fingerprints that earlier versions of the journal gave the same model.
        """
        database = self._database
        database.run("PRAGMA locking_mode = EXCLUSIVE")
        with database.transaction():
            about = database.read_about()
            if not resume:
                database.run("DROP TABLE IF EXISTS answers")  # that of version 1
                database.run("DROP TABLE IF EXISTS photos")
            for statement in _SCHEMA:
                database.run(statement)
            if resume and about:
                self._take_over(about, {**(former or {}), VERSION: [fingerprint]})
            database.write_about(KIND, VERSION, {"classifier": fingerprint})
        # With these a commit outlives a kill without waiting for the disk, so each row can have its own.
        database.run("PRAGMA journal_mode = WAL")
        database.run("PRAGMA synchronous = NORMAL")
        self._first_new = self._last_id() + 1

    def find(self, photo: ListedPhoto) -> Record | None:
        """The photo's row, if it has one. Raises InputError if it must be read to tell, and can't be."""
        if not (namesakes := self._namesakes(photo)):
            return None
        for entry in namesakes:
            if photo.stamp and (entry.location, entry.stamp) == (photo.location, photo.stamp):
                photo.known_digest = entry.digest
                return json.loads(entry.record)
        photo.known_digest = photo.digest  # so that it is read only once
        # A row from version 1 is taken to be of the first photo that is found at its path.
        wanted = photo.digest if any(entry.digest for entry in namesakes) else None
        for entry in namesakes:
            if entry.digest == wanted:
                update = "UPDATE photos SET location = ?, stamp = ?, digest = ? WHERE id = ?"
                self._database.run(update, photo.location, photo.stamp, photo.digest, entry.id)
                return json.loads(entry.record)
        return None

    def add(self, photo: ListedPhoto, record: Record) -> list[Record]:
        """Note a photo's row. Returns what the output lacks now: that row, unless the photo came twice or is there."""
        namesakes = self._namesakes(photo)
        if any(entry.digest == photo.digest for entry in namesakes):
            return []
        if any(entry.id < self._first_new for entry in namesakes):
            self.name_reuses += 1
        self._insert(record, photo.location, photo.stamp, photo.digest)
        return list(self.lacking(since=self._last_id()))

    def records(self) -> Iterator[Record]:
        return (json.loads(text) for (text,) in self._database.stream("SELECT record FROM photos ORDER BY id"))

    def written(self) -> Iterator[Record]:
        """The rows up to the last `mark_written`."""
        query = "SELECT record FROM photos WHERE is_written ORDER BY id"
        return (json.loads(text) for (text,) in self._database.stream(query))

    def compare_with(self, files: Iterable[str]) -> None:
        """Take note of the output's column `file`, for `lacking`. Raises InputError if it is not this run's."""
        database = self._database
        with database.transaction():
            for file in files:
                database.run(
                    "INSERT INTO output VALUES (?, 1) ON CONFLICT (file) DO UPDATE SET rows = rows + 1", cell(file)
                )
        both_have_rows = database.run("SELECT 1 FROM output, photos LIMIT 1")
        if both_have_rows and not database.run("SELECT 1 FROM output JOIN photos USING (file) LIMIT 1"):
            raise InputError(
                f"{self._out} has none of the rows that {database.path.name} records, so it is not this run's file. "
                "Choose another name."
            )

    def lacking(self, since: int = 0) -> Iterator[Record]:
        """The rows, from the id `since` on, that the output lacked when it was compared."""
        return (json.loads(text) for (text,) in self._database.stream(_LACKING, since))

    def mark_written(self) -> None:
        """Every row so far has reached the output."""
        self._database.run("UPDATE photos SET is_written = 1 WHERE NOT is_written")

    def _take_over(self, text: str, accepted: Mapping[int, Iterable[str]]) -> None:
        name = str(self._database.path)
        with reading("journal", name):
            about = parse_record(KIND, VERSION, text, name, _MIGRATIONS)
            made_by, version = about["classifier"], about.get("written_as", VERSION)
        if made_by not in accepted.get(version, ()):
            raise InputError(f"{self._out} came from another classifier, or from other settings. Choose another name.")
        if version == 1:
            for record in old_journals.take_records(self._database):
                self._insert(record, location_of(Path(record["file"])), stamp=None, digest=None)

    def _namesakes(self, photo: ListedPhoto) -> list[_Entry]:
        """The entries with the photo's location or name."""
        query = "SELECT id, location, stamp, digest, record FROM photos WHERE location = ? OR file = ?"
        return sorted(_Entry(*row) for row in self._database.run(query, photo.location, cell(photo.name)))

    def _insert(self, record: Record, location: str, stamp: str | None, digest: str | None) -> None:
        insert = "INSERT INTO photos (file, location, stamp, digest, record) VALUES (?, ?, ?, ?, ?)"
        self._database.run(insert, cell(record["file"]), location, stamp, digest, json.dumps(record))

    def _last_id(self) -> int:
        return self._database.run("SELECT max(id) FROM photos")[0][0] or 0
