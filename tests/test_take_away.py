"""Saved classifiers, task files, sorted zips and ONNX."""

import csv
import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fewshot import Classifier, InputError, load_encoder, load_image
from fewshot.classifier import saved as classifier_file
from fewshot.classifier.answers import Answer
from fewshot.classifier.onnx_export import SNIPPET, to_onnx
from fewshot.classifier.outcomes import Outcome
from fewshot.classifier.report import sorted_zip
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import trained_encoders, trained_folder
from fewshot.photos.sources import as_photo
from fewshot.tasks import file as task_file
from fewshot.tasks import store as task_store
from fewshot.tasks.samples import SAMPLES_FOLDER, sample_task
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import EXAMPLES, QUERIES, THINGS, labels_of, noise, rows_of, run_cli, saved, zipped


@pytest.mark.parametrize("metric", ["top-m", "simplex"])
def test_a_saved_classifier_answers_alike_without_its_photos(dino, tmp_path, metric):
    copies = [shutil.copy(path, tmp_path) for path in EXAMPLES]
    model = Classifier(dino, metric, refine=True, keep=0.8, top_m=2).fit(copies, range(6))
    for copy in copies:
        Path(copy).unlink()
    model.save(tmp_path / "saved")
    again = Classifier.load(tmp_path / "saved")
    assert list(again.answers(QUERIES[:8])) == list(model.answers(QUERIES[:8]))
    assert str(tmp_path).encode() not in (tmp_path / "saved").read_bytes()
    with pytest.raises(InputError, match="not the photos"):
        Classifier.load(tmp_path / "saved", metric="crop-mean")


def test_a_task_file_brings_its_objects_and_weights_to_another_machine(small, tmp_path, monkeypatch):
    small.checkpoint.save(trained_folder() / "mine.safetensors")
    task = sample_task("two-objects")
    task.settings = TaskSettings("mine", "match-sum")
    task.choose_object(task.examples[0], (0, 0.1, 0.5, 0.6))
    expected = Classifier.from_task(task).predict_proba(QUERIES)
    (tmp_path / "task.fewshot").write_bytes(task_file.pack_task(task))

    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "elsewhere"))
    rows = rows_of(run_cli("classify", tmp_path / "task.fewshot", *QUERIES).stdout)  # with no cache, not even in memory
    assert [float(row["confidence"]) for row in rows] == pytest.approx(expected.max(1), abs=0.01)
    load_encoder("setfeat4-512").checkpoint.save(trained_folder() / "mine.safetensors")
    opened, weights = task_file.read(tmp_path / "task.fewshot")
    task_file.install_encoder(opened, weights)
    assert len(trained_encoders()) == 2, "a checkpoint of the same name is kept"
    stored = task_store.load(task_store.create(opened).id)
    assert np.array_equal(Classifier.from_task(stored).predict_proba(QUERIES), expected)


def test_damaged_and_newer_files_get_a_clear_message(small, tmp_path, monkeypatch):
    task, path = sample_task(), tmp_path / "file"
    task.settings = TaskSettings("setfeat4-64")

    def both():
        Classifier.from_task(task, small).save(path)
        return path.read_bytes(), task_file.pack_task(task)

    cases = [(data[: len(data) // 2], "damaged") for data in both()] + [(b"", "damaged")]
    classifier, archive = both()
    cases += [
        (classifier[:-64] + b"\1" * 64, "damaged"),
        (archive.replace(EXAMPLES[0].read_bytes()[900:964], bytes(64)), "damaged"),
    ]
    with monkeypatch.context() as patch:
        patch.setattr(classifier_file, "VERSION", 99)
        patch.setattr("fewshot.tasks.record.VERSION", 99)
        cases += [(data, "newer") for data in both()]
    for data, cause in cases:
        path.write_bytes(data)
        with pytest.raises(InputError, match=cause):
            Classifier.load(path)
    with pytest.raises(InputError, match="No such file"):
        Classifier.load(tmp_path / "absent")


def test_the_command_line_exports_and_takes_a_saved_classifier(tmp_path):
    out = tmp_path / "things.classifier"
    assert run_cli("export", THINGS / "examples", out, "--encoder", "setfeat4-64").returncode == 0
    assert "exists" in run_cli("export", THINGS / "examples", out).stderr
    rows = list(csv.DictReader(io.StringIO(run_cli("classify", out, *EXAMPLES, "--refine").stdout)))
    assert [(row["label"], row["known"]) for row in rows] == [(label, "True") for label in labels_of(EXAMPLES)]


NAMES = st.sampled_from(["a", "A", "..", "../x", "/etc", "C:\\x", "CON", "a.jpg", "None of these", "猫", ".x"])


@given(st.lists(st.tuples(NAMES, NAMES, st.booleans()), max_size=8))
def test_a_sorted_zip_holds_every_photo_under_a_safe_name(rows):
    photos = [as_photo(bytes([number]), name) for number, (name, _, _) in enumerate(rows)]
    answers = [Answer(name, label, 1.0, known, [], 0) for name, label, known in rows]
    archive = zipfile.ZipFile(io.BytesIO(sorted_zip(list(map(Outcome, photos, answers)), ["example"])))
    names = [name for name in archive.namelist() if name != "answers.csv"]
    places = [name.split("/") for name in names]
    assert [archive.read(name) for name in names] == [photo.read() for photo in photos]
    assert len({name.casefold() for name in names}) == len(rows)
    assert all(
        len(place) == 2 and all(part[0] != "." and not set(part) & set("\\:") for part in place) for place in places
    )
    groups = [label if known else None for _, label, known in rows]
    assert len(set(groups)) == len({place[0].casefold() for place in places})


@pytest.mark.parametrize(("name", "metric"), [("default", "sum-min"), ("small", "top-m")])
def test_onnx_gives_the_apps_answers_on_every_sample(name, metric, request, tmp_path, monkeypatch, capsys):
    model = Classifier.from_task(sample_task(), request.getfixturevalue(name), metric=metric)
    data = to_onnx(model)
    assert b"site-packages" not in data
    session = onnxruntime.InferenceSession(data)
    images = [*QUERIES[::5], *SAMPLES_FOLDER.glob("scenes/*"), noise(0, (200, 150))]
    for image, answer, expected in zip(images, model.answers(images), model.predict_proba(images), strict=True):
        label, probabilities, known = session.run(None, {"image": np.asarray(load_image(image))})
        assert probabilities == pytest.approx(expected, abs=0.06)
        assert (label[0], known[0]) == (answer.label, answer.known) or np.diff(np.sort(expected))[-1] < 0.06

    monkeypatch.chdir(tmp_path)
    Path("classifier.onnx").write_bytes(data)
    deep = Image.fromarray(np.asarray(load_image(EXAMPLES[1]).convert("L"), np.uint16) * 257)
    Path("photo.jpg").write_bytes(saved(deep))  # a 16-bit PNG, which a plain conversion turns white
    capsys.readouterr()
    exec(SNIPPET)
    assert capsys.readouterr().out.startswith(f"{model.answer(deep).label} ")


def test_crop_metrics_are_not_exported(dino):
    with pytest.raises(InputError, match="Choose from: sum-min"):
        to_onnx(Classifier.from_task(sample_task(), dino, metric="crop-mean"))


def test_a_task_file_leaves_out_where_photos_were_taken_unless_asked():
    exif = Image.Exif()
    exif[0x8825] = {1: "N", 2: (48.0, 51.0, 24.0)}
    task = Task("t")
    task.add_queries([as_photo(saved(noise(0), kind, exif=exif), kind) for kind in ("JPEG", "PNG", "WEBP")])
    for asked in (False, True):
        opened, _ = task_file.read(task_file.pack_task(task, asked), "task")
        for item, before in zip(opened.queries, task.queries, strict=True):
            assert (2 in Image.open(io.BytesIO(item.photo.read())).getexif().get_ifd(0x8825)) == asked
            assert np.array_equal(load_image(item.photo), load_image(before.photo))


@pytest.mark.parametrize("change", [{"keep": float("nan")}, {"top_m": 0}, {"metric": 5}, {"simplex": {"crops": 10**9}}])
def test_a_task_files_settings_are_checked(change):
    archive = zipfile.ZipFile(io.BytesIO(task_file.pack_task(Task("t"))))
    record = json.loads(archive.read("task.json"))
    record["settings"] |= change
    with pytest.raises(InputError):
        task_file.read(zipped({"task.json": json.dumps(record)}), "task")


@pytest.mark.parametrize(
    "change",
    [
        {"preprocessing": {"size": 40_000}},
        {"preprocessing": {"std": [0, 0, 0]}},
        {"architecture": {"channels": [10**5] * 4}},
    ],
)
def test_a_checkpoints_card_is_checked(small, change):
    card = replace(small.card, **{part: getattr(small.card, part) | values for part, values in change.items()})
    with pytest.raises(InputError, match="is a"):
        Encoder(Checkpoint(card, small.checkpoint.weights))
