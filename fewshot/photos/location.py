"""A photo's file without the position at which it was taken. Its pixels and its other metadata stay as they are."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from fewshot.photos.tiff_tags import blank_positions

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_WITHOUT_METADATA = re.compile(rb"BM|P[1-7fF]\s")  # BMP and PNM
_MAX_TEXT_BYTES = 64 * 2**20  # of one PNG chunk, unpacked

# XMP's names for a coordinate, as in exif:GPSLatitude, drone-dji:GpsLongtitude and drone-dji:LRFTargetLon.
_PROPERTY = rb":(?:\w{0,40}(?i:latitude|longt?itude|altitude|gpscoordinates|gpsposition)|\w{1,40}(?:Lat|Lon|Lng|Alt))"
_XMP_POSITION = re.compile(  # from the colon on, since a search for one fixed byte is quick
    _PROPERTY + rb"""(?:\s*=\s*"([^"<\0\xff]{1,200})"|\s*=\s*'([^'<\0\xff]{1,200})'"""  # as an attribute
    rb"|(?:\s[^<>\0\xff]{0,200})?>([^<\0\xff]{1,200})</[\w:.-]+\s*>)"  # as an element
)
_XMP_PREFIX, _MAX_PREFIX_BYTES = re.compile(rb"<?[\w.-]*\Z"), 64
_ISO_6709 = re.compile(rb"[+-]\d\d\.\d{3,}[+-]\d{3}\.\d{3,}(?:[+-]\d+\.?\d*)?")  # in a motion photo's video
# ImageMagick copies EXIF into a PNG's text: each field under a keyword of its own, and all of it in hexadecimal.
_POSITION_KEYWORD = re.compile(rb"(?i).*(latitude|longt?itude|altitude)")
_RAW_PROFILE = re.compile(rb"(\s*\S+\s+\d+\s)(.*)", re.DOTALL)
_HEX_BYTES_A_LINE = 36


def without_location(data: bytes) -> bytes:
    """The file without the GPS position in its EXIF, XMP or video. A file that holds none comes back unchanged."""
    if _WITHOUT_METADATA.match(data):
        return data
    if data.startswith(_PNG_SIGNATURE):
        return b"".join(_png_pieces(data))
    return _blanked(data)


def _blanked(data: bytes) -> bytes:
    """Positions are overwritten where they lie, so that no offset in the file moves."""
    result = bytearray(data)
    for start, end in _positions_as_text(data):
        result[start:end] = b" " * (end - start)
    blank_positions(data, result)
    return bytes(result)


def _positions_as_text(data: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each. An XMP property goes whole, since some programs read an empty one as 0°."""
    for found in _XMP_POSITION.finditer(data):
        prefix = _XMP_PREFIX.search(data, max(found.start() - _MAX_PREFIX_BYTES, 0), found.start())
        if prefix and re.search(rb"\d", found[found.lastindex or 0]):
            yield prefix.start(), found.end()
    yield from (found.span() for found in _ISO_6709.finditer(data))


def _png_pieces(data: bytes) -> Iterator[bytes]:
    """A PNG may compress its metadata, and has a checksum on each chunk, so it is copied chunk by chunk."""
    yield _PNG_SIGNATURE
    start, kind = len(_PNG_SIGNATURE), b""
    while kind != b"IEND" and start + 12 <= len(data):
        size, kind = struct.unpack_from(">L4s", data, start)
        end = start + 12 + size  # the length, the type and the checksum take four bytes each
        if end > len(data):
            break
        content = data[start + 8 : end - 4]
        cleaned = _cleaned_chunk(kind, content)
        if cleaned == content:
            yield data[start:end]
        elif cleaned is not None:
            yield struct.pack(">L", len(cleaned)) + kind + cleaned + struct.pack(">L", zlib.crc32(kind + cleaned))
        start = end
    yield _blanked(data[start:])


def _cleaned_chunk(kind: bytes, content: bytes) -> bytes | None:
    """A chunk's content without positions. None stands for a chunk that is to be left out."""
    if kind in (b"eXIf", b"exIf"):
        return _blanked(content)
    if kind not in (b"tEXt", b"zTXt", b"iTXt"):
        return content
    keyword, _, rest = content.partition(b"\0")
    if _POSITION_KEYWORD.fullmatch(keyword):
        return None
    if kind == b"iTXt":  # two bytes on compression, a language and a translated keyword come before the text
        stored, is_compressed = rest[2:].split(b"\0", 2)[-1], rest.startswith(b"\1")
    else:
        is_compressed = kind == b"zTXt"
        stored = rest[1:] if is_compressed else rest
    text = _unpacked(stored) if is_compressed else stored
    if text is None:
        return None  # what can't be read can't be shown to hold no position
    cleaned = _cleaned_text(keyword, text)
    if cleaned == text:
        return content
    return content.removesuffix(stored) + (zlib.compress(cleaned) if is_compressed else cleaned)


def _unpacked(stored: bytes) -> bytes | None:
    """None for text that is damaged or too long."""
    unpacker = zlib.decompressobj()
    try:
        text = unpacker.decompress(stored, _MAX_TEXT_BYTES)
    except zlib.error:
        return None
    return text if unpacker.eof else None


def _cleaned_text(keyword: bytes, text: bytes) -> bytes:
    if keyword.startswith(b"Raw profile type") and (found := _RAW_PROFILE.fullmatch(text)):
        with suppress(ValueError):  # then it is not hexadecimal, and is treated as any other text
            profile = bytes.fromhex(found[2].decode())
            cleaned = _blanked(profile)
            return text if cleaned == profile else found[1] + cleaned.hex("\n", -_HEX_BYTES_A_LINE).encode() + b"\n"
    return _blanked(text)
