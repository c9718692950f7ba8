import csv
import io
import re

from playwright.sync_api import expect

from dots import dots
from fewshot.photos.sources import as_photo
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import saved, settle
from pages import downloaded, fill, press


def place(page, x, y):
    frame = page.locator(".frame").bounding_box()
    return frame["x"] + x * frame["width"], frame["y"] + y * frame["height"]


def drag(page, x0, y0, x1, y1):
    page.mouse.move(*place(page, x0, y0))
    page.mouse.down()
    page.mouse.move(*place(page, x1, y1), steps=2)
    page.mouse.up()


def middle(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def wait_for_results(page):
    settle(page)
    expect(page.locator(".st-key-finding")).to_have_count(0)
    settle(page)


def test_two_marked_photos_and_a_correction_give_the_counts_that_are_downloaded(page, open_task):
    """Over eight things a photo, so that no time goes on trying SAM's outlines."""
    scenes = {f"{seed}.png": dots(seed, discs, 4) for seed, discs in enumerate([5, 5, 2, 6])}
    task = Task("Dots", TaskSettings("setfeat4-64"))
    task.add_queries([as_photo(saved(image), name) for name, (image, _) in scenes.items()])
    stored = open_task(task, "find?")
    fill(page, "What to find", "disc, square")
    expect(page.get_by_text("has no box")).to_be_visible()

    def open_photo(name):
        page.locator(f'.tile[data-name="{name}"]').click()
        expect(page.locator(".frame img")).to_have_attribute("alt", name)
        wait_for_results(page)

    for name in ("0.png", "1.png"):
        open_photo(name)
        for label, box in scenes[name][1]:
            page.keyboard.press("1" if label == "disc" else "2")
            drag(page, *box)
        expect(page.locator(".frame .box:not(.guess)")).to_have_count(9)
        page.get_by_role("button", name="Done").dblclick()
        expect(page.locator(".frame img")).not_to_have_attribute("alt", name)
        wait_for_results(page)
    assert len(stored().completed) == 2

    open_photo("2.png")
    tile, things = page.locator('.tile[data-name="2.png"]'), scenes["2.png"][1]
    expect(tile).to_contain_text("disc × 2, square × 4")
    page.mouse.click(*place(page, *middle(things[0][1])))
    page.keyboard.press("2")
    page.mouse.click(*place(page, *middle(things[1][1])))
    page.keyboard.press("Delete")
    expect(tile).to_have_attribute("data-counts", "square\u00a0×\u00a05")
    press(page, "Undo")
    page.reload()
    expect(tile).to_contain_text("disc × 1, square × 5")
    wait_for_results(page)

    press(page, "Download")
    table = csv.DictReader(io.StringIO(downloaded(page, "Counts as CSV").decode("utf-8-sig")))
    counts = {row["file"]: [int(row["disc"]), int(row["square"])] for row in table}
    tiles = {one.get_attribute("data-name"): one.get_attribute("data-counts") for one in page.locator(".tile").all()}
    assert counts == {name: list(map(int, re.findall(r"\d+", text))) for name, text in tiles.items()}
    assert counts == {"0.png": [5, 4], "1.png": [5, 4], "2.png": [1, 5], "3.png": [6, 4]}
    page.keyboard.press("Escape")
    fill(page, "At least", 10)
    expect(page.locator(".tile")).to_have_count(1)

    page.mouse.click(*place(page, *middle(things[2][1])))
    page.get_by_role("button", name="Why?").click()
    expect(page.get_by_text("This is a box from the Find page")).to_be_visible()
    expect(page.get_by_text("The model's answer")).to_contain_text("square")
