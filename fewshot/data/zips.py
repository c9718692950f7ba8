"""Reading zips: their limits, their members, and their names' spelling."""

import io
import struct
import threading
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from cachetools import LRUCache

from fewshot.data.names import Place, path_parts
from fewshot.errors import InputError, check_choice
from fewshot.photos.sources import check_size
from fewshot.runtime.workers import PerProcess

MAX_ZIP_FILES = 100_000
MAX_ZIP_BYTES = 20 * 2**30  # unpacked

# What Windows Explorer writes names in, by the language of the machine.
CODE_PAGES = {
    "cp437": "English (US)",
    "cp850": "Western European",
    "cp852": "Central European",
    "cp866": "Cyrillic",
    "cp737": "Greek",
    "cp857": "Turkish",
    "cp775": "Baltic",
    "cp862": "Hebrew",
    "cp720": "Arabic",
    "cp874": "Thai",
    "cp1258": "Vietnamese",
    "cp932": "Japanese",
    "cp936": "Chinese, simplified",
    "cp950": "Chinese, traditional",
    "cp949": "Korean",
}

_UTF8_FLAG, _UNICODE_PATH = 0x800, 0x7075
_READS = PerProcess(threading.Lock)
# A process may have as few as 256 files open. One that is dropped from here closes itself.
_OPEN = PerProcess(lambda: LRUCache[object, zipfile.ZipFile](8))


class Archive:
    """A zip that is within the limits. One on disk is held open only while it is in use."""

    def __init__(self, name: str, source: Path | bytes) -> None:
        self.name, self._source, self._key = name, source, uuid.uuid4()
        with self._reporting():
            # The count that the zip's last record claims: listing millions of files would take seconds.
            with self._file() as file:
                end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
            self._check_count(end[4] if end else 0)
            archive = self._zip()
        self._in_memory = archive if isinstance(source, bytes) else None
        self.members = archive.infolist()
        self._check_count(len(self.members))
        if sum(member.file_size for member in self.members) > MAX_ZIP_BYTES:
            raise InputError(f"{name}: unpacked, the zip is over the limit of {MAX_ZIP_BYTES >> 30} GB.")

    def __getstate__(self) -> dict[str, Any]:
        """A photo that is sent to another process takes along where its zip is, and not the zip's whole list."""
        return vars(self) | {"members": [], "_in_memory": None}

    def read(self, member: zipfile.ZipInfo, name: str) -> bytes:
        check_size(name, member.file_size)
        if member.flag_bits & 1:
            raise InputError(f"{name}: the zip is protected by a password. Unpack it first.")
        try:
            with _READS():
                if not (archive := self._in_memory or _OPEN().get(self._key)):
                    archive = _OPEN()[self._key] = self._zip()
                with archive.open(member) as file:
                    return file.read(member.file_size + 1)
        except Exception as error:  # each compression method has its own type
            raise InputError(f"{name}: this part of the zip is damaged or can't be unpacked ({error}).") from error

    def places(self, code_page: str | None = None) -> tuple[list[Place], bool]:
        """Each member's path, and whether some are in a code page that neither the zip nor `code_page` gives."""
        names = list(map(_unicode_name, self.members))
        if code_page and None in names:
            check_choice("code page", code_page, CODE_PAGES)
            with self._reporting(code_page):
                decoded = self._zip(code_page).infolist()
            names = [name or member.orig_filename for name, member in zip(names, decoded, strict=True)]
        # In an unknown code page, a backslash may be half of a letter.
        places = [
            path_parts(name or member.orig_filename.replace("\\", "%5C"))
            for name, member in zip(names, self.members, strict=True)
        ]
        return places, None in names

    def _file(self) -> BinaryIO:
        return io.BytesIO(self._source) if isinstance(self._source, bytes) else self._source.open("rb")

    def _zip(self, code_page: str | None = None) -> zipfile.ZipFile:
        source = self._file() if isinstance(self._source, bytes) else self._source
        return zipfile.ZipFile(source, metadata_encoding=code_page)

    def _check_count(self, files: int) -> None:
        if files > MAX_ZIP_FILES:
            raise InputError(f"{self.name}: {files:,} files are over the limit of {MAX_ZIP_FILES:,} a zip.")

    @contextmanager
    def _reporting(self, code_page: str | None = None) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
            cause = getattr(error, "strerror", None) or f"the zip is damaged or cut short ({error})"
            raise InputError(f"{self.name}: {f'its names are not in {code_page}' if code_page else cause}.") from error


def _unicode_name(member: zipfile.ZipInfo) -> str | None:
    """By the UTF-8 flag, by the Unicode Path field, or as macOS and Linux write it: in UTF-8, without the flag."""
    if member.flag_bits & _UTF8_FLAG:
        return member.orig_filename
    raw, extra = member.orig_filename.encode("cp437"), member.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and size > 5 and extra[4:9] == struct.pack("<BL", 1, zlib.crc32(raw)):
            raw = extra[9 : 4 + size]
            break
        extra = extra[4 + size :]
    with suppress(UnicodeError):
        return raw.decode()
    return None
