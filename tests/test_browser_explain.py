"""The Saliency, Map and Episodes pages in a real browser."""

import io
import json
import re
import zipfile
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from fewshot.photos.sources import as_photo
from fewshot.tasks.samples import SAMPLES_FOLDER
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import EXAMPLES, QUERIES, THINGS, choose, settle, upload
from pages import downloaded, fill, press, visit


def map_points(page):
    return page.locator(".st-key-map .scatterlayer .point")


def test_saliency(server, page):
    page.goto(f"{server.url}/saliency")
    maps = page.locator(".st-key-mappers img")
    expect(maps).to_have_count(20)
    expect(page.locator(".st-key-overall")).to_contain_text(re.compile(r"leads by \d+\.\d in log-odds"))
    settle(page)
    before = maps.first.get_attribute("src")
    choose(page, "Method", "Attention")
    expect(maps.first).not_to_have_attribute("src", before)
    expect(page.get_by_text("and the rest HiResCAM")).to_be_visible()
    assert len(ElementTree.fromstring(downloaded(page, "Download the sheet")).findall("{*}image")) == 28
    expect(
        page.get_by_text(re.compile(r"from the examples, .* from the names, .* from the other photos"))
    ).to_be_visible()

    press(page, "Choose photo")
    page.get_by_role("dialog").get_by_role("button", name=QUERIES[0].name).click()
    expect(page.locator(".st-key-overall")).to_contain_text(QUERIES[0].name)
    page.reload()
    expect(page.locator(".st-key-overall")).to_contain_text(QUERIES[0].name)
    choose(page, "Method", "Attention")  # SetFeat's own method takes many passes, and test_saliency.py covers it
    choose(page, "Encoder", "setfeat4-64")
    expect(page.get_by_text("Block 4, mapper 4").first).to_be_visible()
    for width in (1440, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        settle(page)
        card, image = page.locator(".st-key-pair_9").bounding_box(), maps.last.bounding_box()
        assert image["x"] + image["width"] <= card["x"] + card["width"] + 1


def test_a_click_on_the_map_shows_the_photo_and_leads_to_its_saliency(server, page):
    page.goto(f"{server.url}/map")
    expect(page.get_by_text("Its nearest neighbours")).to_be_visible()
    expect(map_points(page).first).to_be_visible()  # Plotly is fetched, and draws, after the page has run
    settle(page)
    places = "points => points.map(point => point.getAttribute('transform'))"
    before = map_points(page).evaluate_all(places)
    map_points(page).last.click(force=True)
    selection = page.locator(".st-key-selection")
    expect(selection).to_contain_text("Example of")
    expect(selection.locator("img")).to_have_count(7)
    assert map_points(page).evaluate_all(places) == before
    name = selection.locator("img").first.get_attribute("alt")
    selection.get_by_role("button", name="Saliency").click()
    expect(page.locator(".st-key-overall")).to_contain_text(name)


def test_a_lasso_and_the_other_maps(server, page):
    page.goto(f"{server.url}/map")
    expect(page.get_by_text("Its nearest neighbours")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Lasso Select").click()
    box = page.locator(".st-key-map .nsewdrag").bounding_box()
    corners = [
        (box["x"] + x * box["width"], box["y"] + y * box["height"])
        for x, y in ((0.01, 0.1), (0.99, 0.1), (0.99, 0.9), (0.01, 0.9))
    ]
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner, steps=4)
    page.mouse.up()
    expect(page.get_by_text(re.compile(r"\d+ photos selected"))).to_be_visible()
    press(page, "Confirm their answers")
    expect(page.locator(".st-key-bar")).to_contain_text("Confirmed")
    press(page, "Mappers")
    expect(page.locator(".js-plotly-plot .legend")).to_contain_text("Top left")
    press(page, "Images")
    press(page, "3-D")
    visit(page, "Saliency")
    visit(page, "Map")
    expect(page.get_by_text("Drag to turn the map")).to_be_visible()


def test_episodes_of_the_task(server, page):
    page.goto(f"{server.url}/episodes")
    expect(page.locator(".st-key-accuracy")).to_contain_text("match-sum")
    expect(page.locator(".st-key-confusion")).to_be_visible()
    press(page, "Mappers")
    expect(page.locator(".st-key-top_m")).to_be_visible()
    press(page, "Export")
    assert json.loads(downloaded(page, "Everything, JSON"))["episodes"] == 600
    page.keyboard.press("Escape")
    choose(page, "Encoders", "setfeat4-64")
    page.keyboard.press("Escape")
    press(page, "Run")
    choose(page, "Of", "setfeat4-64, sum-min")
    press(page, "Mistakes")
    expect(page.get_by_text("Mostly taken for").first).to_be_visible()
    press(page, "See why")
    expect(page.get_by_text("Mapper by mapper")).to_be_visible()
    expect(page.get_by_role("textbox", name="Task", exact=True)).to_have_value(re.compile(r"Episode \d+: 5-way 1-shot"))
    visit(page, "Episodes")
    expect(page.locator(".st-key-encoders")).to_contain_text("dinov2-siglip2")


def test_an_uploaded_episode_opens_as_the_task(server, page):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in QUERIES:
            archive.write(path, path.relative_to(THINGS))
        archive.write(next(THINGS.glob("examples/*/*")), "queries/*rare*/1.jpg")
    page.goto(f"{server.url}/episodes")
    expect(page.locator(".st-key-accuracy")).to_be_visible()
    press(page, "Upload")
    upload(page, "episodes", {"things.zip": buffer.getvalue()})
    expect(page.get_by_text("“*rare*” has 1")).to_be_visible()
    page.get_by_text("Leave out the small classes", exact=True).click()
    choose(page, "Encoders", "setfeat4-64")
    page.keyboard.press("Escape")
    page.get_by_role("tab", name="Look at one episode").click()
    expect(page.get_by_text(re.compile(r"\d+ of \d+ right with dinov2-siglip2"))).to_be_visible()
    choose(page, "With", "setfeat4-64, concat")
    expect(page.get_by_text(re.compile(r"\d+ of \d+ right with setfeat4-64, concat"))).to_be_visible()
    press(page, "Open as the current task")
    expect(page.get_by_role("heading", name="Classify", exact=True)).to_be_visible()
    expect(page.get_by_role("textbox", name="Task", exact=True)).to_have_value("Episode 1: 5-way 1-shot, seed 0")


def test_episodes_keep_typed_numbers_and_fit_the_others_to_them(server, page):
    page.goto(f"{server.url}/episodes?encoders=setfeat4-64")
    expect(page.get_by_role("heading", name="5-way 1-shot")).to_be_visible()
    fill(page, "Examples (shot)", 3)
    expect(page.get_by_role("heading", name="5-way 3-shot")).to_be_visible()
    fill(page, "Classes (way)", 3)
    press(page, "Samples")
    fill(page, "Images a class", 4)
    page.reload()
    expect(page.get_by_role("heading", name="3-way 3-shot")).to_be_visible()
    expect(page.get_by_text("1 query a class")).to_be_visible()
    page.get_by_text("The papers' variations").click()
    choose(page, "Only these mappers", "7")
    expect(page.locator(".st-key-accuracy")).to_contain_text("sum-min on mappers 7")
    expect(page.locator(".st-key-accuracy")).to_contain_text("the same answers")


def test_back_from_saliency_is_one_press_and_finds_the_map_as_it_was(server, page):
    page.goto(f"{server.url}/map")
    expect(page.get_by_text("Its nearest neighbours")).to_be_visible()
    page.get_by_role("radio", name="Samples").wait_for()
    press(page, "Samples")
    press(page, "PCA")
    page.locator(".st-key-selection").get_by_role("button", name="Saliency").click()
    expect(page.get_by_text("Mapper by mapper")).to_be_visible()
    settle(page)
    page.go_back()
    expect(page.get_by_text("Its nearest neighbours")).to_be_visible()
    for name in ("Samples", "PCA"):
        expect(page.get_by_role("radio", name=name)).to_be_checked()
    expect(page.get_by_role("textbox", name="Task", exact=True)).to_have_value("Sample: six kinds of thing")


def test_the_photo_outlasts_a_page_switch_a_refresh_and_the_threshold(page, open_task):
    task = Task("Two things", TaskSettings("dinov2-s"))
    paths = [EXAMPLES[0], *sorted(SAMPLES_FOLDER.glob("two-objects/examples/*/*"))[1:3]]
    task.add_examples([as_photo(path, path.name) for path in paths], ["a", "b", "c"])
    open_task(task, "objects?")
    expect(page.get_by_text("Example of b")).to_be_visible()
    page.get_by_text("Settings", exact=True).click()
    page.get_by_role("slider", name="Threshold").press("End")
    expect(page.get_by_role("heading", name="1 object")).to_be_visible()
    expect(page.get_by_text("Example of b")).to_be_visible()
    press(page, "chevron_right")
    visit(page, "Saliency")
    page.reload()
    expect(page.locator(".st-key-overall")).to_contain_text(paths[2].name)
    visit(page, "Objects")
    page.reload()
    expect(page.get_by_text("Example of c")).to_be_visible()


@pytest.mark.parametrize(
    ("examples", "names", "explained"),
    [
        (0, ["bird", "fish"], "Why bird and not fish"),
        (1, [], "Where it differs from bird"),
        (1, ["fish"], "Why bird and not fish"),
    ],
    ids=["names alone", "one class", "mixed"],
)
def test_every_page_works_whatever_the_classes_have(page, open_task, examples, names, explained):
    task, (crow, *birds) = Task("Few"), [as_photo(path, path.name) for path in QUERIES[:3]]
    task.add_examples([as_photo(EXAMPLES[0]), *birds] * examples, ["bird"] * 3 * examples)
    task.add_classes(names)
    task.add_queries([crow, as_photo(SAMPLES_FOLDER / "scenes" / "coffee.jpg", "coffee.jpg")])
    open_task(task)
    page.locator('.tile[data-name="crow.jpg"] .open').click()
    page.get_by_text("Look inside").click()
    expect(page.get_by_role("dialog")).to_contain_text(explained)
    page.get_by_role("dialog").get_by_role("button", name="Saliency").click()
    expect(page.locator(".st-key-overall")).to_contain_text(explained)
    if names:
        press(page, "chevron_right")
        expect(page.locator(".st-key-overall")).to_contain_text(re.compile(r"Why none of these.*likeness to \w+ is -"))
    for name, shown in (
        ("Map", "Its nearest neighbours"),
        ("Objects", "Among the classes"),
        ("Papers", "4. What we add"),
        ("Episodes", "Accuracy by class"),
        ("Train", "New run"),
    ):
        visit(page, name)
        expect(page.get_by_text(shown).first).to_be_visible()
        expect(page.get_by_test_id("stException")).to_have_count(0)
