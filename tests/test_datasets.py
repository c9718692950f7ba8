import io
import zipfile

import pytest

from fewshot import InputError, load_image
from fewshot.data.dataset import dataset_of
from fewshot.data.finding import find_photos, find_uploads
from helpers import noise, saved

IMAGE = saved(noise(0))
CLUTTER = [".DS_Store", "pets/cat/Thumbs.db", "__MACOSX/pets/cat/._1.png", "pets/cat/._1.png", "pets/notes.txt"]
TREE = ["pets/cat/1.png", "pets/cat/more/2.png", "pets/собака/1.png", "pets/鳥.png"]


def labels(found):
    return dataset_of(found, "mixed").examples().labels


def zipped(names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, b"" if name.endswith("/") else IMAGE)
    return buffer.getvalue()


def test_a_folder_a_zip_and_an_upload_give_the_same_classes(tmp_path):
    for name in TREE + CLUTTER:
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_bytes(IMAGE)
    (tmp_path / "tree/pets/cat/loop").symlink_to(tmp_path / "tree")
    (tmp_path / "pets.zip").write_bytes(zipped(TREE + CLUTTER))
    for found in (
        find_photos([tmp_path / "tree"]),
        find_photos([tmp_path / "pets.zip"]),
        find_uploads([("pets.ZIP", zipped(TREE + CLUTTER))]),
        find_uploads((name, IMAGE) for name in TREE + CLUTTER),
    ):
        assert labels(found) == ["cat", "cat", "собака", "鳥"]
        assert found.problems == []
        assert [photo.read() for photo in found.photos] == [IMAGE] * 4


def test_loose_files_are_named_after_themselves_in_natural_order():
    found = find_uploads((name, IMAGE) for name in ["10.png", "9.png", "cafe\u0301 v1.2.JPG"])
    assert sorted(labels(found)) == ["10", "9", "café v1.2"]
    assert labels(found).index("9") < labels(found).index("10")


def test_each_of_several_flat_zips_is_a_class():
    assert labels(find_uploads([("a.zip", zipped(["1.png"])), ("b.zip", zipped(["1.png"]))])) == ["a", "b"]


def test_an_empty_folder_is_an_empty_class():
    found = find_uploads(
        [("pets.zip", zipped(["pets/", "pets/cat/", "pets/cat/1.png", "pets/cat/2.png", "pets/dog/"]))]
    )
    assert dataset_of(found).examples().labels == ["cat", "cat"]
    assert "“dog” has no usable image" in dataset_of(found).problems[0]


def test_utf8_names_without_the_zip_flag():
    data = zipped(["XXX/1.png", "b/1.png"]).replace(b"XXX", "猫".encode())
    assert sorted(labels(find_uploads([("a.zip", data)]))) == ["b", "猫"]


def test_a_bad_zip_or_member_is_named_and_the_rest_go_through(monkeypatch):
    torn = bytearray(zipped(["a.png", "b.png"]))
    torn[100] ^= 0xFF
    found = find_uploads([("cut.zip", zipped(TREE)[:50]), ("torn.zip", bytes(torn))])
    assert [problem.split(":")[0] for problem in found.problems] == ["cut.zip"]
    with pytest.raises(InputError, match=r"torn\.zip/a\.png.*damaged"):
        load_image(found.photos[0])
    assert load_image(found.photos[1]).size == (40, 30)
    monkeypatch.setattr("fewshot.data.zips.MAX_ZIP_FILES", 3)
    assert "over the limit of 3" in find_uploads([("many.zip", zipped(TREE))]).problems[0]
