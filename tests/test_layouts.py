"""Folders and zips as users bring them give the classes that they meant."""

import io
import os
import resource
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pytest

from fewshot.data.dataset import dataset_of, open_dataset
from fewshot.data.finding import find_photos, find_uploads
from fewshot.data.name_lists import read_names
from fewshot.photos.thumbnails import problems
from helpers import EXAMPLES, THINGS, noise, rows_of, run_cli, saved, zipped

LAYOUTS = [
    ("photos/owl/1.jpg photos/elk/1.jpg notes.pdf", "elk owl", None),
    ("photos/owl/1.jpg photos/elk/1.jpg cover.jpg", "elk owl", None),
    ("owl/1.jpg owl/2.jpg elk/1.jpg elk/2.jpg IMG_7.jpg", "elk owl", None),
    ("Export/Photos/owl/1.jpg Export/Photos/elk/1.jpg Export/index.html", "elk owl", None),
    ("train/owl/1.jpg train/elk/1.jpg valid/owl/2.jpg valid/elk/2.jpg README.txt", "elk owl", None),
    ("owl.jpg owl_2.jpg owl(3).jpg elk.jpg elk-Copy.jpg", "elk owl", None),
    ("part101.jpg part102.jpg part103.jpg", "part101 part102 part103", None),
    ("owl.0.jpg owl.1.jpg elk.0.jpg elk.1.jpg", "elk.0 elk.1 owl.0 owl.1", 2),
    ("Bird/Owl/Barn/1.jpg Bird/Owl/Snowy/1.jpg Bird/Tit/1.jpg Deer/Elk/1.jpg", "Bird Deer", 4),
    ("sound/1.jpg sound/2.jpg sound/3.jpg", "1 2 3", 1),
]
SMALL = ("--encoder", "setfeat4-64")


def write(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(saved(noise(seed), "JPEG") if name.endswith(".jpg") else b"words")
    return folder


@pytest.mark.parametrize(("files", "classes", "other"), LAYOUTS)
def test_a_folder_a_zip_and_an_upload_agree(files, classes, other, tmp_path):
    folder = write(tmp_path / "data", files.split())
    contents = {name: (folder / name).read_bytes() for name in files.split()}
    for dataset in (
        open_dataset(folder),
        dataset_of(find_uploads(contents.items())),
        dataset_of(find_uploads([("data.zip", zipped(contents))])),
    ):
        examples = dataset.examples()
        assert sorted(set(examples.labels)) == classes.split()
        assert other is None or other in [len(set(filter(None, labels))) for labels in dataset.others.values()]
        assert all(stray in " ".join(examples.problems) for stray in ("cover.jpg", "IMG_7.jpg") if stray in files)


def test_the_command_says_what_it_found_and_offers_the_other_reading(tmp_path):
    folder = write(tmp_path / "data", LAYOUTS[7][0].split())
    assert "--classes names" in run_cli("classify", folder, EXAMPLES[0], *SMALL).stderr
    done = run_cli("classify", folder, folder / "owl.1.jpg", *SMALL, "--classes", "names")
    assert "2 classes" in done.stderr and rows_of(done.stdout)[0]["label"] == "owl"


def test_classes_that_differ_only_in_case_get_a_hint():
    (hint,) = dataset_of(find_uploads([("owl/1.jpg", b"1"), ("Owl/1.jpg", b"2")])).hints()
    assert "Owl" in hint and "owl" in hint


@pytest.mark.parametrize(
    ("classes", "page", "has_field"), [(["лось", "сова"], "cp866", True), (["ソファ", "ソース", "魚"], "cp932", False)]
)
def test_zips_from_windows(classes, page, has_field):
    stand_ins = {chr(65 + number) * len(label.encode(page)): label for number, label in enumerate(classes)}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for stand_in, label in stand_ins.items():
            member, field = (
                zipfile.ZipInfo(f"{stand_in}/1.jpg"),
                struct.pack("<BL", 1, zlib.crc32(f"{label}/1.jpg".encode(page))) + f"{label}/1.jpg".encode(),
            )
            member.extra = (struct.pack("<HH", 0x7075, len(field)) + field) * has_field
            archive.writestr(member, label.encode())
    data = buffer.getvalue()
    for stand_in, label in stand_ins.items():
        data = data.replace(f"{stand_in}/".encode(), f"{label}/".encode(page))
    unaided, aided = (dataset_of(find_uploads([("a.zip", data)], chosen)) for chosen in (None, page))
    assert len(set(unaided.examples().labels)) == len(classes)
    assert bool(unaided.hints()) != has_field
    assert sorted((unaided if has_field else aided).examples().labels) == sorted(classes)


def test_undecodable_folder_names_stay_apart(tmp_path):
    write(tmp_path / "data", [os.fsdecode(name.encode("cp932")) + "/1.jpg" for name in ("ソファ", "ソース")])
    assert len(set(open_dataset(tmp_path / "data").examples().labels)) == 2


def test_a_loop_and_a_closed_folder_lose_nothing_else(tmp_path, monkeypatch):
    folder, listdir = write(tmp_path / "data", ["a/1.jpg", "closed/1.jpg"]), os.listdir
    (folder / "loop.jpg").symlink_to("loop.jpg")

    def guarded(path):
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", guarded)
    found = find_photos([folder])
    assert "Permission denied" in " ".join(found.problems)
    assert [
        photo.short_name for photo, fault in zip(found.photos, problems(found.photos), strict=True) if not fault
    ] == ["1.jpg"]


def test_many_zips_with_few_file_handles_and_a_full_disk(tmp_path):
    for number in range(300):
        (tmp_path / f"{number}.zip").write_bytes(zipped({"1.png": saved(noise(number % 3))}))
    command = [sys.executable, "-m", "fewshot", "classify", THINGS / "examples", *tmp_path.glob("*.zip"), *SMALL]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    assert len(rows_of(done.stdout)) == 300
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            said = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True).stderr
        assert "No space left" in said and "Traceback" not in said


@pytest.mark.parametrize("name", ["photos.tar.gz", "photo.jpg", "film.mp4"])
def test_a_file_that_is_no_support_is_named_as_that(name, tmp_path):
    with (tmp_path / name).open("wb") as file:
        file.truncate(3 * 2**30)
    said = run_cli("classify", tmp_path / name, EXAMPLES[0]).stderr
    assert "this is not a folder or zip" in said and "damaged" not in said


@pytest.mark.parametrize(
    "text", ["hat\nred shoes\n", "\ufeffhat\r\n\r\nred shoes", "hat, red shoes", "- hat\n- red shoes \n"]
)
def test_a_list_of_names_as_people_type_it(text, tmp_path):
    (tmp_path / "names.txt").write_bytes(text.encode())
    assert list(read_names(tmp_path / "names.txt")) == ["hat", "red shoes"]
