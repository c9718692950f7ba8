"""The Saliency, Map and Episodes pages in a real browser."""

import io
import json
import re
import zipfile
from xml.etree import ElementTree

from playwright.sync_api import expect

from helpers import QUERIES, THINGS, choose, settle, upload
from pages import downloaded, press, visit


def map_points(page):
    return page.locator(".st-key-map .scatterlayer .point")


def test_saliency(server, page):
    page.goto(f"{server.url}/saliency")
    maps = page.locator(".st-key-mappers img")
    expect(maps).to_have_count(20)
    expect(page.locator(".st-key-overall")).to_contain_text(re.compile(r"leads by 0\.\d+"))
    settle(page)
    before = maps.first.get_attribute("src")
    choose(page, "Method", "Attention")
    expect(maps.first).not_to_have_attribute("src", before)
    expect(page.get_by_text("Made with HiResCAM")).to_be_visible()
    assert len(ElementTree.fromstring(downloaded(page, "Download the sheet")).findall("{*}image")) == 25
    expect(
        page.get_by_text(re.compile(r"from the examples, .* from the names, .* from the other photos"))
    ).to_be_visible()
    page.set_viewport_size({"width": 1280, "height": 800})
    settle(page)
    card, image = (
        one.bounding_box() for one in (page.locator(".st-key-mappers [data-testid=stColumn]").first, maps.nth(1))
    )
    assert image["x"] + image["width"] <= card["x"] + card["width"]

    press(page, "Choose photo")
    page.get_by_role("dialog").get_by_role("button", name=QUERIES[0].name).click()
    expect(page.locator(".st-key-overall")).to_contain_text(QUERIES[0].name)
    page.reload()
    expect(page.locator(".st-key-overall")).to_contain_text(QUERIES[0].name)
    choose(page, "Method", "Attention")  # SetFeat's own method takes many passes, and test_saliency.py covers it
    choose(page, "Encoder", "setfeat4-64")
    expect(page.get_by_text("Block 4, mapper 4").first).to_be_visible()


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
    page.get_by_role("tab", name="Look at one episode").click()
    expect(page.get_by_text(re.compile(r"\d+ of \d+ right with dinov2-siglip2"))).to_be_visible()
    press(page, "Open as the current task")
    expect(page.get_by_role("heading", name="Classify", exact=True)).to_be_visible()
    expect(page.get_by_role("textbox", name="Task", exact=True)).to_have_value("Episode 1: 5-way 1-shot, seed 0")


def test_the_papers_page_leads_to_a_rebuilt_table(server, page):
    page.goto(f"{server.url}/papers")
    lines = page.locator(".st-key-match_lines .js-line")
    expect(lines).to_have_count(10)
    press(page, "min-min")
    expect(lines).to_have_count(1)
    press(page, "Rebuild")
    expect(page.locator(".st-key-table_0").get_by_role("row").last).to_contain_text(
        re.compile(r"57\.18\s*\d+\.\d+ ± \d")
    )
    press(page, "The simplex method")
    expect(page.get_by_text("Each dot is a random crop")).to_be_visible()
