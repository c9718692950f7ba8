"""Pictures with captions as one SVG file. Its viewer draws the text, so every script comes out right."""

import base64
import textwrap
from collections.abc import Sequence
from xml.etree import ElementTree

from PIL import Image, ImageOps

from fewshot.photos.decoding import to_bytes

Tile = tuple[Image.Image, str]  # a picture and its caption

_TILE, _GAP, _LINE, _LETTERS = 320, 12, 18, 46


def sheet(title: str, rows: Sequence[Sequence[Tile]], legends: Sequence[Tile]) -> bytes:
    """Rows of captioned pictures under a title and legends."""
    fitted = [[(picture.resize((_TILE, 12)), caption) for picture, caption in legends]]
    fitted += [[(ImageOps.contain(picture, (_TILE, _TILE)), caption) for picture, caption in row] for row in rows]
    page = ElementTree.Element(
        "svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "13"}
    )

    def put(tag: str, words: str = "", **values: object) -> None:
        element = ElementTree.SubElement(page, tag, {name: str(value) for name, value in values.items()})
        element.text = "".join(filter(str.isprintable, words))

    put("rect", width="100%", height="100%", fill="white")
    put("text", title, x=_GAP, y=_GAP + _LINE, style="font-size: 18px")
    top = 2 * (_GAP + _LINE)
    for row in fitted:
        for column, (picture, caption) in enumerate(row):
            left, data = _GAP + column * (_TILE + _GAP), base64.b64encode(to_bytes(picture)).decode()
            put(
                "image",
                x=left,
                y=top,
                width=picture.width,
                height=picture.height,
                href=f"data:image/jpeg;base64,{data}",
            )
            for number, line in enumerate(textwrap.wrap(caption, _LETTERS, max_lines=2), 1):
                put("text", line, x=left, y=top + picture.height + number * _LINE)
        top += max(picture.height for picture, _ in row) + 2 * _LINE + _GAP
    page.attrib |= {"width": str(max(3, *map(len, fitted)) * (_TILE + _GAP) + _GAP), "height": str(top)}
    return ElementTree.tostring(page, "utf-8")
