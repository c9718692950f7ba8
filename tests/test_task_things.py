"""The boxes of things as annotations of a task."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fewshot import InputError
from fewshot.finder.asking import most_teaching
from fewshot.finder.things import Thing, done_photos, with_corrections
from fewshot.photos.sources import WHOLE, as_photo
from fewshot.tasks import store as task_store
from fewshot.tasks.examples import BOXED_EXAMPLES
from fewshot.tasks.record import to_record
from fewshot.tasks.task import Task
from helpers import noise, saved

LEFT, RIGHT, CORNER = (0.0, 0.0, 0.4, 0.8), (0.6, 0.0, 1.0, 0.8), (0.0, 0.9, 0.1, 1.0)


def two_photos(second=1):
    task = Task("Things")
    task.add_classes(["a", "b"])
    return task, task.add_queries([as_photo(saved(noise(0)), "one"), as_photo(saved(noise(second)), "two")])


def test_a_persons_word_goes_before_the_models_and_teaches_once_the_photo_is_done():
    task, (id, _) = two_photos()
    found = [Thing("a", LEFT, 0.9), Thing("a", RIGHT, 0.8), Thing("b", CORNER, 0.5)]
    task.box_thing(id, moved := (0.1, 0.0, 0.5, 0.8), "b", instead_of=LEFT)
    task.box_thing(id, CORNER, None)
    assert with_corrections(task, id, found) == [Thing("b", moved), found[1]]
    assert not task.examples and not done_photos(task)

    task.complete_photo(id, [("a", RIGHT)], task.classes)
    assert with_corrections(task, id, [Thing("a", (0.4, 0.9, 0.5, 1), 0.9)]) == [Thing("b", moved), Thing("a", RIGHT)]
    assert [item.label for item in task.examples] == ["b", "a"] and task.queries[0].label is None
    assert [item.photo.box for item in task.strangers] == [CORNER]  # the box that was only misplaced is no stranger

    task.add_classes(["c"])
    assert with_corrections(task, id, [late := Thing("c", (0.4, 0.9, 0.5, 1), 0.9)])[-1] == late
    task.clear_things(id)
    assert with_corrections(task, id, found) == found and not task.annotations


def test_a_guess_of_the_whole_photo_gives_way_and_a_removed_example_reopens_its_photo():
    task, (id, _) = two_photos()
    task.box_thing(id, CORNER, "a")
    assert with_corrections(task, id, [Thing("b", WHOLE, 0.9)]) == [Thing("a", CORNER)]
    task.complete_photo(id, [("b", RIGHT)], task.classes)
    task.remove_examples(task.examples_of("b"))
    assert not done_photos(task) and with_corrections(task, id, []) == [Thing("a", CORNER)]


def test_a_crowded_photo_gives_few_examples_and_has_a_limit():
    task, (id, other) = two_photos()
    boxes = [("a", (number / 2000, 0, 0.9, 1)) for number in range(1001)]
    with pytest.raises(InputError, match="limit of 1,000"):
        task.complete_photo(id, boxes, task.classes)
    task.complete_photo(other, boxes[:1], task.classes)
    task.complete_photo(id, boxes[:1000], task.classes)
    assert len(task.examples) == BOXED_EXAMPLES and {item.photo_id for item in task.examples} == {id, other}
    with pytest.raises(InputError, match="limit of 1,000"):
        task.box_thing(id, RIGHT, "b")


def test_doubtful_things_of_a_rare_class_are_asked_about_first():
    task, (id, _) = two_photos()
    task.complete_photo(id, [("a", LEFT)], task.classes)
    found = {"sure": [Thing("b", LEFT, 0.99)], "common": [Thing("a", LEFT, 0.5)], "rare": [Thing("b", LEFT, 0.5)]}
    assert most_teaching(task, found) == ["rare", "common", "sure"]


PHOTOS, BOXES, NAMES = st.sampled_from([0, 1]), st.sampled_from([LEFT, RIGHT, WHOLE]), st.sampled_from("abc")
CHANGES = st.one_of(
    st.tuples(st.just("box"), PHOTOS, BOXES, st.none() | NAMES, st.none() | BOXES),
    st.tuples(st.just("done"), PHOTOS, st.lists(st.tuples(NAMES, BOXES), max_size=2)),
    st.tuples(st.just("clear"), PHOTOS),
    st.tuples(st.just("teach"), PHOTOS, NAMES),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.just("remove"), NAMES),
)


def change(task, ids, kind, *arguments):
    if kind in ("rename", "remove"):
        return (task.rename_class if kind == "rename" else task.remove_class)(*arguments)
    photo, *rest = arguments
    if kind == "teach":
        return task.teach([task.queries[photo]], *rest)
    if kind == "done":
        return task.complete_photo(ids[photo], *rest, task.classes)
    return (task.box_thing if kind == "box" else task.clear_things)(ids[photo], *rest)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(CHANGES, max_size=7))
def test_any_changes_can_be_doubled_undone_and_made_again(changes):
    """The two files have the same pixels, whose labels must never disagree."""
    first, ids = two_photos(second=0)
    task_id = task_store.create(first).id
    for one in changes:
        with suppress(InputError), task_store.edit(task_id) as task:
            change(task, ids, *one)
            once = to_record(task)
            change(task, ids, *one)
            assert to_record(task) == once and task.is_sound() and not task.contradiction()
    last = task_store.load(task_id)
    task_store.undo(task_id, *last.history.version)
    assert to_record(task_store.load(task_id)) == to_record(first)
    for step in last.history.version:
        task_store.redo(task_id, step)
    assert to_record(task_store.load(task_id)) == to_record(last)
