"""Good and faulty photos: faulty examples add to the patch distance, and every form of a task gives score and map."""

import numpy as np
import onnxruntime
import pytest
import torch
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from playwright.sync_api import expect
from typer.testing import CliRunner

from fewshot import Classifier, InputError
from fewshot.classifier.faults import PatchDistance
from fewshot.classifier.onnx_export import to_onnx
from fewshot.classifier.trade import Trade
from fewshot.cli import cli
from fewshot.photos.sources import as_photo
from fewshot.service.routes import make_service
from fewshot.tasks.examples import good_class
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import EXAMPLES, QUERIES, cloth, rows_of, saved, settle, stained, upload, zipped
from pages import answer_is

GOOD = [cloth(seed) for seed in range(8)]
STAINED = [stained(seed, (20 + 30 * seed, 150, 50 + 30 * seed, 180)) for seed in range(4)]


def torn():
    ImageDraw.Draw(image := cloth(30)).line([(150, 10), (200, 40), (160, 60), (210, 90)], 255, 8)
    return image


def worst_place(fault_map):
    return np.unravel_index(np.argmax(fault_map), np.shape(fault_map))


@pytest.mark.parametrize("faulty", [0, 1, 4])
def test_a_new_kind_of_fault_is_found_with_its_place_however_many_faults_were_named(dino, faulty, tmp_path):
    model = Classifier(dino).fit([*GOOD, *STAINED[:faulty]], ["good"] * 8 + ["stained"] * faulty)
    model.save(tmp_path / "saved")
    for one in (model, Classifier.load(tmp_path / "saved")):
        *sound, bad = one.answers([cloth(21), cloth(22), torn()])
        assert [answer.shown for answer in sound] == ["good", "good"] and bad.shown != "good"
        assert bad.score < min(answer.score for answer in sound)
        row, column = worst_place(bad.fault_map)
        assert row < 8 and column > 9


@pytest.mark.parametrize("examples", [EXAMPLES[:1], [EXAMPLES[0], QUERIES[0]], [EXAMPLES[0]] * 3])
def test_too_few_examples_of_one_class_give_no_verdict(dino, examples):
    model = Classifier(dino).fit(examples, ["bird"] * len(examples))
    answer = model.answer(EXAMPLES[3])
    assert (answer.known, answer.shown) == (None, "Not classified")
    assert not model.gives_verdicts_ and not model.is_known(EXAMPLES).any()


def test_good_parts_that_are_nearly_the_same_still_give_a_verdict():
    good = 1 + 0.001 * torch.randn(5, 16, 8, generator=torch.Generator().manual_seed(0))
    distance = PatchDistance(good)
    assert distance.gives_verdicts and distance.deviations(distance.differences(torch.eye(16, 8)[None] + 0.1)) > 3


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"car": 1}, "car"),
        ({"OK": 3, "dent": 9}, "OK"),
        ({"good": 2, "dent": 2}, None),
        ({"free": 10, "crack": 3, "chip": 2}, "free"),
        ({"cat": 6, "dog": 1}, None),
        ({"cat": 20, "dog": 10}, None),
    ],
)
def test_which_class_is_good(counts, expected):
    assert good_class(counts, [label for label, count in counts.items() for _ in range(count)]) == expected


@given(st.integers(0, 999), st.integers(3, 80), st.sampled_from([0.8, 0.9, 0.98]))
def test_an_aim_is_met_on_the_labelled_photos(seed, count, share):
    good, faulty = torch.randn(2, count, generator=torch.Generator().manual_seed(seed)).exp()
    trade, allowed = Trade(good, 3 - faulty), max(count * (1 - share), 1)
    assert count - trade.at(trade.keeping(share)).kept <= allowed
    assert count - trade.at(trade.catching(share)).caught <= allowed


def test_an_aim_moves_the_line_and_needs_examples_enough(dino):
    examples, labels = [*GOOD, *STAINED], ["good"] * 8 + ["stained"] * 4
    lines = [
        Classifier(dino, keep_good=share).fit(examples, labels).decision_function(GOOD[:1]) for share in (0.6, 0.99)
    ]
    assert lines[0] > lines[1]
    assert str(Classifier(dino).fit(examples, labels).trade(catch=0.98)).startswith("catches 4 of your 4 faulty photos")
    for settings, count, message in (
        ({"catch": 0.98}, 10, "at least 3 faulty examples, and there are 2"),
        ({"catch": 0.9, "keep_good": 0.9}, 12, "not both"),
        ({"catch": 0.9, "good": ""}, 12, "there must be a good class"),
        ({"good": "fine"}, 12, "“fine”, is not one of the classes"),
    ):
        with pytest.raises(InputError, match=message):
            Classifier(dino, **settings).fit(examples[:count], labels[:count])


def test_a_tasks_aim_waits_for_faulty_examples_and_its_good_class_follows_a_rename(dino):
    task = Task("t", TaskSettings(dino.name, good="plain", catch=0.98))
    task.add_examples(list(map(as_photo, [*GOOD, STAINED[0]])), ["plain"] * 8 + ["stained"])
    task.rename_class("plain", "clean")
    assert (Classifier.from_task(task, dino).good_, Classifier.from_task(task, dino).catch) == ("clean", None)
    task.add_examples(list(map(as_photo, STAINED[1:])), ["stained"] * 3)
    assert Classifier.from_task(task, dino).catch == 0.98


def test_the_command_and_the_service_give_the_map(dino, tmp_path):
    model = Classifier(dino).fit([*GOOD, STAINED[0]], ["good"] * 8 + ["stained"])
    model.save(tmp_path / "saved")
    torn().save(photo := tmp_path / "torn.png")
    command = ["classify", tmp_path / "saved", photo, "--maps", tmp_path / "maps", "--keep-good", "0.98"]
    result = CliRunner().invoke(cli, list(map(str, command)), catch_exceptions=False)
    assert rows_of(result.stdout)[0]["answer"] != "good" and "of your 8 good photos" in result.stderr
    (written,) = (tmp_path / "maps").glob("torn.*.jpg")
    red, _, blue = np.asarray(Image.open(written), float).transpose(2, 0, 1)
    row, column = worst_place(red - blue)
    assert row < 112 < column

    client = TestClient(make_service(model), "http://localhost")
    plain, mapped = (
        client.post(route, files={"files": saved(torn())}).json()[0] for route in ("/classify", "/classify?maps=true")
    )
    assert "fault_map" not in plain and plain["score"] == mapped["score"]
    assert np.allclose(mapped["fault_map"], model.answer(photo).fault_map, atol=0.02)


def test_onnx_gives_the_verdict_the_score_and_the_map(dino):
    examples, labels = [*GOOD, STAINED[0]], ["good"] * 8 + ["stained"]
    model = Classifier(dino).fit(examples, labels, strangers=EXAMPLES[:1], unlabelled=[cloth(23), *STAINED[1:]])
    session = onnxruntime.InferenceSession(to_onnx(model))
    for image in (cloth(21), torn()):
        inputs, answer = {"image": np.asarray(image.convert("RGB"))}, model.answer(image)
        label, known, score, fault_map = session.run(["label", "known", "score", "fault_map"], inputs)
        assert (label[0], known[0]) == (answer.label, answer.known)
        assert score[0] == pytest.approx(answer.score, rel=0.3, abs=1.5)
    assert worst_place(fault_map) == worst_place(answer.fault_map)


def test_the_page_waits_for_examples_and_then_shows_the_trade(page, open_task):
    task = Task("t", TaskSettings("dinov2-s"))
    task.add_examples([as_photo(saved(GOOD[0]), "0.png")], ["good"])
    task.add_queries([as_photo(saved(torn()), "torn.png"), as_photo(saved(cloth(21)), "sound.png")])
    load = open_task(task)
    answer_is(page, "torn.png", "Not classified")
    expect(page.get_by_text("One class needs 3 different examples")).to_be_visible()

    files = {f"good/{number}.png": saved(one) for number, one in enumerate(GOOD[1:])}
    files |= {f"stained/{number}.png": saved(one) for number, one in enumerate(STAINED)}
    upload(page, "examples", {"parts.zip": zipped(files)})
    answer_is(page, "sound.png", "good")
    page.get_by_text("Catch 98% of the faults").click()
    settle(page)
    page.reload()
    expect(page.get_by_role("radio", name="Catch 98% of the faults")).to_be_checked()
    expect(page.get_by_text("Catches 4 of 4 faulty").first).to_be_visible()
    assert load().settings.catch == 0.98
