"""`fewshot classify` with --out, --resume and --into, on a classifier that tells red photos from blue ones."""

import csv
import io
import os
import shutil
import time
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image
from typer.testing import CliRunner

from fewshot.batch import old_journals
from fewshot.batch.journal import Journal
from fewshot.classifier.model import Model
from fewshot.cli import cli
from fewshot.errors import InputError, StorageError
from fewshot.photos import sources
from helpers import rows_of, saved

RED, BLUE = (200, 30, 30), (30, 30, 200)
RESUME = "--out", "out.csv", "--resume"
BOTH_FORMATS = pytest.mark.parametrize("out", ["out.csv", "out.parquet"])


def photo(colour, seed=0):
    """As BMP, so that all have one size."""
    grain = np.random.default_rng(seed).integers(-20, 20, (16, 16, 3))
    return saved(Image.fromarray((grain + colour).astype(np.uint8)), "BMP")


def put(path, colour, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(photo(colour, seed))


def teach(encoder, red, blue):
    Model(encoder, keep=1).fit([photo(RED, 100), photo(BLUE, 100)], [red, blue]).save("colours")


@pytest.fixture(autouse=True)
def two_photos(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    teach(small, "red", "blue")
    put("card/1.bmp", RED)
    put("card/2.bmp", BLUE)


def classify(*arguments, support="colours"):
    """Run the command in this process. It must pass over no file. Returns its messages."""
    result = CliRunner().invoke(cli, ["classify", *map(str, (support, *arguments))], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stderr


def table(out="out.csv"):
    if out.endswith(".parquet"):
        return pyarrow.parquet.read_table(out).to_pylist()
    return rows_of(Path(out).read_text("utf-8"))


def answers(out="out.csv"):
    return [(row["file"], row["answer"]) for row in table(out)]


def copies():
    return sorted(path.relative_to("sorted").as_posix() for path in Path("sorted").glob("*/*"))


@pytest.mark.parametrize(
    ("delimiter", "line_end", "encoding", "is_ended"),
    [(",", "\n", "utf-8", True), (";", "\r\n", "utf-8-sig", True), ("\t", "\n", "utf-8", False)],
)
def test_a_users_edits_to_the_csv_stay(delimiter, line_end, encoding, is_ended):
    put("=é, 1.bmp", RED, 1)
    classify("=é, 1.bmp", "card", *RESUME)
    rows = [{"note": "seen;\nby me, twice", **row, "label": "mine", "known": "TRUE"} for row in reversed(table())]
    rows[-1]["file"] = "=é, 1.bmp"  # a spreadsheet may drop the apostrophe
    columns = [name for name in rows[0] if name != "runner_up"]
    dialect = {"delimiter": delimiter, "lineterminator": line_end}
    writer = csv.DictWriter(text := io.StringIO(), columns, extrasaction="ignore", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    edited = (text.getvalue() if is_ended else text.getvalue().rstrip()).encode(encoding)
    Path("out.csv").write_bytes(edited)
    put("card/3.bmp", BLUE, 1)
    for _ in range(2):
        classify("=é, 1.bmp", "card", *RESUME)
    after = Path("out.csv").read_bytes()
    assert after.startswith(edited) and after.endswith(line_end.encode())
    *kept, new = csv.DictReader(io.StringIO(after.decode(encoding), newline=""), delimiter=delimiter)
    assert [row["label"] for row in kept] == ["mine"] * 3
    assert (new["file"], new["label"], new["note"]) == ("card/3.bmp", "blue", "")


def test_a_users_edits_to_parquet_stay():
    classify("card", "--out", "out.parquet")
    edited = pyarrow.parquet.read_table("out.parquet").drop_columns("answer")
    edited = edited.append_column("answer", pyarrow.array(["mine", "blue"]).dictionary_encode())
    edited = edited.append_column(pyarrow.field("stars", pyarrow.int8(), nullable=False), pyarrow.array([5, 4], "int8"))
    pyarrow.parquet.write_table(edited, "out.parquet")
    put("card/3.bmp", RED, 1)
    classify("card", "--out", "out.parquet", "--resume")
    assert [(row["answer"], row["stars"]) for row in table("out.parquet")] == [("mine", 5), ("blue", 4), ("red", None)]


def as_parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("out", "content", "message"),
    [
        ("out.csv", b"month,rent\nMay,900", "needs the column file"),
        ("out.csv", b"file,label\nother.jpg,cat", "not this run's file"),
        ("out.csv", "file,label\ncard/1.bmp,écru\n".encode("cp1252"), "CSV UTF-8"),
        ("out.csv", b'file,label\ncard/1.bmp,"red\n', "not valid CSV"),
        ("out.parquet", b"month,rent\n", "not Parquet"),
        ("out.parquet", as_parquet(file=["other.jpg"], label=["cat"]), "not this run's file"),
        ("out.parquet", as_parquet(file=["card/1.bmp"], label=[3]), "types have changed"),
    ],
    ids=range(7),
)
def test_a_file_that_cant_be_added_to_is_left_alone(out, content, message):
    classify("card", "--out", out)
    Path(out).write_bytes(content)
    with pytest.raises(InputError, match=message):
        classify("card", "--out", out, "--resume")
    assert Path(out).read_bytes() == content


@pytest.mark.parametrize("lost_bytes", [1, 5, 70, None])
def test_a_csv_that_was_cut_short_is_completed(lost_bytes):
    classify("card", *RESUME)
    whole = Path("out.csv").read_bytes()
    Path("out.csv").write_bytes(whole[:-lost_bytes] if lost_bytes else b"")
    classify("card", *RESUME)
    assert Path("out.csv").read_bytes() == whole


@BOTH_FORMATS
def test_a_stop_between_the_journal_and_the_file_loses_no_row(out, monkeypatch):
    classify("card", "--out", out)
    put("card/1.bmp", BLUE, 1)
    add = Journal.add
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Journal, "add", lambda *given: (add(*given), 1 / 0))
        classify("card", "--out", out, "--resume")
    classify("card", "--out", out, "--resume")
    assert answers(out) == [("card/1.bmp", "red"), ("card/2.bmp", "blue"), ("card/1.bmp", "blue")]


@BOTH_FORMATS
def test_a_second_card_with_the_same_names_is_added_to_the_first(out):
    arguments = "card", "--out", out, "--resume", "--into", "sorted"
    classify(*arguments)
    Path("card").rename("first")
    put("card/1.bmp", BLUE, 1)
    put("card/2.bmp", BLUE, 2)
    for path in Path("card").iterdir():
        shutil.copystat(Path("first", path.name), path)
    assert "earlier, different photo: 2" in classify(*arguments)
    shutil.rmtree("card")
    shutil.copytree("first", "card")
    classify(*arguments)
    assert [answer for _, answer in answers(out)] == ["red", "blue", "blue", "blue"]
    assert len(copies()) == 4


def test_the_old_row_of_a_replaced_photo_can_be_deleted():
    classify("card", *RESUME)
    put("card/1.bmp", BLUE, 1)
    classify("card", *RESUME)
    header, _, *rest = Path("out.csv").read_text().splitlines(keepends=True)
    Path("out.csv").write_text("".join([header, *rest]))
    classify("card", *RESUME)
    assert answers() == [("card/2.bmp", "blue"), ("card/1.bmp", "blue")]


def test_a_photo_is_recognised_by_any_path_and_after_a_move(tmp_path, monkeypatch):
    Path("link").symlink_to("card")
    classify("card", "card/1.bmp", *RESUME)
    classify(tmp_path / "card", "link", "card/../card/2.bmp", *RESUME)
    Path("moved").mkdir()
    for name in ("card", "colours", "out.csv", "out.csv.resume"):
        shutil.move(name, "moved")
    monkeypatch.chdir("moved")
    classify("card", *RESUME)
    assert answers() == [("card/1.bmp", "red"), ("card/2.bmp", "blue")]


def test_finished_photos_are_not_read_again(monkeypatch):
    arguments = "card", shutil.make_archive("more", "zip", "card"), *RESUME, "--into", "sorted"
    classify(*arguments)
    monkeypatch.setattr(sources, "content_digest", None)
    classify(*arguments)
    assert len(answers()) == 4


@BOTH_FORMATS
def test_a_run_passes_over_its_own_files(out):
    for _ in range(2):
        classify("card", Path("card").absolute(), "--out", f"card/{out}", "--resume")
    assert len(answers(f"card/{out}")) == 2


def test_a_second_run_cant_write_to_the_same_file():
    classify("card", *RESUME)
    with closing(Journal(Path("out.csv"))) as journal, pytest.raises(StorageError, match="another run"):
        journal.begin(Model.load("colours").fingerprint(), resume=True)
        classify("card", *RESUME)


@BOTH_FORMATS
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_photos_of_one_name_in_a_zip_each_get_a_row_and_a_copy_with_its_time(out):
    with zipfile.ZipFile("three.zip", "w") as archive:
        for seed, colour in enumerate([RED, BLUE, RED]):
            archive.writestr(zipfile.ZipInfo("x.bmp", (2001 + seed, 6, 1, 12, 0, 0)), photo(colour, seed))
    for path in ("three.zip", Path("three.zip").absolute()):
        classify(path, "--out", out, "--resume", "--into", "sorted")
    assert [answer for _, answer in answers(out)] == ["red", "blue", "red"]
    years = {path.read_bytes(): time.localtime(path.stat().st_mtime).tm_year for path in Path("sorted").glob("*/*")}
    assert years == {photo(RED, 0): 2001, photo(BLUE, 1): 2002, photo(RED, 2): 2003}


def test_parquet_takes_whole_number_labels_beside_a_refusal(small):
    examples = [photo(RED, 100), photo(BLUE, 100)]
    put("card/3.bmp", (30, 200, 30))
    Model(small).fit(examples, [0, 7], strangers=["card/3.bmp"]).save("colours")
    classify("card", "--out", "out.parquet", "--into", "sorted")
    assert [answer for _, answer in answers("out.parquet")] == ["0", "7", "None of these"]
    assert copies() == ["0/1.bmp", "7/2.bmp", "None of these/3.bmp"]


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"])
def test_a_run_that_an_earlier_release_began_goes_on(release):
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{release}.zip")
    shutil.copy(next(Path("home").glob("tasks/*/images/58cf*")), "0-1.png")
    # As after a kill, the file has a row that the journal lacks.
    begun = Path("answers.csv").read_text() + "card/1.bmp,mine,,True,,,,mine,person,\n"
    Path("answers.csv").write_text(begun)
    arguments = Path("0-1.png").absolute(), "card", "--no-refine", "--out", "answers.csv", "--resume"
    with pytest.raises(InputError, match="another classifier"):
        classify(*arguments, "--keep", "0.9", support="saved.classifier")
    classify(*arguments, "--into", "sorted", support="saved.classifier")
    put("0-1.png", RED)
    classify(*arguments, support="saved.classifier")
    assert Path("answers.csv").read_text().startswith(begun) and "b/0-1.png" in copies()
    assert [Path(file).name for file, _ in answers("answers.csv")] == ["0-1.png", "1.bmp", "2.bmp", "0-1.png"]
    # This is the fingerprint that the release gives a classifier that is fitted on the task's photos.
    released = "4a912873c4c439d5d0b209fa6a4dc23b1b6d081e379807376de6c701075e5b74"
    assert released in old_journals.fingerprints_1(Model.load("task.fewshot", refine=False))


def test_classes_with_like_names_keep_their_own_folders(small):
    teach(small, "a/b", "a_b")
    classify("card/1.bmp", *RESUME, "--into", "sorted")
    classify("card", *RESUME, "--into", "sorted")
    assert copies() == ["a_b (2)/1.bmp", "a_b/2.bmp"]
    teach(small, "a/b", "other")
    classify("card/1.bmp", "--into", "sorted")
    assert copies() == ["a_b (2)/1.bmp", "a_b/2.bmp"]


def test_a_finished_run_is_sorted_with_the_photos_times():
    os.utime("card/1.bmp", (10**9, 10**9))
    classify("card", *RESUME)
    for _ in range(2):
        classify("card", *RESUME, "--into", "sorted")
        assert copies() == ["blue/2.bmp", "red/1.bmp"]
        assert Path("sorted/red/1.bmp").stat().st_mtime == 10**9
        shutil.rmtree("sorted/red")


def test_a_new_answer_moves_only_our_own_unchanged_copies(small):
    for number in (3, 4, 5, 6):
        put(f"card/{number}.bmp", RED, number)
    put("sorted/red/3.bmp", RED, 3)  # the user's own, with the same content
    classify("card", "--into", "sorted")
    put("sorted/red/4.bmp", RED, 40)  # retouched
    Path("sorted/red/5.bmp").rename("sorted/blue/5.bmp")  # corrected
    Path("card/6.bmp").unlink()  # its copy is now the photo
    teach(small, "warm", "blue")
    messages = classify("card", "sorted/red/6.bmp", "--into", "sorted")
    assert messages.count("stays too") == 3
    assert copies() == [
        *("blue/2.bmp", "blue/5.bmp"),
        *("red/3.bmp", "red/4.bmp", "red/6.bmp"),
        *("warm/1.bmp", "warm/3.bmp", "warm/4.bmp", "warm/6.bmp"),
    ]
    assert Path("sorted/red/4.bmp").read_bytes() == photo(RED, 40)
