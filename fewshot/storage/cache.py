"""Features by content: a bounded layer in memory over a bounded one on disk.

The cache is only ever a shortcut. Where the disk layer is full, read-only or damaged, work goes on
without it.
"""

import hashlib
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import safetensors.torch
from cachetools import LRUCache
from torch import Tensor

from fewshot.storage.places import home

MEMORY_BYTES = 256 * 2**20
DISK_BYTES = 2 * 2**30


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class FeatureCache:
    def __init__(self, memory_bytes: int = MEMORY_BYTES, disk_bytes: int = DISK_BYTES) -> None:
        self._memory: LRUCache[str, Tensor] = LRUCache(memory_bytes, getsizeof=lambda value: value.nbytes + 1024)
        self._disk_bytes = disk_bytes
        self._lock = threading.Lock()

    def get(self, keys: Sequence[str]) -> dict[str, Tensor]:
        """The entries that exist. Callers must not change the tensors."""
        with self._lock:
            found = {key: self._memory[key] for key in keys if key in self._memory}
        if missing := [key for key in keys if key not in found]:
            stored = {}
            with self._database() as database:
                for key in missing:
                    row = database.execute("SELECT data, crc FROM features WHERE key = ?", (key,)).fetchone()
                    if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]:
                        stored[key] = safetensors.torch.load(row[0])["value"]
            self._remember(stored)
            found |= stored
        return found

    def put(self, entries: Mapping[str, Tensor]) -> None:
        self._remember(entries)
        blobs = {key: safetensors.torch.save({"value": value.contiguous()}) for key, value in entries.items()}
        with self._database() as database:
            rows = [(key, time.time(), zlib.crc32(data), data) for key, data in blobs.items()]
            database.executemany("REPLACE INTO features VALUES (?, ?, ?, ?)", rows)
            used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"  # noqa: E501
            oldest = "DELETE FROM features WHERE key IN (SELECT key FROM features ORDER BY made LIMIT 16)"
            while database.execute(used).fetchone()[0] > self._disk_bytes and database.execute(oldest).rowcount:
                pass

    def _remember(self, entries: Mapping[str, Tensor]) -> None:
        with self._lock, suppress(ValueError):  # raised for an entry larger than the whole cache
            self._memory.update(entries)

    @staticmethod
    def _path() -> Path:
        return home() / "cache" / "features-1.sqlite"

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """The disk layer, or an empty stand-in where it can't be opened. Errors end the block quietly."""
        path = self._path()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(path, timeout=2)
        except (OSError, sqlite3.Error):
            database = sqlite3.connect(":memory:")
        try:
            with closing(database), database:
                with suppress(sqlite3.DatabaseError):  # the block's own statement then meets the same error
                    database.executescript(
                        "PRAGMA synchronous = OFF;"
                        "CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, made REAL, crc INT, data BLOB);"
                        "CREATE INDEX IF NOT EXISTS by_age ON features (made);"
                    )
                yield database
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                with suppress(OSError):
                    path.unlink()


FEATURES = FeatureCache()
