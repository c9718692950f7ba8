"""How much a file that was cut short still holds, where its decoder doesn't say."""

import math
import re
from typing import Any

import numpy as np

JPEG_END = b"\xff\xd9"

_BLOCK_ROWS = 16  # pixels in a JPEG's tallest row of blocks
_BEARABLE = 0.02  # of the height
_LAST_SCAN = re.compile(rb"\x00\x08\x01(.)..\x3f[\x00\x10]", re.DOTALL)  # of one channel, to its last bit


def is_nearly_whole(image: Any, data: bytes, scale: float) -> bool:
    """For a JPEG that was decoded with its end marker put back, at `scale` times its size.

    The decoder paints the missing blocks grey. A progressive file loses sharpness instead, until its last scan.
    """
    if image.info.get("progressive"):
        scan = _LAST_SCAN.match(data, data.rfind(b"\xff\xda") + 2)
        return bool(scan and scan[1][0] == image.layer[0][0])
    bearable = max(_BLOCK_ROWS * scale, _BEARABLE * image.height)
    row = image.height - math.ceil(bearable) - 2
    return row >= 0 and np.abs(np.asarray(image.crop((0, row, image.width, row + 1)), int) - 128).max() > 1


def check_boxes(data: bytes) -> None:
    """For HEIC and AVIF. libheif fills a grid's missing tiles with green, but a cut file's boxes run past its end."""
    place = 0
    while place + 8 <= len(data):
        size, kind = int.from_bytes(data[place : place + 4]), data[place + 4 : place + 8]
        if size == 1:
            size = int.from_bytes(data[place + 8 : place + 16])
        if size < 8:
            return
        place += size
        if place > len(data) and kind in (b"meta", b"mdat"):  # phones add trailers that are no boxes
            raise EOFError(f"its last {place - len(data):,} bytes are missing")
