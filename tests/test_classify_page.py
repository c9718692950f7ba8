import io
import zipfile
from pathlib import Path

from playwright.sync_api import expect

from fewshot.classifier.model import Model
from fewshot.encoders.registry import trained_folder
from fewshot.photos.sources import as_photo
from fewshot.tasks import store as task_store
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import EXAMPLES, QUERIES, THINGS, Server, choose, noise, rows_of, saved, settle, upload, zipped
from pages import answer_is, classes, downloaded, fill, press, rename, start_task, tile, visit

PHOTO = {path.parent.name: path.read_bytes() for path in EXAMPLES}
QUERY = {
    "one.jpg": (THINGS / "queries/fish/clownfish.jpg").read_bytes(),
    "two.jpg": (THINGS / "queries/guitar/guitar2.jpg").read_bytes(),
}


def test_upload_read_labels_refresh_and_restart(page, home):
    with Server(home) as server:
        start_task(page, server.url)
        page.get_by_text("Fastest").click()
        upload(page, "examples", {"fish.jpg": PHOTO["fish"], "guitar.jpg": PHOTO["guitar"], "bad.jpg": b"<html>"})
        expect(page.get_by_text("bad.jpg: not an image")).to_be_in_viewport()
        upload(page, "queries", QUERY)
        choose(page, "Metric", "match-sum")
        visit(page, "Train")
        page.reload()
        settle(page)
        page.go_back()
        answer_is(page, "one.jpg", "fish")
        assert "task=" in page.url
        server.kill()
        server.start()
        page.reload()
        answer_is(page, "two.jpg", "guitar")
        page.get_by_text("For researchers").click()
        expect(page.get_by_role("combobox", name="Metric")).to_have_value("match-sum")


def test_names_stay_text(page, server):
    name = "![x](a) <b>*z* :smile: :red[y] www.example.org $a$"
    start_task(page, server.url)
    upload(page, "examples", {f"{name}.jpg": PHOTO["fish"], "b.jpg": PHOTO["guitar"], "twin.jpg": PHOTO["guitar"]})
    expect(page.get_by_text("is the same image as")).to_be_visible()
    upload(page, "queries", {f"{name}.jpg": QUERY["one.jpg"]})
    for label in (page.locator("section h4"), classes(page).filter(has_text="example")):
        assert label.inner_text().replace("\u2060", "") == name
        assert label.locator("*").count() == 0


def test_a_folder_a_snapshot_and_the_look_inside(page, server):
    start_task(page, server.url)
    page.locator(".st-key-example_source").get_by_text("Folder").click()
    upload(page, "examples", THINGS / "examples")
    expect(classes(page)).to_have_text(sorted(PHOTO))
    page.locator(".st-key-query_source").get_by_text("Camera").click()
    page.wait_for_function("document.querySelector('video')?.readyState === 4")
    press(page, "Take Photo")
    page.locator(".tile .open").click()
    page.get_by_text("Look inside").click()
    expect(page.locator(".st-key-heatmap .heatmap-label")).to_have_count(100)
    expect(page.locator(".st-key-verdicts")).to_contain_text("concat")


def test_add_to_stays_and_another_reading_is_offered(page, server):
    start_task(page, server.url)
    settle(page)
    fill(page, "Add to", "pet")
    upload(page, "examples", {"0001.jpg": PHOTO["fish"]})
    rename(page, "pet", "animal")
    visit(page, "Train")
    visit(page, "Classify")
    upload(page, "examples", {"0002.jpg": PHOTO["bird"]})
    expect(page.locator(".st-key-classes")).to_contain_text("animal 2")

    start_task(page, server.url)
    upload(page, "examples", dict(zip(["a.0.jpg", "a.1.jpg", "b.0.jpg", "b.1.jpg"], PHOTO.values(), strict=False)))
    expect(classes(page)).to_have_count(4)
    press(page, "Read it that way")
    expect(classes(page)).to_have_text(["a", "b"])


def test_a_drop_during_the_check_of_another_is_kept(page, server, tmp_path):
    start_task(page, server.url)
    page.get_by_text("Offline").click()
    large = saved(noise(0, (2500, 2500)), "PNG", compress_level=0)
    (tmp_path / "many.zip").write_bytes(zipped({f"{number}.png": large + bytes(number) for number in range(2)}))
    upload(page, "queries", tmp_path / "many.zip")
    box = page.locator("[class*='st-key-queries_slot_']:visible input[type=file]")
    for number in range(3):
        box.set_input_files({"name": f"late {number}.png", "mimeType": "image/png", "buffer": saved(noise(number))})
        page.wait_for_timeout(200)
    expect(page.get_by_text("5 photos ·")).to_be_visible()


def test_a_second_tab_loses_nothing_and_brings_nothing_back(page, server):
    start_task(page, server.url)
    upload(page, "examples", {"fish.jpg": PHOTO["fish"], "guitar.jpg": PHOTO["guitar"]})
    upload(page, "queries", QUERY)
    answer_is(page, "one.jpg", "fish")
    other = page.context.new_page()
    other.goto(page.url)
    rename(other, "fish", "trout")
    tile(page, "one.jpg").locator(".photo").click()
    press(page, "Confirm")
    expect(page.get_by_text("has been renamed or removed")).to_be_visible()
    expect(classes(page)).to_have_text(["trout", "guitar"])

    task_id = page.url.partition("task=")[2]
    other.locator(".st-key-task_list button").click()
    other.locator(f".st-key-task_{task_id}").get_by_role("button", name="Delete").click()
    press(other, "Delete for good", twice=True)
    assert not (server.home / "tasks" / task_id).exists()
    page.reload()
    expect(page.get_by_text("That task no longer exists")).to_be_visible()


def test_offline_offers_the_bundled_encoder_and_a_forwarded_visitor_sees_no_tasks(page, home, tmp_path):
    task_store.create(Task("Private"))
    page.set_extra_http_headers({"X-Forwarded-For": "192.0.2.1"})
    with Server(home, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)) as offline:
        page.goto(offline.url)
        expect(page.get_by_text("can't be downloaded").first).to_be_visible()
        page.locator(".st-key-task_list button").click()
        expect(page.get_by_text("None yet.")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Use the offline").click()
        expect(page.locator(".tile")).to_have_count(31)


def test_confirming_a_refusal_and_taking_everything_away(page, server):
    start_task(page, server.url)
    upload(page, "examples", {"fish.jpg": PHOTO["fish"], "guitar.jpg": PHOTO["guitar"]})
    upload(page, "queries", QUERY | {"stranger.jpg": PHOTO["fruit"]})
    answer_is(page, "stranger.jpg", "None of these")
    for name in ("one.jpg", "stranger.jpg"):
        tile(page, name).locator(".photo").click()
    press(page, "Confirm")
    press(page, "Download")
    rows = rows_of(downloaded(page, "Answers as CSV").decode())
    assert [(row["answer"], row["labelled_by"]) for row in rows] == [
        ("fish", "person"),
        ("None of these", "person"),
        ("guitar", "model"),
    ]
    packed = downloaded(page, "The task as one file")
    start_task(page, server.url)
    page.locator(".st-key-task_list button").click()
    page.get_by_role("dialog").locator("input[type=file]").set_input_files(
        {"name": "a.fewshot", "mimeType": "a/b", "buffer": packed}
    )
    expect(page.locator(".st-key-classes")).to_contain_text("fish 2")
    answer_is(page, "stranger.jpg", "None of these")


def test_a_pile_is_sorted_from_nothing_by_keyboard(page, server):
    truth = {path.name: path.parent.name for path in QUERIES}
    start_task(page, server.url)
    upload(page, "queries", QUERIES)
    expect(page.locator(".tile")).to_have_count(len(QUERIES))
    press(page, "What next")
    photo = page.locator("img.photo")
    for keys in (["ArrowRight"], *[None] * 8):
        name = photo.get_attribute("alt")
        page.keyboard.type("" if keys else truth[name])
        page.keyboard.press(keys[0] if keys else "Enter")
        expect(photo).not_to_have_attribute("alt", name)
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_text("You have labelled 7 of")).to_be_visible()
    press(page, "Spot check")
    page.get_by_label("Class", exact=True).press_sequentially(truth[photo.get_attribute("alt")] + "\n")
    expect(page.locator(".st-key-estimate")).to_contain_text("from 1 photo drawn at random")

    press(page, "Photos")
    tiles = page.locator(".tile")
    names = tiles.evaluate_all("all => all.map(one => one.dataset.name)")
    tiles.nth(0).locator(".photo").click()
    tiles.nth(4).locator(".photo").click(modifiers=["Shift"])
    fill(page, "Move to a class…", "other")
    expect(page.locator('.tile.person[data-answer="other"]')).to_have_count(5)
    assert tiles.evaluate_all("all => all.map(one => one.dataset.name)") == names
    page.reload()
    press(page, "Undo")
    expect(page.locator('.tile[data-answer="other"]')).to_have_count(0)
    press(page, "Download")
    places = zipfile.ZipFile(io.BytesIO(downloaded(page, "Photos sorted by label"))).namelist()
    assert sorted(Path(place).name for place in places) == sorted([*truth, "answers.csv"])
    assert sum(truth.get(Path(place).name) == Path(place).parent.name for place in places) >= len(truth) - 4


def test_a_large_task_shows_a_click_first_and_its_new_answers_after(page, server, coarse, monkeypatch):
    monkeypatch.setenv("FEWSHOT_HOME", str(server.home))
    coarse.checkpoint.save(trained_folder() / "coarse.safetensors")
    task = Task("Large", settings=TaskSettings("coarse", keep=1))
    photos = [as_photo(noise(seed), f"{seed}.png") for seed in range(312)]
    task.add_examples(photos[:2], ["a", "b"])
    task.add_queries(photos[2:])
    page.goto(f"{server.url}/?task={(task_id := task_store.create(task).id)}")
    first, second = (page.locator(".tile .photo").nth(index) for index in (0, 1))
    first.click()
    page.get_by_role("button", name="Confirm").click()
    second.click()
    expect(page.locator(".tile.person")).to_have_count(1)
    settle(page)
    expect(second).to_have_attribute("aria-pressed", "true")
    task = task_store.load(task_id)
    expected = {one.name: one.label for one in Model.from_task(task).answers([item.photo for item in task.queries])}
    shown = page.locator(".tile:not(.person)").evaluate_all(
        "all => all.map(one => [one.dataset.name, one.dataset.answer])"
    )
    assert len(shown) > 90 and dict(shown).items() <= expected.items()
