"""What runs have put into a sorted folder: its classes in the order that they came, and the copies of photos."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fewshot.batch.database import Database
from fewshot.storage.records import parse_record, reading

KIND, VERSION = "ledger", 1
FILE_NAME = ".fewshot-ledger"

_PATIENCE = 60  # seconds, since several runs may sort into one folder
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS classes (label TEXT UNIQUE)",
    "CREATE TABLE IF NOT EXISTS copies "
    "(folder TEXT, name TEXT, is_ours INTEGER, digest TEXT, original_name TEXT, PRIMARY KEY (folder, name))",
    "CREATE INDEX IF NOT EXISTS by_digest ON copies (digest, original_name)",
)


class Copy(NamedTuple):
    folder: str
    name: str
    is_ours: bool  # False for a file with the photo's content that was there already


class Ledger:
    """A hidden file in the sorted folder. It knows a photo by its content and its name without folders."""

    def __init__(self, root: Path) -> None:
        self._database = Database(root / FILE_NAME, _PATIENCE)

    def close(self) -> None:
        self._database.close()

    def begin(self, labels: Iterable[str]) -> list[str]:
        """Add a run's classes, and return those of all runs, the earliest first."""
        database, name = self._database, str(self._database.path)
        database.run("PRAGMA synchronous = OFF")  # as for the copies themselves, nothing waits for the disk
        with database.transaction():
            if about := database.read_about():
                with reading(KIND, name):
                    parse_record(KIND, VERSION, about, name)
            database.write_about(KIND, VERSION, {})
            for statement in _SCHEMA:
                database.run(statement)
            for label in labels:
                database.run("INSERT OR IGNORE INTO classes VALUES (?)", label)
        return [label for (label,) in database.run("SELECT label FROM classes ORDER BY rowid")]

    def copies_of(self, digest: str, original_name: str) -> list[Copy]:
        query = "SELECT folder, name, is_ours FROM copies WHERE digest = ? AND original_name = ?"
        return [Copy(*row) for row in self._database.run(query, digest, original_name)]

    def add(self, copy: Copy, digest: str, original_name: str) -> None:
        self._database.run("INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?, ?)", *copy, digest, original_name)

    def forget(self, copy: Copy) -> None:
        self._database.run("DELETE FROM copies WHERE folder = ? AND name = ?", copy.folder, copy.name)
