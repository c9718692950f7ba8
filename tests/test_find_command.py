"""`fewshot find`, its files, and the service's route."""

import csv
import io
import json
from pathlib import Path

import pytest
import yaml
from fastapi.testclient import TestClient
from PIL import Image
from pycocotools.coco import COCO
from typer.testing import CliRunner

from dots import dots, write_boxed
from fewshot import Finder, InputError
from fewshot.cli import cli
from fewshot.data.coco import read_coco
from fewshot.finder.pictures import LAYOUTS
from fewshot.finder.tables import WRITERS, Finding
from fewshot.finder.things import Thing
from fewshot.photos.decoding import load_image, upright_size
from fewshot.photos.sources import as_photo
from fewshot.service.routes import make_service
from helpers import noise, saved


def find(*arguments):
    return CliRunner().invoke(cli, ["find", *map(str, arguments)], catch_exceptions=False)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_run_in_every_format_that_is_resumed_and_served(tmp_path, monkeypatch, coarse):
    monkeypatch.chdir(tmp_path)
    coarse.checkpoint.save("coarse.safetensors")
    write_boxed(Path("boxed"), [0, 1, 9])
    Path("boxed/9.png").write_bytes(b"broken")
    fitted = find("boxed", "--save", "dots.finder", "--no-outlines", "--encoder", "coarse.safetensors")
    assert fitted.exit_code == 1 and "9.png" in fitted.stderr and "by their boxes: disc, square" in fitted.stderr

    Path("pile").mkdir()
    dots(2, discs=3, squares=0)[0].save("pile/a.png")
    arguments = "dots.finder", "pile", "--format", "counts", "--out", "counts.csv", "--yolo", "yolo", "--crops", "crops"
    assert find(*arguments, "--drawn", "drawn").exit_code == 0
    with pytest.raises(InputError, match="exists"):
        find(*arguments)
    dots(3, discs=1, squares=2)[0].save("pile/b.png")
    find(*arguments, "--resume")
    counts = [[row[name] for name in ("disc", "square", "total")] for row in rows(Path("counts.csv").read_text())]
    assert counts == [["3", "0", "3"], ["1", "2", "3"]]
    assert [len(list(Path(folder).iterdir())) for folder in ("crops/disc", "crops/square", "drawn")] == [4, 2, 1]
    assert sum(len(path.read_text().splitlines()) for path in Path("yolo/labels").iterdir()) == 6

    Path("counts.csv").write_text(edited := Path("counts.csv").read_text() + "a note of mine\n")
    with pytest.raises(InputError, match="has been edited"):
        find(*arguments, "--resume")
    with pytest.raises(InputError, match="other settings"):
        find(*arguments, "--resume", "--threshold", 0.9)
    assert Path("counts.csv").read_text() == edited

    assert [row["tags"] for row in rows(find("dots.finder", "pile", "--format", "tags").stdout)] == [
        "disc",
        "disc; square",
    ]
    boxes = rows(find("dots.finder", "pile").stdout)
    find("dots.finder", "pile", "--out", "found.json")
    assert len(COCO("found.json").anns) == len(boxes) == 6
    read_back = [edge for pairs in read_coco(Path("found.json")).boxes for _, box in pairs for edge in box]
    assert read_back == pytest.approx(
        [float(row[edge]) for row in boxes for edge in ("x0", "y0", "x1", "y1")], abs=2e-4
    )

    client = TestClient(make_service(Finder.load("dots.finder")), "http://localhost")
    files = [("files", ("b.png", Path("pile/b.png").read_bytes())), ("files", ("bad.png", b"no"))]
    good, bad = client.post("/find", files=files).json()
    assert good["counts"] == {"disc": 1, "square": 2} and bad.keys() == {"file", "error"}
    assert [one["score"] for one in good["things"]] == [float(row["score"]) for row in boxes[3:]]


def test_a_folder_without_boxes_says_what_to_give(tmp_path):
    noise(0).save(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"has no boxes.*COCO"):
        find(tmp_path, tmp_path / "a.png")


def test_a_coco_file_reads_nothing_outside_its_folder(tmp_path):
    write_boxed(folder := tmp_path / "boxed", [0, 1])
    (folder / "0.png").rename(tmp_path / "0.png")
    record = json.loads((folder / "boxes.json").read_text())
    record["images"][0]["file_name"] = "../0.png"
    (folder / "boxes.json").write_text(json.dumps(record), encoding="utf-8-sig")
    read = read_coco(folder / "boxes.json")
    assert len(read.photos) == len(read.problems) == 1


def test_coco_numbers_may_be_text_and_a_photo_on_its_side_is_named(tmp_path):
    write_boxed(folder := tmp_path / "boxed", [0, 1])
    clean, record = read_coco(folder / "boxes.json"), json.loads((folder / "boxes.json").read_text())
    for one in record["annotations"]:
        one |= {"iscrowd": "0", "image_id": str(one["image_id"]), "bbox": list(map(str, one["bbox"]))}
    record["images"][1]["width"] = 320
    noise(0, (20, 40)).save(folder / "1.png")
    (folder / "boxes.json").write_text(json.dumps(record))
    read = read_coco(folder / "boxes.json")
    assert read.boxes == clean.boxes[:1] and "on its side" in read.problems[0]


def test_labels_stay_text_and_boxes_are_of_the_upright_photo():
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = as_photo(saved(noise(0, (40, 20)), "JPEG", exif=exif), "../turned.jpg")
    classes = ["=SUM(A1)", '../a: "b"', "猫"]
    things = [Thing(label, (0, 0, 0.5, 0.25), 0.9) for label in classes]
    assert upright_size(photo) == (20, 40)
    for kind in ("boxes", "counts", "tags"):
        WRITERS[kind](text := io.StringIO(), classes, [Finding(photo.name, (20, 40), things)])
        assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(text.getvalue())) for cell in row)
    files = {name: make() for layout in LAYOUTS.values() for name, make in layout(classes, photo, things)}
    assert not any(".." in name.split("/") for name in files)
    assert list(yaml.safe_load(files["data.yaml"])["names"].values()) == classes
    assert [load_image(data).size for name, data in files.items() if name.startswith("猫/")] == [(10, 10)]
