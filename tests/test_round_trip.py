"""Our tables and sorted folders, given as examples, read back as what was meant."""

import io
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from fewshot.classifier.answers import Answer
from fewshot.classifier.outcomes import Outcome
from fewshot.classifier.report import COLUMNS, csv_row, outcome_record, sorted_zip
from fewshot.data.dataset import dataset_of, open_dataset
from fewshot.data.finding import find_uploads
from fewshot.data.names import NONE_OF_THESE, UNSORTED
from fewshot.photos.sources import as_photo
from fewshot.storage.tables import csv_bytes
from helpers import noise, rows_of, saved, zipped

STRANGER, UNLABELLED = ("stranger",), ("unlabelled",)
LABELS = st.sampled_from(
    [
        *("milk", "Milk", "-5", "=x", "'=x", "'tis", "a/b", "a_b", "a_b (2)", "CON", "train", "test", "007", "猫"),
        *('a, "b"', "a;b", ".x", "x.", "answers.csv", UNSORTED),
    ]
)
FILES = st.sampled_from(["1.jpg", "-5.jpg", "=x.jpg", "'=x.jpg", "a:b.jpg", "a_b.jpg", "x/1.jpg", "é, ü.jpg", "scan"])
KINDS = st.sampled_from(["known", "refused by the model", "taught", "refused by a person", "unclassified"])


def outcome(number, name, label, kind="known"):
    answer = Answer(name, label, 0.9, kind != "refused by the model", [("other", 0.1)], 0)
    photo, taught = as_photo(bytes([number]), name), label if kind == "taught" else None
    return Outcome(photo, None if kind == "unclassified" else answer, taught, kind == "refused by a person")


def outcomes_of(rows):
    return [outcome(number, *row) for number, row in enumerate(rows)]


def meant(outcomes):
    apart = {NONE_OF_THESE: STRANGER, UNSORTED: UNLABELLED}
    return sorted((one.photo.read(), one.photo.name, one.label or apart[one.shown]) for one in outcomes)


def read_back(dataset):
    examples = dataset.examples()
    pairs = [*zip(examples.photos, examples.labels, strict=True)]
    pairs += [(photo, STRANGER) for photo in dataset.strangers] + [(photo, UNLABELLED) for photo in dataset.unlabelled]
    return sorted((photo.read(), photo.name, label) for photo, label in pairs)


def labels_read(dataset):
    return [label for _, _, label in read_back(dataset)]


def table_of(outcomes):
    return csv_bytes(COLUMNS, (csv_row(outcome_record(one, ["example"])) for one in outcomes))


def unpacked(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    return {name: archive.read(name) for name in archive.namelist()}


@given(st.lists(st.tuples(FILES, LABELS, KINDS), min_size=1, max_size=9))
@example([("x/1.jpg", "x", "known"), ("1.jpg", "milk", "known")])
def test_a_table_reads_back(rows):
    outcomes = outcomes_of(rows)
    files = [("answers.csv", table_of(outcomes)), *((one.photo.name, one.photo.read()) for one in outcomes)]
    dataset = dataset_of(find_uploads(files))
    assert (read_back(dataset), dataset.examples().problems) == (meant(outcomes), [])


@given(st.lists(st.tuples(FILES, LABELS, KINDS), min_size=1, max_size=12))
@example([("1.jpg", "train", "known")] * 2)
@example([("1.jpg", "milk", "refused by a person")] * 2)
@example([("1.jpg", "milk", "unclassified"), ("1.jpg", UNSORTED, "taught")])
@example([("1.jpg", label, "known") for label in ("a/b", "a_b", "a_b (2)", "CON", "-5", "milk", "Milk")])
def test_a_sorted_zip_reads_back_packed_or_unpacked(rows):
    outcomes = outcomes_of(rows)
    packed = sorted_zip(outcomes, ["example"])
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(packed)).extractall(Path(folder, "sorted"))
        for dataset in (
            open_dataset(folder),
            dataset_of(find_uploads([("sorted.zip", packed)])),
            dataset_of(find_uploads(unpacked(packed).items())),
        ):
            assert (read_back(dataset), dataset.examples().problems) == (meant(outcomes), [])


def test_a_persons_refusal_is_written_with_no_label():
    (row,) = rows_of(table_of([outcome(0, "1.jpg", "milk", "refused by a person")]).decode())
    assert [row[name] for name in ("label", "known", "answer", "labelled_by")] == ["", "False", NONE_OF_THESE, "person"]


def test_a_moved_photo_has_its_new_folders_class_and_a_corrected_row_counts():
    rows = [(f"{number}:.jpg", label) for number, label in enumerate(["a_b", "a/b", "a_b", "a_b", "a_b", "a_b", "a_b"])]
    files = unpacked(sorted_zip(outcomes_of(rows), ["example"]))
    for number, folder in ((2, "a_b (2)"), (3, "tea"), (4, "none of these")):
        files[f"{folder}/{number}_.jpg"] = files.pop(f"a_b/{number}_.jpg")
    files["answers.csv"] = files["answers.csv"].replace(b"5_.jpg,a_b", b"5_.jpg,rice")
    dataset = dataset_of(find_uploads([("sorted.zip", zipped(files))]))
    assert labels_read(dataset) == ["a_b", "a/b", "a/b", "tea", STRANGER, "rice", "a_b"]
    assert [name for _, name, _ in read_back(dataset)] == [name for name, _ in rows]


def test_a_runs_answers_beside_true_class_folders_change_no_class():
    files = {"milk/0.jpg": b"0", "milk/1.jpg": b"1", "tea/2.jpg": b"2"}
    files["answers.csv"] = table_of(outcomes_of(zip(list(files), ["milk", "tea", "tea"], strict=True)))
    dataset = dataset_of(find_uploads([("data.zip", zipped(files))]))
    assert labels_read(dataset) == ["milk", "milk", "tea"]
    assert "The folders count" in dataset.hints()[0]


@pytest.mark.parametrize("reading", [None, "subfolders", "files", "one"])
def test_folders_with_no_table_never_make_none_of_these_a_class(reading):
    files = {"milk/milk.jpg": b"0", "None of these/1.jpg": b"1", "Not classified/2.jpg": b"2"}
    assert labels_read(dataset_of(find_uploads([("milk.zip", zipped(files))]), reading)) == [
        "milk",
        STRANGER,
        UNLABELLED,
    ]
    assert labels_read(dataset_of(find_uploads([("None of these/1.jpg", b"1")]), reading)) == [STRANGER]


HEADER = "file,label,known,runner_up,closest_example,answer,labelled_by"
UNTOUCHED = "0.jpg,milk,True,tea,milk/a.jpg,milk,model"


def corrected(header, *rows):
    table = "\n".join([header, *rows]).encode()
    return dataset_of(find_uploads([("mine.csv", table), *((f"{n}.jpg", bytes([n])) for n in range(len(rows)))]))


@pytest.mark.parametrize(
    ("row", "label"),
    [
        pytest.param("milk,False,,,None of these,person", STRANGER, id="a refusal as 0.4 wrote it"),
        pytest.param("milk,FALSE,tea,milk/a.jpg,None of these,model", STRANGER, id="saved by a spreadsheet"),
        pytest.param("milk,False,tea,b.jpg,milk,model", "milk", id="a refusal answered with its label"),
        pytest.param("milk,False,tea,b.jpg,rice,model", "rice", id="a refusal answered with another class"),
        pytest.param("tea,False,tea,b.jpg,None of these,model", "tea", id="a refusal labelled with its runner-up"),
        pytest.param("rice,False,milk,tea/b.jpg,None of these,model", "rice", id="a refusal labelled with a new class"),
        pytest.param("milk,True,tea,b.jpg,none of these,model", STRANGER, id="refused under answer"),
        pytest.param("None of these,True,tea,b.jpg,milk,model", STRANGER, id="refused under label"),
        pytest.param("tea,True,tea,b.jpg,milk,model", "tea", id="the runner-up under label"),
        pytest.param("milk,True,tea,b.jpg,tea,model", "tea", id="the runner-up under answer"),
        pytest.param("rice,True,tea,milk/a.jpg,milk,model", "rice", id="the example shows that label changed"),
        pytest.param("milk,True,tea,milk/a.jpg,rice,model", "rice", id="the example shows that answer changed"),
        pytest.param("rice,True,tea,milk/a.jpg,rice,model", "rice", id="both changed"),
        pytest.param(",True,tea,b.jpg,milk,model", UNLABELLED, id="label cleared"),
        pytest.param("rice,,,,Not classified,", "rice", id="an unclassified row labelled"),
        pytest.param(",,,,rice,", "rice", id="an unclassified row answered"),
        pytest.param("rice", "rice", id="a row added"),
    ],
)
def test_a_corrected_row(row, label):
    dataset = corrected(HEADER, UNTOUCHED, f"1.jpg,{row}")
    assert (labels_read(dataset), dataset.examples().problems) == (["milk", label], [])


def test_a_row_in_which_either_cell_may_be_the_correction_is_named_and_teaches_nothing():
    dataset = corrected(HEADER, UNTOUCHED, "1.jpg,rice,True,tea,b.jpg,milk,model")
    assert labels_read(dataset) == ["milk"]
    assert "line 3: left out, since “label” and “answer” differ" in dataset.examples().problems[0]


@pytest.mark.parametrize(
    "lines",
    [
        ["file,label,confidence,known", "0.jpg,'-5,0.9,True", "1.jpg,tea,0.9,False"],
        ["file,known,answer", "0.jpg,True,'-5", "1.jpg,False,None of these"],
        ["file,label,answer", "0.jpg,,-5", "1.jpg,,None of these"],
        ["filename,label", "0.jpg,'-5", "1.jpg,none of these"],
    ],
    ids=["before 0.3", "label deleted", "label cleared", "a plain list"],
)
def test_a_table_with_fewer_columns(lines):
    assert labels_read(corrected(*lines)) == ["-5", STRANGER]


def test_a_class_typed_into_a_row_that_a_person_refused_counts():
    table = table_of(outcomes_of([("0.jpg", "milk"), ("1.jpg", "milk", "refused by a person")])).decode()
    assert labels_read(corrected(*table.replace("1.jpg,,", "1.jpg,kiwi,").splitlines())) == ["milk", "kiwi"]


def test_a_photo_that_replaced_another_has_its_own_row_and_an_edited_one_keeps_its_row(tmp_path):
    table = table_of(outcomes_of([("1.jpg", "milk"), ("1.jpg", "tea"), ("2.jpg", "rice")]))
    for name, data in (("answers.csv", table), ("1.jpg", b"\1"), ("2.jpg", b"edited")):
        (tmp_path / name).write_bytes(data)
    assert labels_read(open_dataset(tmp_path / "answers.csv")) == ["tea", "rice"]


def test_without_digests_two_photos_of_one_name_dont_get_each_others_labels():
    outcomes = outcomes_of([("1.jpg", "milk"), ("1.jpg", "tea", "refused by a person"), ("2.jpg", "tea")])
    table = table_of(outcomes).replace(b"sha256", b"other")
    files = [("answers.csv", table), *((one.photo.name, one.photo.read()) for one in outcomes)]
    dataset = dataset_of(find_uploads(files))
    assert labels_read(dataset) == ["tea"] and "different labels: 1.jpg" in dataset.examples().problems[0]


def test_a_table_finds_photos_in_the_zips_that_it_names(tmp_path):
    outcomes = outcomes_of([("a.zip/1.jpg", "milk"), ("b.zip/1.jpg", "tea", "refused by the model")])
    files = {"a.zip": zipped({"1.jpg": b"\0"}), "b.zip": zipped({"1.jpg": b"\1"}), "answers.csv": table_of(outcomes)}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert read_back(dataset_of(find_uploads(files.items()))) == meant(outcomes)
    assert labels_read(open_dataset(tmp_path / "answers.csv")) == ["milk", STRANGER]


def test_a_sorted_zip_leaves_out_positions_unless_asked():
    exif = Image.Exif()
    exif[0x8825] = {1: "N", 2: (48.0, 51.0, 24.0)}
    outcomes = [Outcome(as_photo(original := saved(noise(0), "JPEG", exif=exif), "1.jpg"), None, "milk")]
    assert not Image.open(io.BytesIO(unpacked(sorted_zip(outcomes, []))["milk/1.jpg"])).getexif().get_ifd(0x8825)
    assert unpacked(sorted_zip(outcomes, [], with_location=True))["milk/1.jpg"] == original
