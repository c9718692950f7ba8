"""A photo with its objects drawn on it."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fewshot.photos.decoding import pixel_box
from fewshot.simplex.objects import FoundObject

COLOURS = ("#e69f00", "#0072b2", "#009e73")  # Okabe and Ito's, told apart with any colour vision


def draw_objects(image: Image.Image, objects: Mapping[int, FoundObject], tint: float = 0.35) -> Image.Image:
    """Each object's map as a tint and its box as a numbered outline. The keys count from 0."""
    picture = image.copy()
    if tint:
        maps = np.stack([one.map.numpy() for one in objects.values()])
        for index, heat in zip(objects, maps * (maps >= maps.max(0)), strict=True):
            mask = Image.fromarray((heat * tint * 255).astype(np.uint8)).resize(picture.size, Image.Resampling.BICUBIC)
            picture.paste(COLOURS[index], mask=mask)
    pen, unit = ImageDraw.Draw(picture), max(max(picture.size) // 160, 1)
    for index, one in objects.items():
        x0, y0, x1, y1 = pixel_box(one.box, picture.size)
        pen.rectangle((x0, y0, x1 - 1, y1 - 1), outline=COLOURS[index], width=unit)
        pen.rectangle((x0, y0, x0 + 9 * unit, y0 + 9 * unit), fill=COLOURS[index])
        middle = x0 + 4.5 * unit, y0 + 4.5 * unit
        pen.text(middle, str(index + 1), "white", ImageFont.load_default(7 * unit), anchor="mm")
    return picture
