"""Boxed photos from a file in COCO's format."""

import json
from pathlib import Path
from typing import NamedTuple

from fewshot.data.names import clean_label, printable, some
from fewshot.errors import InputError
from fewshot.photos.sources import Box, Photo, as_photo
from fewshot.storage.records import reading


class BoxedPhotos(NamedTuple):
    photos: list[Photo]
    boxes: list[list[tuple[str, Box]]]  # for each photo, as fractions; they are not checked yet
    classes: list[str]
    problems: list[str]  # one for each photo that is left out


def coco_file_in(folder: Path) -> Path:
    """The folder's one JSON file. Raises InputError."""
    files = sorted(path for path in folder.glob("*.json") if not path.name.startswith("."))
    if len(files) > 1:
        raise InputError(f"{folder} has several JSON files ({some(path.name for path in files)}). Give one of them.")
    if not files:
        raise InputError(
            f"{folder} has no boxes. Give a folder of photos with a COCO .json file in it, a task that was downloaded "
            "from the Find page, or a .txt file of names."
        )
    return files[0]


def read_coco(path: Path) -> BoxedPhotos:
    """The photos lie beside the file, or in a folder `images` there. A box around a crowd is passed over."""
    with reading("COCO file", printable(str(path))):
        record = json.loads(path.read_bytes())
        names = {one["id"]: clean_label(str(one["name"])) for one in record["categories"]}
        images = {one["id"]: one for one in record["images"]}
        boxes: dict[object, list[tuple[str, Box]]] = {id: [] for id in images}
        for one in record["annotations"]:
            if not one.get("iscrowd"):
                image, (x, y, width, height) = images[one["image_id"]], one["bbox"]
                across, down = image["width"], image["height"]
                box = x / across, y / down, (x + width) / across, (y + height) / down
                boxes[one["image_id"]].append((names[one["category_id"]], box))
        found = BoxedPhotos([], [], list(dict.fromkeys(names.values())), [])
        for id, image in images.items():
            if file := _photo_file(path.parent, image["file_name"]):
                found.photos.append(as_photo(file))
                found.boxes.append(boxes[id])
            else:
                found.problems.append(f"{printable(image['file_name'])}: is not in the folder of {path.name}.")
        return found


def _photo_file(folder: Path, name: str) -> Path | None:
    """Never one outside the folder."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..") and ":" not in part]
    places = (folder.joinpath(*parts), folder.joinpath("images", *parts), folder.joinpath(*parts[-1:]))
    return next((place for place in places if place.is_file()), None)
