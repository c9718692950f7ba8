import re

from playwright.sync_api import expect

from fewshot.photos.sources import as_photo
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import EXAMPLES, settle
from pages import fill, press


def test_a_drawn_box_changes_an_answer_and_everything_outlasts_a_refresh(page, server):
    page.goto(f"{server.url}/?task=two-objects")
    settle(page)
    page.get_by_text("Use the class names").click()
    press(page, "Several objects?")
    expect(page.locator('[class*="st-key-candidate_"]')).to_have_count(6)
    expect(page.get_by_text("Example of bird")).to_be_visible()
    settle(page)
    bird = page.locator(".frame .box").nth(1).bounding_box()  # beside a larger flower
    page.mouse.move(bird["x"] + 2, bird["y"] + 2)
    page.mouse.down()
    page.mouse.move(bird["x"] + bird["width"] - 2, bird["y"] + bird["height"] - 2, steps=3)
    page.mouse.up()
    expect(page.get_by_text(re.compile(r"\.jpg: .* → ")).first).to_be_visible()

    press(page, "3")
    page.reload()
    expect(page.get_by_role("heading", name="3 objects")).to_be_visible()
    expect(page.locator(".chosen")).to_be_visible()
    seen = set()
    for _ in range(3):
        before = page.get_by_text("Example of").inner_text()
        page.get_by_role("button", name="Next example with several objects").click()  # without waiting for outlines
        expect(page.get_by_text("Example of")).not_to_have_text(before)
        seen.add(page.get_by_text("Example of").inner_text())
        expect(page.get_by_role("radio", name="Auto")).to_be_checked()
    assert len(seen) == 3


def test_a_query_is_cropped_by_a_name_and_the_papers_switch_keeps_settings(page, server, open_task):
    page.goto(f"{server.url}/objects")
    expect(page.get_by_text("To classify: astronaut.jpg")).to_be_visible()
    fill(page, "Or type what it is", "helmet")
    expect(page.locator(".chosen")).to_be_visible()
    frame, box = (page.locator(name).bounding_box() for name in (".frame", ".chosen"))
    assert box["width"] * box["height"] < 0.4 * frame["width"] * frame["height"]
    press(page, "Undo")
    expect(page.locator(".chosen")).to_be_hidden()
    task = Task("Few crops", TaskSettings("setfeat4-64", simplex={"crops": 16}))
    task.add_queries([as_photo(EXAMPLES[0])])
    open_task(task, "objects?")
    page.get_by_text("Settings", exact=True).click()
    fill(page, "Seed", 7)
    for _ in range(2):
        page.get_by_text("The paper's settings").click()
        settle(page)
        expect(page.get_by_label("Seed", exact=True)).to_have_value("7")
