"""What the browser tests do on the pages."""

from playwright.sync_api import expect

from helpers import settle


def tile(page, name):
    return page.locator(f'.tile[data-name$="{name}"]')


def answer_is(page, name, answer):
    expect(tile(page, name)).to_have_attribute("data-answer", answer)


def press(page, name, twice=False):
    settle(page)
    radio = page.get_by_role("radio", name=name, exact=True)
    found = radio if radio.count() else page.get_by_role("button", name=name).first
    found.click(click_count=1 + twice, delay=30)
    settle(page)


def fill(page, label, value):
    box = page.get_by_label(label, exact=True)
    box.fill(str(value))
    box.press("Enter")
    settle(page)


def visit(page, name):
    settle(page)
    page.get_by_role("link", name=name).first.click()
    page.get_by_role("heading", name=name, level=1).wait_for()
    settle(page)


def downloaded(page, name):
    with page.expect_download() as waiting:
        page.get_by_role("button", name=name).click()
    return waiting.value.path().read_bytes()


def start_task(page, url):
    page.goto(f"{url}/?task=new")
    page.get_by_text("Drop the photos that you want sorted").wait_for()


def classes(page):
    return page.locator(".st-key-classes strong")


def rename(page, old, new):
    settle(page)
    page.locator(f".st-key-edit_{old} button").first.click()
    page.get_by_label("Class name", exact=True).fill(new)
    press(page, "Save")


def last_step(page):
    """The bar's words for the latest change."""
    return page.locator(".st-key-bar").get_by_test_id("stCaptionContainer").last
