"""What an earlier release stored still opens whole. The zips in released/ are never made again."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import fewshot
from fewshot.cli import cli
from fewshot.jobs.folder import list_jobs
from fewshot.photos.thumbnails import problems
from fewshot.tasks import file as task_file
from fewshot.tasks import store as task_store
from fewshot.tasks.record import to_record
from fewshot.tasks.settings import TaskSettings
from fewshot.training.run import train


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """A data folder, a task file and a saved classifier from 0.1.0, around a tiny encoder with random weights."""
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.1.0.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEWSHOT_PRECISION", "fp32")


def test_tasks():
    (listing,) = task_store.list_tasks()
    for task in (task_store.load(listing.id), task_file.read("task.fewshot")[0]):
        assert (task.title, task.classes) == ("Été 猫", ["a", "b", "empty"])
        assert task.settings == TaskSettings("tiny", "top-m", 2, True, 0.85, {"seed": 3}, False, "prototype")
        items = task.examples + task.queries
        assert [item.label for item in items] == ["a", "b", "b", "a", None]
        assert (items[2].photo.name, items[2].photo.box) == ("1-1.png", (0.25, 0, 1, 0.75))
        assert not any(problems([item.photo for item in items]))


@pytest.mark.parametrize("file", ["saved.classifier", "task.fewshot"])
def test_classifiers_give_the_same_scores(file):
    queries = [item.photo for item in task_file.read("task.fewshot")[0].queries]
    scores = fewshot.Classifier.load(file, refine=False).logits(queries)
    assert scores == pytest.approx(np.array([[19.7788, 19.8479], [19.7046, 19.9796]]), abs=2e-3)


@pytest.mark.parametrize("release", ["0.1.0", "0.4.0"])
def test_a_stopped_job_goes_on(release, tmp_path, monkeypatch, capsys):
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{release}.zip", folder := tmp_path / release)
    monkeypatch.setenv("FEWSHOT_HOME", str(folder / "home"))
    (job,) = list_jobs()
    assert (job.state, job.settings.recipe) == ("stopped", "finetune")
    job.folder.save_settings(replace(job.settings, out=str(Path("out.safetensors").absolute())))
    assert train(job.folder).before == job.metrics.before
    assert "Resuming from step 3" in capsys.readouterr().out
    assert fewshot.load_encoder("out.safetensors").mappers == 3


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0", "0.4.0"])
def test_later_releases(release, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{release}.zip", folder := tmp_path / release)
    monkeypatch.setenv("FEWSHOT_HOME", str(folder / "home"))
    (listing,), (packed, _) = task_store.list_tasks(), task_file.read(folder / "task.fewshot")
    with task_store.edit(listing.id) as stored:
        assert to_record(stored) == to_record(packed)
        stored.title = "Changed"
    assert len(stored.photos) == 5 and not any(problems([held.whole for held in stored.photos.values()]))
    queries = [item.photo for item in packed.queries]
    first, second = (
        fewshot.Classifier.load(folder / name).logits(queries) for name in ("saved.classifier", "task.fewshot")
    )
    assert first == pytest.approx(second, abs=2e-3)


def said(task):
    """Each photo of the pile by name: its label, what that is used for, and its box."""
    return {item.photo.name: (item.label, item.said and item.said.use, item.photo.box) for item in task.queries}


def test_all_that_was_said_in_version_2_opens_and_its_history_still_works(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.4.0-history.zip", folder := tmp_path / "worked")
    monkeypatch.setenv("FEWSHOT_HOME", str(folder / "home"))
    (listing,) = task_store.list_tasks()
    expected = {
        "taught": ("c", "teaches", None),
        "refused": (None, "teaches", None),
        "checked": ("a", "checks", None),
        "checked-none": (None, "checks", None),
        "boxed": (None, None, (0, 0, 0.5, 0.5)),
        "folder": ("2024", None, None),
    }
    for task in (listing.task, task_file.read(folder / "task.fewshot")[0]):
        assert said(task) == expected
        assert [(item.label, item.photo.box, item.said.is_reviewed) for item in task.examples] == [
            ("a", None, True),
            ("a", (0, 0, 0.5, 1), False),
            ("b", (0.5, 0, 1, 1), False),
            ("c", None, False),
        ]

    history = listing.task.history
    with task_store.edit(listing.id) as task:
        task.title = "Changed since"
    task_store.undo(listing.id, *history.version)
    first = task_store.load(listing.id)
    assert said(first) == dict.fromkeys([*expected, "removed"], (None, None, None)) | {"folder": ("2024", None, None)}
    assert (first.title, first.classes) == ("Changed since", ["a", "b"])
    for step in (*history.past, *history.future):
        task_store.redo(listing.id, step.id)
    last = task_store.load(listing.id)
    assert said(last) == expected | {"undone": (None, None, None)}
    assert not any(problems([item.photo for item in (*first.queries, *last.queries)]))


@pytest.fixture
def annotated(tmp_path, monkeypatch):
    """What 0.5.0 stored of one task: its folder and history, its file, its classifier, and a run that was sorted."""
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.5.0.zip", folder := tmp_path / "annotated")
    monkeypatch.setenv("FEWSHOT_HOME", str(folder / "home"))
    monkeypatch.chdir(folder)


def test_a_task_of_version_3_opens_and_its_history_still_works(annotated):
    (listing,) = task_store.list_tasks()
    expected = {
        "taught": ("c", "teaches", None),
        "refused": (None, "teaches", None),
        "checked": ("a/b", "checks", None),
        "boxed": (None, None, (0, 0, 0.5, 0.5)),
        "folder": ("2024", None, None),
    }
    for task in (listing.task, task_file.read("task.fewshot")[0]):
        assert said(task) == expected and task.descriptions == {"c": "a cat"}
        assert [item.group for item in task.queries] == [None, None, None, "Set apart", "Set apart"]
        boxes = [(item.label, item.photo.box) for item in task.given_examples()]
        assert boxes == [("a/b", (0, 0, 0.5, 1)), ("a_b", (0.5, 0, 1, 1))]

    history = listing.task.history
    task_store.undo(listing.id, *history.version)
    assert not task_store.load(listing.id).queries
    for step in (*history.past, *history.future, *history.shelved):
        task_store.redo(listing.id, step.id)
    last = task_store.load(listing.id)
    assert said(last) == expected | {"undone": (None, None, None)} and last.title == "Renamed"
    assert not any(problems([item.photo for item in last.queries]))


def test_a_classifier_of_version_4_gives_its_label_and_resumes_its_run(annotated):
    assert fewshot.Classifier.load("saved.classifier", refine=False).ranked("card/folder.png") == ["a/b", "c", "a_b"]

    table, copies = Path("answers.csv").read_text(), sorted(Path("sorted").glob("*/*"))
    command = "classify saved.classifier card --no-refine --out answers.csv --resume --into sorted"
    assert CliRunner().invoke(cli, command, catch_exceptions=False).exit_code == 0
    assert (Path("answers.csv").read_text(), sorted(Path("sorted").glob("*/*"))) == (table, copies)


def test_what_release_0_6_stored_of_groups_checks_and_a_good_class(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.6.0.zip", folder := tmp_path / "inspected")
    monkeypatch.setenv("FEWSHOT_HOME", str(folder / "home"))
    monkeypatch.chdir(folder)
    (listing,) = task_store.list_tasks()
    for task in (listing.task, task_file.read("task.fewshot")[0]):
        assert [(item.photo.name, item.label) for item in task.named_in_groups] == [
            ("grouped", "plain"),
            ("both", "dent"),
        ]
        assert (said(task)["both"], task.taught_classes()) == (("plain", "checks", None), ["plain", "dent"])
        assert (task.settings.good, task.settings.keep_good) == ("plain", 0.98)
    photos = [item.photo for item in listing.task.queries]
    for file in ("saved.classifier", "task.fewshot"):
        model = fewshot.Classifier.load(file)
        assert (model.good_, model.predict(photos).tolist()) == ("plain", ["plain", "dent", "plain", "dent"])
    table = Path("answers.csv").read_text()
    assert CliRunner().invoke(cli, "classify saved.classifier card --out answers.csv --resume").exit_code == 0
    assert Path("answers.csv").read_text() == table

    task_store.undo(listing.id, *listing.task.history.version)
    first = task_store.load(listing.id)
    assert (first.classes, first.named_in_groups, first.settings.good) == (["plain", "dent"], (), None)


def test_boxed_things_a_finder_and_its_run(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.8.0.zip", folder := tmp_path / "boxed")
    monkeypatch.setenv("FEWSHOT_HOME", str(folder / "home"))
    monkeypatch.chdir(folder)
    (listing,) = task_store.list_tasks()
    for task in (listing.task, task_file.read("task.fewshot")[0]):
        labels = [[one.label for one in things] for things in task.things.values()]
        assert labels == [["disc"] * 5 + ["square"] * 4, ["square", None]]
        assert list(task.completed.values()) == [{"disc", "square"}]
    (things,) = fewshot.Finder.load("dots.finder").find("card/1.jpg")
    assert sorted(one.label for one in things) == ["disc"] * 5 + ["square"] * 4
    assert CliRunner().invoke(cli, "find dots.finder card --format counts --out counts.csv --resume").exit_code == 0
    assert Path("counts.csv").read_text().splitlines()[1:] == ["card/1.jpg,5,4,9"]
    task_store.undo(listing.id, *listing.task.history.version)
    assert not task_store.load(listing.id).annotations
