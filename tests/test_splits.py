import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewshot.data.dataset import dataset_of
from fewshot.data.finding import find_uploads
from fewshot.data.lists import Entry, parse_list
from fewshot.errors import InputError
from fewshot.splits import parts_of, read_dataset

IMAGES = {f"images/{label}/{label}{n}.jpg": f"{label}{n}".encode() for label in ("ant", "bee") for n in (1, 2)}
EXPECTED = [(b"ant1", "ant"), (b"ant2", "ant"), (b"bee1", "bee"), (b"bee2", "bee")]
ROWS = "".join(f"{content.decode()}.jpg,{label}\n" for content, label in EXPECTED)


def read_uploaded(files):
    return parts_of(dataset_of(find_uploads(files)), "The upload")


@pytest.fixture(params=["folder", "zip", "uploaded folder", "uploaded zip"])
def read(request, tmp_path):
    """Reads the same files in each of the ways that a user can give them."""

    def read(files):
        files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
        if request.param == "uploaded folder":
            return read_uploaded((f"data/{name}", data) for name, data in files.items())
        if request.param == "folder":
            for name, data in files.items():
                (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / "data" / name).write_bytes(data)
            return read_dataset(tmp_path / "data")
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, data in files.items():
                archive.writestr(f"data/{name}", data)
        if request.param == "uploaded zip":
            return read_uploaded([("data.zip", buffer.getvalue())])
        (tmp_path / "data.zip").write_bytes(buffer.getvalue())
        return read_dataset(tmp_path / "data.zip")

    return read


def contents(part):
    return [(photo.read(), label) for photo, label in zip(part.photos, part.labels, strict=True)]


def test_class_folders(read):
    parts = read(IMAGES)
    assert list(parts) == ["all"]
    assert (contents(parts["all"]), parts["all"].problems) == (EXPECTED, [])


def test_split_folders_under_any_usual_name(read):
    parts = read({f"{part}/{label}/1.jpg": part for part in ("Train", "validation", "novel") for label in "ab"})
    assert list(parts) == ["train", "val", "test"]
    assert contents(parts["test"]) == [(b"novel", "a"), (b"novel", "b")]


def test_a_lone_split_keeps_its_name(read):
    assert list(read({"test/a/1.jpg": "1", "test/b/1.jpg": "2"})) == ["test"]


def test_a_class_of_trains_is_not_a_split(read):
    assert read({"bus/1.jpg": "1", "train/1.jpg": "2", "train/old/2.jpg": "3"})["all"].labels == [
        "bus",
        "train",
        "train",
    ]


def test_a_loose_file_is_named_and_the_rest_kept(read):
    part = read({"a/1.jpg": "1", "b/1.jpg": "2", "cover.jpg": "3"})["all"]
    assert part.labels == ["a", "b"]
    assert "cover.jpg" in part.problems[0]


def test_images_without_class_folders_are_refused(read):
    with pytest.raises(InputError, match="a folder for each class"):
        read({"1.jpg": "1", "2.jpg": "2"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test.csv", f"filename,label\n{ROWS}"),
        ("test.csv", "class_name,image_name\n" + "".join(f"{b},{a.decode()}.jpg\n" for a, b in EXPECTED)),
        ("test.json", json.dumps({"class_names": ["ant", "bee"], "class_roots": ["./data/CUB/images/ant", "/x/bee/"]})),
        (
            "novel.json",
            json.dumps(
                {
                    "label_names": ["in another part", "ant", "bee"],
                    "image_names": [f"C:\\elsewhere\\{name}".replace("/", "\\") for name in IMAGES],
                    "image_labels": [1, 1, 2, 2],
                }
            ),
        ),
    ],
    ids=["miniImageNet", "EasyFSL CSV", "EasyFSL JSON", "CloserLookFewShot"],
)
def test_lists_find_images_that_have_moved(read, name, text):
    parts = read(IMAGES | {name: text, "images/cat/1.jpg": "not listed"})
    assert list(parts) == ["test"]
    assert (contents(parts["test"]), parts["test"].problems) == (EXPECTED, [])


def test_a_missing_image_or_a_damaged_list_loses_nothing_else(read):
    flat = {f"images/{content.decode()}.jpg": content for content, _ in EXPECTED}
    part = read(flat | {"val.csv": f"filename,label\ngone.jpg,ant\n{ROWS}ant1.jpg\n", "test.json": "{"})["val"]
    assert contents(part) == EXPECTED
    for cause in ("test.json: the list is damaged", "line 7", "1 of its 5 entries weren't found, such as gone.jpg"):
        assert any(cause in problem for problem in part.problems)


def test_class_folders_dont_stand_in_for_a_damaged_list(read):
    with pytest.raises(InputError, match="no header row"):
        read(IMAGES | {"test.csv": ROWS})


def test_a_list_with_no_images_says_where_to_put_them(read):
    with pytest.raises(InputError, match="Put the images beside the list"):
        read({"test.csv": f"filename,label\n{ROWS}"})


def test_an_uploaded_list_never_reads_the_server(tmp_path):
    (tmp_path / "private.jpg").write_bytes(b"private")
    with pytest.raises(InputError, match="weren't found"):
        read_uploaded([("test.csv", f"filename,label\n{tmp_path / 'private.jpg'},a\n".encode())])


def test_an_ambiguous_name_in_an_upload_is_named():
    with pytest.raises(InputError, match=r"1\.jpg could mean x/1\.jpg or y/1\.jpg"):
        read_uploaded([("test.csv", b"filename,label\n1.jpg,a\n"), ("x/1.jpg", b"1"), ("y/1.jpg", b"2")])


def test_a_huge_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fewshot.data.listed.MAX_FILES", 2)
    for name in "abc":
        (tmp_path / name).mkdir()
    with pytest.raises(InputError, match="over the limit of 2 files"):
        read_dataset(tmp_path)


@given(st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), st.booleans(), st.booleans())
def test_a_csv_as_spreadsheets_save_it(delimiter, newline, mark, title, quoted):
    rows = [["My split"], []] * title + [["File Name", "Notes", "Label"], ["é 1.jpg", "", "007"], ["", "", ""]]
    text = newline.join(delimiter.join(f'"{cell}"' if quoted else cell for cell in row) for row in rows)
    assert parse_list("a.csv", text.encode("utf-8-sig" if mark else "utf-8")) == ([Entry("é 1.jpg", "007")], [])


@given(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_a_json_list_as_editors_save_it(encoding, newline, escaped):
    record = {"label_names": ["007"], "image_names": ["é 1.jpg"], "image_labels": [0]}
    text = (json.dumps(record, indent="\t", ensure_ascii=escaped) + "\n").replace("\n", newline)
    assert parse_list("a.json", text.encode(encoding)) == ([Entry("é 1.jpg", "007")], [])


_KEYS = st.sampled_from(["class_names", "class_roots", "label_names", "image_names", "image_labels"])
_VALUES = st.none() | st.integers(-1, 2) | st.text(max_size=2)


@given(st.dictionaries(_KEYS, _VALUES | st.lists(_VALUES, max_size=2), min_size=3))
def test_any_json_gives_entries_or_a_message_that_names_the_file(record):
    try:
        entries, _ = parse_list("a.json", json.dumps(record).encode())
    except InputError as error:
        assert str(error).startswith("a.json: ")
    else:
        assert all(isinstance(entry.path, str) and entry.label for entry in entries)


def test_an_unquoted_comma_merges_no_classes(read):
    with pytest.raises(InputError, match="Put quotes around"):
        read({"test.csv": "filename,label\n1.jpg,apple, red\n2.jpg,apple, green\n", "1.jpg": "1", "2.jpg": "2"})
