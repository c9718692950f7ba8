"""Boxed photos from a file in COCO's format."""

import json
from pathlib import Path
from typing import NamedTuple

from fewshot.data.names import clean_label, printable, some
from fewshot.errors import InputError
from fewshot.photos.decoding import upright_size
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
        # Some tools write numbers as text.
        names = {str(one["id"]): clean_label(str(one["name"])) for one in record["categories"]}
        images = {str(one["id"]): one for one in record["images"]}
        sizes = {id: (float(one["width"]), float(one["height"])) for id, one in images.items()}
        boxes: dict[str, list[tuple[str, Box]]] = {id: [] for id in images}
        for one in record["annotations"]:
            if not int(one.get("iscrowd") or 0):
                (across, down), (x, y, width, height) = sizes[str(one["image_id"])], map(float, one["bbox"])
                box = x / across, y / down, (x + width) / across, (y + height) / down
                boxes[str(one["image_id"])].append((names[str(one["category_id"])], box))
        found = BoxedPhotos([], [], list(dict.fromkeys(names.values())), [])
        for id, image in images.items():
            try:
                found.photos.append(_photo(path, image["file_name"], sizes[id]))
                found.boxes.append(boxes[id])
            except InputError as error:
                found.problems.append(str(error))
        return found


def _photo(path: Path, name: str, size: tuple[float, float]) -> Photo:
    """The photo that the file at `path` names, which is never one outside its folder. Raises InputError."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..") and ":" not in part]
    places = [path.parent.joinpath(*inside) for inside in (parts, ["images", *parts], parts[-1:])]
    if (file := next((place for place in places if place.is_file()), None)) is None:
        raise InputError(f"{printable(name)}: is not in the folder of {path.name}.")
    width, height = upright_size(photo := as_photo(file))
    if (width - height) * (size[0] - size[1]) < 0:
        raise InputError(
            f"{photo.name}: {path.name} has it on its side ({size[0]:.0f} × {size[1]:.0f}, where it is shown as "
            f"{width} × {height}), so its boxes would be misplaced."
        )
    return photo
