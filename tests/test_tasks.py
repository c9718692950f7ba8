import threading

import pytest

from fewshot import InputError
from fewshot.classifier.model import Model
from fewshot.errors import StorageError
from fewshot.photos.sources import WHOLE, as_photo, crop
from fewshot.tasks import store as task_store
from fewshot.tasks.record import VERSION, to_record
from fewshot.tasks.samples import sample_task
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import noise, saved


def photo(seed, name="photo.png"):
    return as_photo(saved(noise(seed)), name)


def test_a_stored_task_opens_whole_and_names_are_not_paths(home):
    task = Task("../../x", settings=TaskSettings("setfeat12", "top-m", 3))
    task.add_examples([photo(0, "../../a.png"), photo(1, "/b.png")], ["../猫", "dog"])
    task.add_queries([photo(2), photo(2, "copy.png"), photo(2)])
    task.choose_object(task.examples[1], (0.1, 0.2, 0.6, 0.9))
    again = task_store.load(task_store.create(task).id)
    assert to_record(again) == to_record(task)
    assert [item.photo.read() for item in again.queries] == [photo(2).read()] * 2
    assert again.examples[1].photo.box == (0.1, 0.2, 0.6, 0.9)
    assert {len(path.name) for path in home.parent.rglob("*") if path.is_file()} == {64, len("task.json"), len(".lock")}
    with pytest.raises(InputError, match="no such task"):
        task_store.load("../tasks")


def test_the_same_image_in_two_classes_is_refused():
    task = Task("t")
    (message,) = task.add_examples([photo(0, "a"), photo(0, "b"), photo(0, "c"), photo(1)], ["x", "x", "y", "z"])
    assert "c (class “y”) is the same image as a (class “x”)" in message
    assert task.classes == ["x", "z"]
    assert len(task.examples) == 2


def test_renaming_merges_and_removing_frees_the_file(home):
    task = Task("t")
    task.add_examples([photo(0), photo(1), photo(2)], "abc")
    task_id = task_store.create(task).id
    with task_store.edit(task_id) as task:
        task.rename_class("a", "b")
        task.remove_examples(task.examples[2:])
        task.rename_photo(task.examples[0], "new name")
    task = task_store.load(task_id)
    assert (task.classes, task.filled_classes()) == (["b", "c"], ["b"])
    assert [item.photo.name for item in task.examples_of("b")] == ["new name", "photo.png"]
    task_store.forget_history(task_id)
    assert len(list(home.glob("tasks/*/images/*"))) == 2
    task_store.delete(task_id)
    assert list(home.glob("tasks/*")) == []


def test_writers_at_once_lose_nothing():
    task_id = task_store.create(Task("t")).id

    def add(seed):
        with task_store.edit(task_id) as task:
            task.add_queries([photo(seed)])

    threads = [threading.Thread(target=add, args=(seed,)) for seed in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(task_store.load(task_id).queries) == 8


def test_a_full_disk_leaves_the_task_as_it_was(monkeypatch, home):
    task_id = task_store.create(Task("before")).id

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StorageError, match="No space left"), task_store.edit(task_id) as task:
        task.title = "after"
    assert task_store.load(task_id).title == "before"
    assert not list(home.rglob("*.part"))


def test_a_damaged_or_newer_task_hides_no_other(home):
    ids = [task_store.create(Task(title)).id for title in "abc"]
    files = [home / "tasks" / task_id / "task.json" for task_id in ids]
    files[0].write_text("{")
    files[1].write_text(files[1].read_text().replace(f'"version": {VERSION}', '"version": 99'))
    for task_id, cause in zip(ids, ["damaged", "newer"], strict=False):
        with pytest.raises(InputError, match=cause):
            task_store.load(task_id)
    assert {one.id: one.title for one in task_store.list_tasks()}[ids[2]] == "c"


def test_limits(monkeypatch):
    monkeypatch.setattr("fewshot.tasks.task.MAX_IMAGES", 2)
    monkeypatch.setattr("fewshot.tasks.task.MAX_CLASSES", 1)
    with pytest.raises(InputError, match="limit of 2"):
        Task("t").add_queries([photo(seed) for seed in range(3)])
    with pytest.raises(InputError, match="2 classes"):
        Task("t").add_examples([photo(0), photo(1)], "ab")


def pile_task():
    """Two added examples, and a pile of three whose first is the same image as one of those."""
    task = Task("t")
    task.add_examples([photo(0, "example"), photo(1)], "ab")
    task.add_queries([photo(0, "first"), photo(2, "second"), photo(3, "third")])
    return task


def test_undo_in_a_second_tab_takes_back_only_the_step_that_it_names():
    task_id = task_store.create(pile_task()).id
    with task_store.edit(task_id, "mine") as task:
        task.teach(task.queries[1:2], "c", is_new=True)
    (mine,) = task_store.load(task_id).history.version
    with task_store.edit(task_id, "theirs") as task:
        task.add_queries([photo(4, "theirs")])
    task_store.undo(task_id, mine)
    task = task_store.load(task_id)
    assert (task.classes, task.queries[-1].photo.read()) == (["a", "b"], photo(4).read())

    task_store.redo(task_id, mine)
    with task_store.edit(task_id, "one more") as task:
        task.teach(task.queries[2:3], "c")
    with pytest.raises(InputError, match="has changed since “mine”, and “one more” builds on it"):
        task_store.undo(task_id, mine)


def test_an_edit_erases_no_upload_that_was_undone():
    task_id = task_store.create(Task("t")).id
    with task_store.edit(task_id) as task:
        task.add_queries([photo(0)])
    (upload,) = task_store.load(task_id).history.version
    task_store.undo(task_id, upload)
    with task_store.edit(task_id) as task:
        task.title = "other"
    task_store.redo(task_id, upload)
    assert task_store.load(task_id).queries[0].photo.read() == photo(0).read()


def test_undo_puts_photos_and_classes_back_in_their_places():
    before = task_store.create(pile_task())
    with task_store.edit(before.id) as task:
        task.remove_photos(task.queries[::2])
        task.rename_class("a", "z")
    task_store.undo(before.id, *task_store.load(before.id).history.version)
    assert to_record(task_store.load(before.id)) == to_record(before)


def test_a_removed_photo_stops_teaching_and_an_added_example_stays():
    task = pile_task()
    task.teach(task.queries[:2], "a")
    task.teach(task.queries[2:], None)
    task.leave_to_model(task.queries[:1])
    task.remove_photos(task.queries[1:])
    assert [item.photo.name for item in task.examples] == ["example", "photo.png"]
    assert not task.strangers and len(task.photos) == 3


def test_a_box_reaches_the_example_and_two_on_one_file_stay_two():
    task, left, right = pile_task(), (0, 0, 0.5, 1), (0.5, 0, 1, 1)
    task.teach(task.queries[1:2], "b")
    task.choose_object(task.queries[1], left)
    assert [item.photo.box for item in task.examples_of("b")] == [None, left]
    task.add_examples([crop(photo(5), left), crop(photo(5), right)], "cc")
    task.rename_photo(task.examples[-1], "both")
    task.choose_object(task.examples[-1], (0.6, 0, 1, 1))
    assert [(item.photo.name, item.photo.box[0]) for item in task.examples_of("c")] == [("both", 0), ("both", 0.6)]


def test_the_whole_photo_is_not_left_to_the_name(default):
    task = sample_task("two-objects")
    index = next(at for at, box in enumerate(Model.from_task(task, default).picked_boxes_) if box)
    task.choose_object(task.examples[index], WHOLE)
    assert Model.from_task(task, default).picked_boxes_[index] is None


def test_none_of_these_is_never_made_a_class():
    task = pile_task()
    task.teach(task.queries[1:2], " none  of THESE", is_new=True)
    task.add_examples([photo(7)], ["None of these"])
    for change in (lambda: task.add_classes(["none of these"]), lambda: task.rename_class("a", "None of these")):
        with pytest.raises(InputError, match="can't name a class"):
            change()
    assert (task.classes, len(task.strangers)) == (["a", "b"], 2)


def test_a_stale_action_brings_no_renamed_class_back():
    task = Task("t")
    task.add_examples([photo(0)], "a")
    task.add_queries([photo(1)])
    task.rename_class("a", "b")
    with pytest.raises(InputError, match="renamed or removed"):
        task.teach(task.queries, "a")
    assert task.classes == ["b"]


def test_deleting_a_task_forgets_its_photos_features(small, home):
    task = Task("t")
    task.add_queries([photo(4242)])
    task = task_store.create(task)
    small.encode([task.queries[0].photo])
    (database,) = (home / "cache").glob("*.sqlite")
    assert task.queries[0].photo.digest.encode() in database.read_bytes()
    task_store.delete(task.id)
    assert task.queries[0].photo.digest.encode() not in database.read_bytes()
