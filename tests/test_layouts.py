"""Folders and zips as users bring them give the classes that they meant."""

import io
import itertools
import os
import resource
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pytest

from fewshot.cli.console import Skipped
from fewshot.cli.support import fitted
from fewshot.data.dataset import dataset_of, open_dataset, with_folder_labels
from fewshot.data.finding import find_photos, find_uploads
from fewshot.errors import InputError
from fewshot.photos.thumbnails import problems
from helpers import THINGS, noise, rows_of, run_cli, saved, zipped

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


def test_the_command_says_what_it_found_and_offers_the_other_reading(tmp_path, capsys):
    folder = write(tmp_path / "data", LAYOUTS[7][0].split())
    fitted(folder, Skipped(), encoder="setfeat4-64")
    assert "--classes names" in capsys.readouterr().err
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
    with pytest.raises(InputError, match="this is not a folder or zip"):
        fitted(tmp_path / name, Skipped())


def photos(*names):
    return {name: name.encode() for name in names}


BIRDS = ("birds.zip", zipped(photos("owl/1.jpg", "owl/2.jpg", "tit/1.jpg")))
MAMMALS = ("mammals.zip", zipped(photos("export/elk/1.jpg", "export/fox/1.jpg", "export/None of these/1.jpg")))
SPLIT = ("fish.zip", zipped(photos("train/cod/1.jpg", "train/eel/1.jpg", "test/cod/2.jpg", "test/None of these/3.jpg")))
LISTED = [
    (f"{label}.zip", zipped({"1.jpg": label.encode(), "train.csv": f"filename,label\n1.jpg,{label} listed\n"}))
    for label in ("ant", "bee")
]
DROPS = [[BIRDS], [MAMMALS], [SPLIT], LISTED[:1], LISTED[1:], [*photos("yak.jpg", "yak_2.jpg", "gnu.jpg").items()]]


def taught(dataset):
    examples = dataset.examples()
    assert not examples.problems
    pairs = zip(examples.photos + dataset.strangers, examples.labels + [""] * len(dataset.strangers), strict=True)
    return sorted((photo.name, label) for photo, label in pairs)


@pytest.mark.parametrize("count", [2, 3, len(DROPS)])
def test_things_dropped_together_give_what_they_give_one_by_one(count):
    for drops in itertools.combinations(DROPS, count):
        one_by_one = sorted(pair for drop in drops for pair in taught(dataset_of(find_uploads(drop))))
        assert taught(dataset_of(find_uploads(file for drop in drops for file in drop))) == one_by_one


def test_zips_of_loose_photos_stay_a_class_each_and_other_zips_can_be_read_so():
    flat = [("cat.zip", zipped(photos("1.jpg", "2.jpg"))), ("dog.zip", zipped(photos("dog/1.jpg")))]
    found = find_uploads([*flat, BIRDS, ("yak.jpg", b"yak")])
    assert set(dataset_of(found).examples().labels) == {"cat", "dog", "owl", "tit", "yak"}
    assert set(dataset_of(found).others["zips"]) == {"cat", "dog", "birds", "yak"}
    assert dataset_of(found, "zips").examples().labels == dataset_of(found).others["zips"]
    assert set(with_folder_labels(found)[1]) == {"cat", "dog", "owl", "tit", None}
    assert "zips" not in dataset_of(find_uploads([BIRDS])).others


def test_zips_named_after_parts_are_one_data_set_and_a_list_may_come_beside_its_zip():
    dataset = dataset_of(find_uploads([("train.zip", BIRDS[1]), ("test.zip", zipped(photos("owl/3.jpg")))]))
    assert (dataset.examples().labels, dataset.kept_back().labels) == (["owl", "owl", "tit"], ["owl"])
    assert not dataset_of(find_uploads([("test.zip", BIRDS[1]), MAMMALS])).kept_back().photos
    dataset = dataset_of(find_uploads([BIRDS, ("labels.csv", b"filename,label\nowl/2.jpg,barn owl\n")]))
    assert dataset.examples().labels == ["barn owl"]


def test_a_test_part_is_kept_back_with_its_strangers():
    dataset = dataset_of(find_uploads([SPLIT]))
    assert [photo.short_name for photo in dataset.kept_back().photos + dataset.kept_back_strangers] == [
        "2.jpg",
        "3.jpg",
    ]
    assert not dataset.strangers and not dataset_of(find_uploads([BIRDS])).kept_back().photos


def test_the_command_says_what_became_of_every_photo(tmp_path, capsys):
    names = "train/owl/1 train/elk/1 train/None_of_these/1 train/Not_classified/1 test/owl/2 test/elk/2"
    folder = write(tmp_path / "data", [f"{name.replace('_', ' ')}.jpg" for name in names.split()])
    model, said = fitted(folder, skipped := Skipped(), encoder="setfeat4-64"), capsys.readouterr().err
    assert model.classes_.tolist() == ["elk", "owl"] and not skipped.count
    assert not model.is_known([folder / "train/None of these/1.jpg"])[0]
    assert all(words in said for words in ("1 photo of no class", "“Not classified”: 1 photo", "test part, of 2"))
