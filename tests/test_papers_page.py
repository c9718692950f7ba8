"""The Papers page in a real browser: its numbers add up, and its tables last."""

import re
from contextlib import nullcontext
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from fewshot.data.labelled import Labelled
from fewshot.evaluation.papers import SIMPLEX_TABLES, rebuild
from fewshot.evaluation.plan import Plan
from fewshot.explain import walkthrough
from fewshot.matching.metrics import similarities
from fewshot.photos.sources import as_photo
from helpers import EXAMPLES, QUERIES, THINGS, labels_of, rows_of, settle, upload, zipped
from pages import press

NUMBER = r"-?\d+(?:\.\d+)?"


def cells(page, key):
    rows = page.locator(f".st-key-{key} tbody tr")
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))")


def numbers_after(page, key, words):
    text = page.locator(f".st-key-{key}").inner_text()
    return [Decimal(number) for number in re.findall(NUMBER, text[text.rindex(words) :])]


def test_setfeats_steps_add_up_on_the_students_own_photo(server, page):
    page.goto(f"{server.url}/papers?task=new")
    press(page, "Upload a photo")
    upload(page, "paper_photo", {"mine.jpg": QUERIES[0].read_bytes()})
    expect(page.get_by_alt_text("mine.jpg")).to_be_visible()
    page.keyboard.press("Escape")
    for metric, terms in (("sum-min", 10), ("match-sum", 10), ("min-min", 1)):
        press(page, metric)
        expect(page.locator(".st-key-worked_ours")).to_contain_text(f"{metric} for")
        settle(page)
        rows, (total,) = cells(page, "worked_paper"), numbers_after(page, "worked_paper", "The sum")
        assert len(rows) == terms and sum(Decimal(row[2]) for row in rows) == total
        expect(page.locator(".st-key-match_lines .js-line")).to_have_count(terms)
        (scores,) = cells(page, "worked_classes")
        assert Decimal(scores[0]) == total == max(map(Decimal, scores))

        weighed = [(Decimal(row[2]), Decimal(row[3][2:])) for row in cells(page, "worked_ours")]
        total, weight, mean = numbers_after(page, "worked_ours", "The sum")
        assert (sum(a * b for a, b in weighed), sum(b for _, b in weighed)) == (total, weight)
        assert abs(total / weight - mean) <= Decimal("0.0005")
    page.reload()
    expect(page.get_by_alt_text("mine.jpg")).to_be_visible()


def test_the_simplexs_steps_add_up_on_a_photo_of_two_things(server, page):
    page.goto(f"{server.url}/papers?paper=The+simplex+method")
    expect(page.locator(".st-key-worked_winner")).to_be_visible()
    settle(page)
    _, errors, ratios = zip(*cells(page, "worked_errors"), strict=True)
    falls = [float(errors[k - 1]) / float(errors[k]) for k in (1, 2)]
    assert list(map(float, ratios[1:])) == pytest.approx(falls, abs=0.0055) and falls[0] >= 1.5 > falls[1]
    expect(page.locator(".st-key-worked_errors")).to_contain_text("2 vertices")
    expect(page.get_by_text("which gives K = 2")).to_be_visible()
    expect(page.locator(".st-key-errors .annotation")).to_have_text([f"÷ {ratio}" for ratio in ratios[1:]])
    bests = {}
    for key in ("worked_vertices_0", "worked_vertices_1"):
        label, best = page.locator(f".st-key-{key} p").first.inner_text().split(": ")
        bests[label] = max(Decimal(cell) for row in cells(page, key) for cell in row[1:])
        assert Decimal(best) == bests[label]
        expect(page.locator(f".st-key-{key} img")).to_have_count(2)
    assert set(bests) == {"flower", "fruit"}
    winner = max(bests, key=bests.get)
    expect(page.locator(".st-key-worked_winner")).to_contain_text(f"{bests[winner]}, so the class is {winner}")


def test_two_rebuilds_outlast_a_reload_and_name_bad_files_and_seen_classes(server, page):
    seen = {"fish": "n01532829"}  # one of miniImageNet's training classes
    files = {f"{seen.get(path.parent.name, path.parent.name)}/{path.name}": path.read_bytes() for path in QUERIES}
    page.goto(f"{server.url}/papers?papers_source=Upload")
    upload(page, "papers", {"data.zip": zipped(files | {"bird/broken.jpg": b"no"})})
    first, second = (page.locator(f".st-key-table_{number}") for number in (0, 1))
    first.get_by_role("button", name="Rebuild").click(click_count=2, delay=30)
    second.get_by_role("button", name="Rebuild").click()
    expect(second.get_by_role("button", name="Download")).to_be_visible()
    page.reload()
    expect(first.get_by_role("row").last).to_contain_text(re.compile(r"57\.18\s*\d+\.\d+ ± \d"))
    expect(second.get_by_role("row").last).to_contain_text(re.compile(r"54\.71\s*\d+\.\d+ ± \d"))
    expect(first).to_contain_text("was trained or chosen on 1 of these classes")
    first.get_by_text("Passed over").click()
    expect(first).to_contain_text("broken.jpg")
    with page.expect_download() as waiting:
        first.get_by_role("button", name="Download").click()
    rows = rows_of(waiting.value.path().read_text())
    assert (rows[-1]["row"], rows[-1]["paper_accuracy"], rows[-1]["classes_trained_on"]) == ("sum-min", "0.5718", "1")
    assert f"{100 * float(rows[-1]['accuracy']):.2f}" in first.get_by_role("row").last.inner_text()


def test_the_worked_score_is_the_papers_formula_on_the_papers_network():
    encoder, photos = walkthrough.papers_setfeat(), list(map(as_photo, (QUERIES[0], *EXAMPLES)))
    assert not {"share", "offsets", "mirror"} & encoder.card.architecture.keys()
    sets = encoder.encode(photos)
    expected = dict(
        zip(labels_of(EXAMPLES), similarities(sets[:1], sets[1:])[0].amax(-1).sum(-1).tolist(), strict=True)
    )
    scores = walkthrough.worked_scores(encoder, "sum-min", photos[0], photos[1:], labels_of(EXAMPLES))
    assert {one.label: one.total for one in scores} == pytest.approx(expected, abs=0.005)


def test_the_lambda_table_is_rebuilt_from_a_few_images(dino):
    paths = [path for name in ("bird", "fish", "fruit") for path in sorted((THINGS / "queries" / name).iterdir())[:3]]
    data = Labelled(list(map(as_photo, paths)), labels_of(paths))
    rows = list(rebuild(SIMPLEX_TABLES[1], dino, data, Plan.for_data(data, 1, 20), lambda _: nullcontext()))
    assert (
        rows[-1].result.accuracy.mean > 0.6 and len({row.result.episodes.plan.way for row in rows if row.result}) == 1
    )
