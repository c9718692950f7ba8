"""What was found in a photo, as files for a folder or a zip: YOLO's layout, cut-out crops, or the photo with boxes."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from fewshot.finder.things import Thing
from fewshot.photos.decoding import load_image, pixel_box, preview, to_bytes
from fewshot.photos.sources import Photo
from fewshot.storage.archives import FreeNames, safe_name

# Okabe and Ito's, told apart with any colour vision, and then some of Tol's.
COLOURS = ("#e69f00", "#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#882255", "#999933", "#332288")

_DRAWN_SIDE = 2048
_NAMED_UP_TO = 30  # things in a photo: more names would hide it

File = tuple[str, Callable[[], bytes]]  # a path, and what makes its content


def colour_of(label: Any, classes: Sequence[Any]) -> str:
    return COLOURS[classes.index(label) % len(COLOURS)]


def yolo_files(classes: Sequence[Any], photo: Photo, things: Sequence[Thing]) -> Iterator[File]:
    """The photo is saved upright, as a JPEG, since trainers differ on EXIF's rotation and few read HEIC."""
    lines = []
    for label, (x0, y0, x1, y1), _ in things:
        lines.append(f"{classes.index(label)} {(x0 + x1) / 2:.5f} {(y0 + y1) / 2:.5f} {x1 - x0:.5f} {y1 - y0:.5f}\n")
    names = "".join(f"  {index}: {json.dumps(str(one), ensure_ascii=False)}\n" for index, one in enumerate(classes))
    yield "data.yaml", f"train: images\nval: images\nnames:\n{names}".encode
    yield f"images/{_stem(photo)}.jpg", lambda: to_bytes(load_image(photo))
    yield f"labels/{_stem(photo)}.txt", "".join(lines).encode


def crop_files(classes: Sequence[Any], photo: Photo, things: Sequence[Thing]) -> Iterator[File]:
    """A folder for each class, which can be given to Classify as examples."""
    names = FreeNames()
    folders = {label: names.claim(str(label)) for label in classes}

    def cut(thing: Thing) -> bytes:
        image = _opened(photo)
        return to_bytes(image.crop(pixel_box(thing.box, image.size)))

    for number, thing in enumerate(things, 1):
        yield f"{folders[thing.label]}/{_stem(photo)}-{number}.jpg", partial(cut, thing)


def drawn_files(classes: Sequence[Any], photo: Photo, things: Sequence[Thing]) -> Iterator[File]:
    yield f"{_stem(photo)}.jpg", lambda: to_bytes(draw_things(preview(photo, _DRAWN_SIDE), things, classes))


Layout = Callable[[Sequence[Any], Photo, Sequence[Thing]], Iterator[File]]
LAYOUTS: dict[str, Layout] = {"yolo": yolo_files, "crops": crop_files, "drawn": drawn_files}


def draw_things(image: Image.Image, things: Sequence[Thing], classes: Sequence[Any]) -> Image.Image:
    picture, unit = image.copy(), max(max(image.size) // 300, 1)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(7 * unit, 11))
    for label, box, _ in things:
        x0, y0, x1, y1 = pixel_box(box, picture.size)
        pen.rectangle((x0, y0, x1 - 1, y1 - 1), outline=colour_of(label, classes), width=unit)
        if len(things) <= _NAMED_UP_TO:
            # The built-in font has only Latin letters, so any other name is shown as its class's number.
            name = str(label) if str(label).isascii() else str(classes.index(label) + 1)
            _, _, right, bottom = pen.textbbox((x0 + unit, y0), name, font)
            pen.rectangle((x0, y0, right + unit, bottom + unit), fill=colour_of(label, classes))
            pen.text((x0 + unit, y0), name, "white", font)
    return picture


def _stem(photo: Photo) -> str:
    """With a little of its digest, so that photos of one name stay apart, whichever run comes to them."""
    return f"{safe_name(PurePosixPath(photo.short_name).stem[:80])}-{photo.digest[:8]}"


@lru_cache(maxsize=1)  # a photo's crops come one after another
def _opened(photo: Photo) -> Image.Image:
    return load_image(photo)
