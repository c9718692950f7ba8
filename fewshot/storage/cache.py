"""Arrays by the photo that they came from: a bounded layer in memory over a bounded one on disk.

The cache is only ever a shortcut. Where the disk layer is full, read-only or damaged, work goes on
without it.
"""

import hashlib
import sqlite3
import threading
import time
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
import safetensors.numpy
from cachetools import LRUCache

from fewshot.runtime.workers import PerProcess
from fewshot.storage.places import home

MEMORY_BYTES = 384 * 2**20
DISK_BYTES = 2 * 2**30
FILE = "features-2.sqlite"  # a change to what the same key stands for needs a new name

_TABLES = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS features (photo TEXT, what TEXT, made REAL, crc INT, data BLOB, UNIQUE (photo, what));
    CREATE INDEX IF NOT EXISTS by_age ON features (made);
"""
_USED = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_OLDEST = "DELETE FROM features WHERE rowid IN (SELECT rowid FROM features ORDER BY made LIMIT 16)"

Key = tuple[str, str]  # a photo's digest, and a digest of what was computed from it


def cache_key(digest: str, *what: object) -> Key:
    return digest, hashlib.sha256(repr(what).encode()).hexdigest()[:32]


class FeatureCache:
    def __init__(self, memory_bytes: int = MEMORY_BYTES, disk_bytes: int = DISK_BYTES) -> None:
        self._memory = LRUCache[Key, np.ndarray](memory_bytes, getsizeof=lambda value: value.nbytes + 1024)
        self._disk_bytes = disk_bytes
        self._lock = PerProcess(threading.Lock)

    def get(self, keys: Sequence[Key], on_disk: bool = True) -> dict[Key, np.ndarray]:
        """The entries that exist. Callers must not change the arrays."""
        with self._lock():
            found = {key: self._memory[key] for key in keys if key in self._memory}
        if on_disk and (missing := [key for key in keys if key not in found]):
            stored = {}
            with self._database() as database:
                for key in missing:
                    row = database.execute(
                        "SELECT data, crc FROM features WHERE (photo, what) = (?, ?)", key
                    ).fetchone()
                    if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]:
                        stored[key] = safetensors.numpy.load(row[0])["value"]
            found |= stored
        return found

    def put(self, entries: Mapping[Key, np.ndarray], in_memory: bool = True) -> None:
        if in_memory:
            self.remember(entries)
        blobs = {key: safetensors.numpy.save({"value": np.ascontiguousarray(value)}) for key, value in entries.items()}
        with self._database() as database:
            rows = [(*key, time.time(), zlib.crc32(data), data) for key, data in blobs.items()]
            database.executemany("REPLACE INTO features VALUES (?, ?, ?, ?, ?)", rows)
            while database.execute(_USED).fetchone()[0] > self._disk_bytes and database.execute(_OLDEST).rowcount:
                pass

    def forget(self, digests: Collection[str]) -> None:
        """Erase all that was computed from these photos."""
        with self._lock():
            for key in [key for key in self._memory if key[0] in digests]:
                del self._memory[key]
        with self._database(patience=30) as database:
            database.execute("PRAGMA secure_delete = ON")
            database.executemany("DELETE FROM features WHERE photo = ?", ((digest,) for digest in digests))

    def remember(self, entries: Mapping[Key, np.ndarray]) -> None:
        with self._lock(), suppress(ValueError):  # raised for an entry larger than the whole cache
            self._memory.update(entries)

    @contextmanager
    def _database(self, patience: float = 2) -> Iterator[sqlite3.Connection]:
        """The disk layer, or an empty stand-in where it can't be opened. Errors end the block quietly."""
        path = home() / "cache" / FILE
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            for outdated in set(path.parent.glob("features-*.sqlite")) - {path}:
                outdated.unlink(missing_ok=True)
            database = sqlite3.connect(path, timeout=patience)
        except (OSError, sqlite3.Error):
            database = sqlite3.connect(":memory:")
        try:
            with closing(database), database:
                with suppress(sqlite3.DatabaseError):  # the block's own statement then meets the same error
                    database.executescript(_TABLES)
                yield database
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                with suppress(OSError):
                    path.unlink()


FEATURES = FeatureCache()
