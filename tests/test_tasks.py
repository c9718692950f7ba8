import threading
from contextlib import suppress

import pytest
from hypothesis import given, strategies

from fewshot import InputError
from fewshot.errors import StorageError
from fewshot.photos.sources import as_photo
from fewshot.tasks import store as task_store
from fewshot.tasks.record import to_record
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
    assert task_store.to_record(again) == task_store.to_record(task)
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
        task.remove(task.examples[2:], "examples")
        task.rename(task.examples[0], "examples", "new name")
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
    files[1].write_text(files[1].read_text().replace('"version": 2', '"version": 99'))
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


CHANGES = [
    lambda task: task.teach(task.queries[:2], "a", True),
    lambda task: task.refuse(task.queries[1:]),
    lambda task: task.rename_class("a", "b"),
    lambda task: task.remove_class("b"),
    lambda task: task.remove(task.queries[:1], "queries"),
    lambda task: task.remove(task.examples, "examples"),
    lambda task: task.add_examples([photo(9)], ["c"]),
]


@given(strategies.lists(strategies.sampled_from(CHANGES), max_size=6))
def test_any_changes_can_be_undone_and_made_again(changes):
    task = Task("t")
    task.add_examples([photo(0), photo(1)], "ab")
    task.add_queries([photo(0), photo(2), photo(3)])  # the first is an example too
    task_id = task_store.create(task).id
    states = [to_record(task)]
    for change in changes:
        with suppress(InputError), task_store.edit(task_id) as task:
            change(task)
        if (now := to_record(task_store.load(task_id))) != states[-1]:
            states.append(now)
    for way, side, expected in ((task_store.undo, "past", states[-2::-1]), (task_store.redo, "future", states[1:])):
        for state in expected:
            step = getattr(task_store.load(task_id).history, side)[-1].id
            way(task_id, step)
            with suppress(InputError):
                way(task_id, step)  # a double click
            task = task_store.load(task_id)
            assert to_record(task) == state
            assert all(item.photo.read() for item in task.items())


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
