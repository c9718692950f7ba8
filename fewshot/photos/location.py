"""A photo's file without the place where it was taken. Its pixels stay as they are."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from fewshot.photos.decoding import load_image, to_bytes

_TIFF_HEADER = re.compile(rb"II\*\x00|MM\x00\*")  # starts EXIF in every format, also in a file's second picture
_GPS_TAG, _LONG = 0x8825, 4
_TYPE_BYTES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8}
_AS_TEXT = re.compile(
    rb"""(?:GPS|Gps)(?:Dest)?(?:Lat|Longt?|Alt)itude(?:\s*=\s*["']|>)([^"'<]{1,60})"""  # XMP, which drones write too
    rb"|([+-]\d\d\.\d{3,}[+-]\d{3}\.\d{3,})"  # ISO 6709, in a motion photo's video
)
_IN_PNG = (b"eXIf", b"Raw profile type", b"XML:com.adobe.xmp", b"exif:GPS")


def without_location(data: bytes) -> bytes:
    """Positions are blanked where they lie, so that no offset in the file moves."""
    if data.startswith(b"\x89PNG"):  # which may compress them, but can be written again without loss
        return to_bytes(load_image(data), "PNG") if any(sign in data for sign in _IN_PNG) else data
    blanked = bytearray(data)
    for header in _TIFF_HEADER.finditer(data):
        with suppress(struct.error):  # the same four bytes, by chance
            for start, end in _gps_spans(data, header.start()):
                blanked[start:end] = bytes(len(data[start:end]))
    for text in _AS_TEXT.finditer(data):
        start, end = text.span(text.lastindex or 0)
        blanked[start:end] = b" " * (end - start)
    return bytes(blanked)


def _gps_spans(data: bytes, base: int) -> Iterator[tuple[int, int]]:
    order = "<" if data[base] == ord("I") else ">"

    def entries(offset: int) -> list[tuple[int, ...]]:
        (count,) = struct.unpack_from(f"{order}H", data, base + offset)
        return [struct.unpack_from(f"{order}HHLL", data, base + offset + 2 + 12 * n) for n in range(min(count, 512))]

    for tag, kind, _, offset in entries(*struct.unpack_from(f"{order}L", data, base + 4)):
        if tag == _GPS_TAG and kind in (_LONG, 13):
            fields = entries(offset)
            yield base + offset, base + offset + 2 + 12 * len(fields)
            for _, kind, count, place in fields:
                if 4 < (size := count * _TYPE_BYTES.get(kind, 1)) <= 1024:
                    yield base + place, base + place + size
