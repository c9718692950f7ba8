"""What a person says on the pages reaches the task, stays there, and is reported as it happened."""

import re

from playwright.sync_api import expect

from fewshot.photos.sources import WHOLE, as_photo
from fewshot.tasks import file as task_file
from fewshot.tasks import store as task_store
from fewshot.tasks.samples import sample_task
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import EXAMPLES, QUERIES, labels_of, settle, upload, zipped
from pages import classes, downloaded, fill, last_step, press, rename, tile

QUICK = TaskSettings("dinov2-s", refine=True)


def photos(paths):
    return [as_photo(path, path.name) for path in paths]


def pile(paths=QUERIES[:12], examples=()):
    task = Task("Pile", QUICK)
    task.add_examples(photos(examples), labels_of(examples))
    task.add_queries(photos(paths))
    return task


def select(page, path):
    tile(page, path.name).locator(".photo").click()


def move(page, path, typed):
    select(page, path)
    fill(page, "Move to a class…", typed)


def labels(task):
    said = {item.photo.name: item.said or item.said_of_group for item in task.queries}
    return {name: annotation.label for name, annotation in said.items() if annotation}


def test_two_tabs_undo_their_own_steps_and_overwrite_nothing_unseen(page, open_task):
    first, second, third = QUERIES[:3]
    stored = open_task(pile(examples=EXAMPLES[:2]))
    move(page, first, "bird")
    with task_store.edit(stored().id, "Another tab's") as task:
        task.add_queries(photos(QUERIES[-1:]))
        task.teach(task.queries[1:2], "fish")
    press(page, "Undo", twice=True)
    assert labels(stored()) == {second.name: "fish"} and len(stored().queries) == 13

    other = page.context.new_page()
    other.goto(page.url)
    move(other, third, "fish")
    select(page, third)
    press(page, "Confirm")
    expect(page.get_by_text(f"another tab has changed {third.name}")).to_be_visible()
    assert labels(stored()) == {second.name: "fish", third.name: "fish"}
    press(page, "History")
    page.get_by_role("button", name=f"{first.name}: bird", exact=True).click()
    expect(page.locator(".tile.person")).to_have_count(3)


def test_undo_waits_for_its_place_after_a_refresh(page, open_task):
    stored = open_task(pile())
    move(page, QUERIES[0], "bird")
    held = []
    page.route(re.compile(r"/static/js/Html\..*\.js"), lambda route: held.append(route))  # which brings layout.css
    page.reload()
    undo = page.locator(".st-key-undo button").first
    undo.wait_for(state="attached")
    assert held and not undo.is_visible()
    held[0].continue_()
    undo.click(delay=30)
    expect(last_step(page)).to_have_text("Everything is undone.")
    assert not labels(stored())


def test_groups_outlast_undo_and_a_refresh_and_setting_apart_takes_the_label(page, open_task):
    stored, titles = open_task(pile()), page.locator("section h4")
    press(page, "Split", twice=True)
    expect(titles.filter(has_text="·")).to_have_text(["Group 1 · 1", "Group 1 · 2"])
    page.get_by_label("Name this group…").first.press_sequentially("named\n")
    expect(titles.first).to_have_text("named")
    odd = page.locator(".tile").first.get_attribute("data-name")
    tile(page, odd).locator(".photo").click()
    press(page, "Set apart")
    assert labels(stored()) and odd not in labels(stored())
    arrangement = titles.all_inner_texts()
    assert "Set apart" in arrangement

    page.locator(".tile .photo").last.click()
    press(page, "Remove")
    press(page, "Undo")
    page.reload()
    expect(titles).to_have_text(arrangement)
    page.locator("section", has=page.get_by_role("heading", name="Set apart")).last.get_by_text("Ungroup").click()
    expect(titles.filter(has_text="Set apart")).to_have_count(0)


def test_naming_a_group_leaves_the_photo_that_was_labelled_by_itself(page, open_task):
    task = pile(QUERIES[:4])
    task.group(task.queries, "Mixed")
    task.teach(task.queries[:1], None)
    stored = open_task(task)
    for name in ("first", "second"):
        fill(page, "Name this group…", name)
        assert list(labels(stored()).values()) == [None, name, name, name]
    expect(page.get_by_text("3 named with their group")).to_be_visible()


def test_removing_and_leaving_to_the_model_touch_only_the_pile(page, server, open_task):
    stored = open_task(pile([EXAMPLES[0], *QUERIES[:2]], EXAMPLES[:2]))
    move(page, EXAMPLES[0], "bird")
    tile(page, EXAMPLES[0].name).locator(".photo").dblclick()
    press(page, "Leave it to the model")
    move(page, QUERIES[0], "bird")
    select(page, QUERIES[0])
    press(page, "Remove")
    assert [item.photo.name for item in stored().annotated] == [path.name for path in EXAMPLES[:2]]

    for button in ("History", "Forget the history", "Forget it for good"):
        assert stored().history.past
        press(page, button)
    on_disk = {path.name for path in server.home.glob(f"tasks/{stored().id}/images/*")}
    assert on_disk == {photo.digest for photo in photos([*EXAMPLES[:2], QUERIES[1]])}


def test_half_typed_names_make_no_class(page, open_task):
    task = pile()
    task.add_classes(["shirt", "apple juice"])
    stored, box = open_task(task), page.get_by_label("Move to a class…")
    for path, typed in zip(QUERIES, ["shir", "none of these"], strict=False):
        move(page, path, typed)
    fill(page, "Add to", "shir")
    expect(page.get_by_label("Add to", exact=True)).to_have_attribute("placeholder", "shirt")

    move(page, QUERIES[2], "apple")  # which may be a class of its own, so the box asks
    expect(page.get_by_role("option")).to_have_text(["apple juice", "New class “apple”"])
    for field in (box, page.get_by_label("Type class names", exact=True)):
        field.fill("ねこ")
        field.dispatch_event("keydown", {"key": "Enter", "keyCode": 229, "isComposing": True})
        field.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
        field.evaluate("box => box.dispatchEvent(new InputEvent('input', {inputType: 'insertReplacementText'}))")
        settle(page)
        expect(field).to_have_value("ねこ")
        field.fill("")
    assert stored().classes == ["shirt", "apple juice"]
    assert labels(stored()) == {QUERIES[0].name: "shirt", QUERIES[1].name: None}


def test_back_takes_back_a_skip_and_only_answers_from_there(page, open_task):
    stored, photo = open_task(pile([]), "?view=What+next&"), page.locator("img.photo")
    upload(page, "queries", QUERIES[:8])
    expect(page.get_by_role("button", name="Back")).to_be_disabled()
    names = []
    for keys in ("bird\n", None):
        names.append(photo.get_attribute("alt"))
        page.keyboard.type(keys) if keys else page.keyboard.press("ArrowRight")
        expect(photo).not_to_have_attribute("alt", names[-1])
    for name, left in ((names[1], 1), (names[0], 0)):
        page.keyboard.press("ArrowLeft")
        expect(photo).to_have_attribute("alt", name)
        assert len(labels(stored())) == left
    expect(page.get_by_role("button", name="Back")).to_be_disabled()


def test_uploads_are_read_one_by_one_and_counted_as_they_were_added(page, open_task):
    data = {path.parent.name: path.read_bytes() for path in EXAMPLES}
    birds = zipped({f"{part}/{name}/1.jpg": data[name] for part, name in (("train", "bird"), ("train", "fish"))})
    plants = {f"train/{name}/1.jpg": data[name] for name in ("flower", "fruit")}
    plants = zipped(plants | {"test/fruit/2.jpg": QUERIES[0].read_bytes()})
    stored = open_task(pile([]))
    upload(page, "examples", {"animals.zip": birds, "plants.zip": plants, "guitar.jpg": data["guitar"]})
    expect(last_step(page)).to_have_text("Added 5 examples and 1 photo")
    assert sorted(stored().classes) == ["bird", "fish", "flower", "fruit", "guitar"]
    expect(page.locator(".st-key-added_report")).to_contain_text("test part")

    upload(
        page, "examples", {"guitar.jpg": data["guitar"], "twin.jpg": data["fish"], "new.jpg": QUERIES[1].read_bytes()}
    )
    expect(last_step(page)).to_have_text("Added 1 example")
    expect(page.locator(".st-key-added_report")).to_contain_text("Found 1 class")
    press(page, "Undo")
    expect(page.locator(".st-key-added_report")).to_have_count(0)
    for paths in (QUERIES[2:4], QUERIES[2:5]):
        upload(page, "queries", paths)
    expect(page.get_by_text("Left out 2 photos")).to_be_visible()
    expect(last_step(page)).to_have_text("Added 1 photo")
    rename(page, "fruit", "flower")
    expect(last_step(page)).to_have_text("Merged fruit into flower")
    press(page, "New")
    expect(page.get_by_text("Left out 2 photos")).to_be_hidden()


def test_a_sorted_zip_comes_back_as_it_was_meant(page, open_task):
    task = pile(QUERIES[:3])
    task.teach(task.queries[:1], "a/b", is_new=True)
    task.teach(task.queries[1:2], None)
    open_task(task)
    press(page, "Download")
    archive = downloaded(page, "Photos sorted by label")
    stored = open_task(pile([]))
    upload(page, "examples", {"sorted.zip": archive})
    expect(classes(page)).to_have_text(["a/b"])
    expect(page.locator(".st-key-classes")).to_contain_text("None of these 1")
    assert [len(part) for part in (stored().examples, stored().strangers, stored().queries)] == [1, 1, 1]


def test_a_file_opens_as_it_is_and_no_search_follows_it(page, open_task):
    packed = {"name": "a.fewshot", "mimeType": "a/b", "buffer": task_file.pack_task(pile(QUERIES[:4]))}
    open_task(pile())
    for _ in range(2):
        fill(page, "Search", QUERIES[0].name)
        page.locator(".st-key-task_list button").click()
        page.get_by_role("dialog").locator("input[type=file]").set_input_files(packed)
        expect(page.locator(".tile")).to_have_count(4)
        expect(page.get_by_label("Search", exact=True)).to_have_value("")
        select(page, QUERIES[3])
        press(page, "Remove")
        expect(last_step(page)).to_have_text("Removed 1 photo")


def test_a_box_reaches_a_photo_labelled_in_the_pile_and_the_whole_photo_stays_whole(page, open_task):
    task, sample = Task("Two objects"), sample_task("two-objects")
    task.add_queries([item.photo for item in sample.examples])
    for query, example in zip(task.queries, sample.examples, strict=True):
        task.teach([query], example.label, is_new=True)
    stored = open_task(task, f"objects?photo={task.queries[0].id}&")
    expect(page.locator(".st-key-candidate_1")).to_be_visible()
    expect(page.get_by_text("picked the bright part")).to_be_hidden()
    page.locator(".st-key-candidate_1 button").last.click()
    expect(page.get_by_text("Only the bright part counts now")).to_be_visible()
    assert stored().examples[0].photo.box not in (None, WHOLE)
    press(page, "Use the whole photo")
    expect(page.get_by_text("The whole photo counts")).to_be_visible()
    expect(page.locator(".chosen")).to_be_hidden()


def test_the_map_confirms_what_it_prints(page, open_task):
    task = pile([], EXAMPLES[:2])
    birds = [path for path in QUERIES if path.parent.name == "bird"][:3]
    task.add_queries(photos(birds), ["fish"] * 3)  # from a wrong folder
    stored = open_task(task, "map?map_layout=PCA&")
    page.locator('.modebar-btn[data-title="Box Select"]').click()
    area = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(area["x"] + 2, area["y"] + 2)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] - 2, area["y"] + area["height"] - 2, steps=4)
    page.mouse.up()
    expect(page.get_by_text("5 photos selected")).to_be_visible()
    settle(page)
    printed = page.locator(".st-key-selection").get_by_test_id("stCaptionContainer").all_inner_texts()
    press(page, "Confirm their answers")
    saved = [item.label or "None of these" for item in (*stored().given_examples(), *stored().queries)]
    assert "bird" in saved[2:] and sorted(one for one in printed if not one.startswith("really")) == sorted(saved)


def test_trips_from_a_data_sets_map_to_saliency_store_one_task(page, server, open_task):
    stored = open_task(pile([]), "map?map_source=Samples&map_layout=PCA&")
    before = len(task_store.list_tasks())
    for number in (10, 11):
        page.goto(f"{server.url}/map?map_source=Samples&map_layout=PCA&task={stored().id}")
        box = page.get_by_role("combobox", name="Or find a photo")
        box.click()
        box.fill(f"#{number}")
        option = page.get_by_role("option", name=re.compile(f"#{number}$"))
        name = option.inner_text().partition(" (")[0]
        option.click()
        settle(page)
        page.locator(".st-key-selection").get_by_role("button", name="Saliency").click()
        page.get_by_text("The model's answer").wait_for()
        assert task_store.list_tasks()[0].task.queries[-1].photo.name == name
    assert len(task_store.list_tasks()) == before + 1
