import csv
from pathlib import Path

from playwright.sync_api import expect

from helpers import EXAMPLES, THINGS, Server, choose, settle, upload

PHOTO = {path.parent.name: path.read_bytes() for path in EXAMPLES}
QUERY = {"one.jpg": THINGS / "queries/fish/clownfish.jpg", "two.jpg": THINGS / "queries/guitar/guitar2.jpg"}


def card(page, name):
    return page.locator('.st-key-gallery [class*="st-key-card_"]').filter(has_text=name)


def start_task(page, url):
    page.goto(url)
    page.get_by_role("button", name="Start with your own photos").click()
    expect(page.get_by_text("Add examples of at least two classes")).to_be_visible()


def test_upload_read_labels_refresh_and_restart(page, home):
    with Server(home) as server:
        start_task(page, server.url)
        upload(page, "examples", {"fish.jpg": PHOTO["fish"], "guitar.jpg": PHOTO["guitar"], "bad.jpg": b"<html>"})
        expect(page.get_by_text("bad.jpg: not an image")).to_be_visible()
        upload(page, "queries", {name: path.read_bytes() for name, path in QUERY.items()})

        def check():
            expect(card(page, "one.jpg").locator("strong")).to_have_text("fish")
            expect(card(page, "two.jpg").locator("strong")).to_have_text("guitar")

        check()
        choose(page, "Metric", "match-sum")
        page.get_by_role("link", name="Objects").click()
        settle(page)
        page.reload()
        settle(page)
        page.get_by_role("link", name="Classify").first.click()
        check()
        address = page.url
        server.kill()
        server.start()
        page.goto(address)
        check()
        expect(page.get_by_role("combobox", name="Metric")).to_have_value("match-sum")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
            page.get_by_role("button", name="Answers as CSV").click()
        rows = csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
        assert [(row["file"], row["label"]) for row in rows] == [("one.jpg", "fish"), ("two.jpg", "guitar")]


def test_names_stay_text(page, server):
    name = "![x](a) <b>*z* :smile: :red[y] www.example.org $a$"
    start_task(page, server.url)
    upload(page, "examples", {f"{name}.jpg": PHOTO["fish"], "b.jpg": PHOTO["guitar"], "twin.jpg": PHOTO["guitar"]})
    expect(page.get_by_text("is the same image as")).to_be_visible()
    upload(page, "queries", {f"{name}.jpg": QUERY["one.jpg"].read_bytes()})
    label = card(page, "example").locator("strong")
    assert label.inner_text().replace("\u2060", "") == name
    assert label.locator("*").count() == 0


def test_folder_camera_rename_remove_and_the_heatmap(page, server):
    start_task(page, server.url)
    page.locator(".st-key-example_source").get_by_text("Folder").click()
    upload(page, "examples", THINGS / "examples")
    classes = page.locator(".st-key-classes strong")
    expect(classes).to_have_text(sorted(PHOTO))
    settle(page)
    page.locator(".st-key-edit_bird button").click()
    page.get_by_label("Class name", exact=True).fill("crow")
    page.get_by_role("button", name="Rename").click()
    expect(classes.first).to_have_text("crow")
    settle(page)
    page.locator(".st-key-edit_fish button").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.get_by_role("button", name="Remove", exact=True)).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.get_by_text("Empty, so left out")).to_be_visible()

    page.locator(".st-key-query_source").get_by_text("Camera").click()
    page.wait_for_function("document.querySelector('video')?.readyState === 4")
    page.get_by_role("button", name="Take Photo").click()
    card(page, "camera").get_by_role("button", name="Open").click()
    expect(page.locator(".st-key-heatmap .heatmap-label")).to_have_count(100)
    expect(page.locator(".st-key-verdicts")).to_contain_text("concat")


def test_two_browsers_keep_each_others_work_and_can_delete(page, server):
    start_task(page, server.url)
    upload(page, "examples", {"first.jpg": PHOTO["fish"]})
    expect(page.locator(".st-key-classes")).to_contain_text("first")
    other = page.context.new_page()
    other.goto(page.url)
    upload(other, "examples", {"second.jpg": PHOTO["bird"]})
    expect(other.locator(".st-key-classes")).to_contain_text("second")
    upload(page, "examples", {"third.jpg": PHOTO["fruit"]})
    expect(page.locator(".st-key-classes strong")).to_have_text(["first", "second", "third"])

    task_id = page.url.partition("task=")[2]
    other.goto(server.url)
    expect(other.locator(".st-key-classes")).to_contain_text("guitar")
    settle(other)
    other.locator(".st-key-task_list button").click()
    other.locator(f".st-key-task_{task_id}").get_by_role("button", name="Delete").click()
    other.get_by_role("button", name="Delete for good").click()
    expect(other.get_by_role("dialog")).to_have_count(0)
    assert not (server.home / "tasks" / task_id).exists()
    page.reload()
    expect(page.get_by_text("That task no longer exists")).to_be_visible()


def test_offline_offers_the_bundled_encoder_and_a_shared_server_lists_no_tasks(page, server, tmp_path):
    start_task(page, server.url)
    upload(page, "examples", {"private.jpg": PHOTO["fish"]})
    expect(page.locator(".st-key-classes")).to_contain_text("private")
    hosts = ("--server.allowedHosts=localhost", "--server.allowedHosts=photos.example")
    with Server(server.home, *hosts, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)) as offline:
        page.goto(offline.url)
        expect(page.get_by_text("can't be downloaded")).to_be_visible()
        page.locator(".st-key-task_list button").click()
        expect(page.get_by_text("None yet.")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Use setfeat12").click()
        expect(page.locator(".st-key-gallery")).to_contain_text("flower")


def test_none_of_these_teaching_and_taking_the_task_away(page, server):
    start_task(page, server.url)
    upload(page, "examples", {"fish.jpg": PHOTO["fish"], "guitar.jpg": PHOTO["guitar"]})
    expect(page.get_by_text("Ready. Drop photos above")).to_be_visible()
    upload(page, "queries", {"one.jpg": QUERY["one.jpg"].read_bytes(), "stranger.jpg": PHOTO["fruit"]})
    expect(page.locator(".st-key-card_0")).to_contain_text("stranger.jpg")
    expect(card(page, "stranger.jpg").locator("strong")).to_have_text("None of these")

    card(page, "one.jpg").get_by_role("button", name="guitar").click()
    expect(page.get_by_text("1 looks mislabelled")).to_be_visible()
    page.get_by_role("button", name="Undo").click()
    card(page, "one.jpg").get_by_role("button", name="✓").click()
    expect(page.get_by_text("2 of 2 right when left out")).to_be_visible()

    settle(page)
    page.get_by_role("button", name="Download").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="The task as one file").click()
    start_task(page, server.url)
    page.locator(".st-key-task_list button").click()
    page.get_by_role("dialog").locator("input[type=file]").set_input_files(download.value.path())
    expect(page.locator(".st-key-classes")).to_contain_text("2 examples")
    expect(card(page, "stranger.jpg")).to_be_visible()
