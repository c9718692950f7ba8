"""Where TIFF tags keep a position. EXIF is made of such tags in every image format."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_HEADER = re.compile(rb"II[*+]\x00|MM\x00[*+]")  # "+" marks BigTIFF
_TYPE_BYTES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}
_OFFSET_TYPES, _DOUBLE = (4, 13, 16, 18), 12
_MAX_FIELDS = 512  # in a directory
_MAX_GPS_VALUE_BYTES = 1024

_SIZE = {256, 257}  # the tags for width and height
_GPS_DIRECTORY = 0x8825
_COORDINATES = {2, 4, 6, 20, 22}  # in that directory: latitude, longitude and altitude, and the subject's two
_GEOTIFF_POSITIONS = {33922, 34264}  # tie points, and the transformation to the map
_PIXEL_BLOCKS = {273: 279, 324: 325}  # the tags for the offsets of strips and of tiles, and for their sizes


class _Field(NamedTuple):
    kind: int
    value: slice  # where it lies in the file


class _Directory(NamedTuple):
    fields: dict[int, _Field]  # by tag
    span: slice
    next_offset: int


class _Tiff:
    """The tags whose header is at `base` in `data`. Reading past the end raises struct.error or OverflowError."""

    def __init__(self, data: bytes, base: int) -> None:
        self._data, self._base = data, base
        self._order = "<" if data[base] == ord("I") else ">"
        self._is_big = b"+" in data[base : base + 4]

    def pictures(self) -> Iterator[_Directory]:
        """The directory of each picture or page."""
        (offset,) = self._unpack("8xQ" if self._is_big else "4xL", self._base)
        seen = set()
        while offset and offset not in seen:
            seen.add(offset)
            yield (directory := self._directory(offset))
            offset = directory.next_offset

    def positions(self, picture: _Directory) -> Iterator[slice]:
        for tag in picture.fields.keys() & _GEOTIFF_POSITIONS:
            if picture.fields[tag].kind == _DOUBLE and picture.fields.keys() >= _SIZE:
                yield picture.fields[tag].value
        pointer = picture.fields.get(_GPS_DIRECTORY)
        if pointer is None or pointer.kind not in _OFFSET_TYPES:
            return
        for gps in map(self._directory, self._numbers(pointer)[:1]):
            if gps.fields.keys() & _COORDINATES:  # a camera with no fix writes the directory with only its version
                yield gps.span
                values = (field.value for field in gps.fields.values())
                yield from (value for value in values if value.stop - value.start <= _MAX_GPS_VALUE_BYTES)

    def pixels(self, picture: _Directory) -> Iterator[slice]:
        for offsets, sizes in _PIXEL_BLOCKS.items():
            if offsets in picture.fields and sizes in picture.fields:
                blocks = zip(self._numbers(picture.fields[offsets]), self._numbers(picture.fields[sizes]), strict=False)
                yield from (slice(self._base + offset, self._base + offset + size) for offset, size in blocks)

    def _directory(self, offset: int) -> _Directory:
        count_format, entry_format, word = ("Q", "HHQQ", 8) if self._is_big else ("H", "HHLL", 4)
        start = self._base + offset
        (count,) = self._unpack(count_format, start)
        end, fields = start + struct.calcsize(self._order + count_format), {}
        for _ in range(min(count, _MAX_FIELDS)):
            tag, kind, length, place = self._unpack(entry_format, end)
            end += struct.calcsize(self._order + entry_format)
            size = length * _TYPE_BYTES.get(kind, 1)
            first = end - word if size <= word else self._base + place  # a short value lies in the entry itself
            fields[tag] = _Field(kind, slice(first, first + size))
        return _Directory(fields, slice(start, end), self._number(self._data[end : end + word]))

    def _numbers(self, field: _Field) -> list[int]:
        value, size = self._data[field.value], _TYPE_BYTES.get(field.kind, 1)
        return [self._number(value[start : start + size]) for start in range(0, len(value), size)]

    def _number(self, value: bytes) -> int:
        return int.from_bytes(value, "little" if self._order == "<" else "big")

    def _unpack(self, layout: str, start: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, self._data, start)


def blank_positions(data: bytes, result: bytearray) -> None:
    """In `result`, a copy of the file `data`, overwrite the positions in its tags with zeros.

    Tags are found by their header wherever they lie, which covers a file's second picture and its previews.
    A TIFF file's pixels may be uncompressed and look like anything, so they are copied from `data` again.
    """
    pixels = list[slice]()
    for header in _HEADER.finditer(data):
        tiff = _Tiff(data, header.start())
        with suppress(struct.error, OverflowError):  # the same four bytes, by chance
            for picture in tiff.pictures():
                if header.start() == 0:
                    pixels += tiff.pixels(picture)
                for span in tiff.positions(picture):
                    result[span] = bytes(len(data[span]))
    for span in pixels:
        result[span] = data[span]
