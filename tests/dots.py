"""Photos of red discs and blue squares on noise, whose boxes are known."""

import json

import numpy as np
from PIL import Image, ImageDraw

from helpers import saved

SIDE, CELLS = 160, 4


def dots(seed, discs=4, squares=2):
    """A photo, and its (label, box) pairs. Each thing lies in a cell of its own."""
    generator = np.random.default_rng(seed)
    image = Image.fromarray(generator.integers(190, 220, (SIDE, SIDE, 3), np.uint8))
    pen, things, cell = ImageDraw.Draw(image), [], SIDE // CELLS
    for place, label in zip(generator.permutation(CELLS**2), ["disc"] * discs + ["square"] * squares, strict=False):
        x, y = (int(at * cell + generator.integers(2, 8)) for at in divmod(place, CELLS))
        (pen.ellipse if label == "disc" else pen.rectangle)(
            (x, y, x + 29, y + 29), "red" if label == "disc" else "blue"
        )
        things.append((label, (x / SIDE, y / SIDE, (x + 30) / SIDE, (y + 30) / SIDE)))
    return image, things


def write_boxed(folder, seeds):
    """As a folder with a COCO file."""
    folder.mkdir()
    images, annotations = [], []
    for seed in seeds:
        image, things = dots(seed)
        (folder / f"{seed}.png").write_bytes(saved(image))
        images.append({"id": seed, "file_name": f"{seed}.png", "width": SIDE, "height": SIDE})
        for label, (x0, y0, _, _) in things:
            annotations.append(
                {"image_id": seed, "category_id": int(label == "disc"), "bbox": [x0 * SIDE, y0 * SIDE, 30, 30]}
            )
    categories = [{"id": 1, "name": "disc"}, {"id": 0, "name": "square"}]
    (folder / "boxes.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
