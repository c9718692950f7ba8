import numpy as np
import pytest
from hypothesis import given, strategies
from scipy.stats import binom

import fewshot
from fewshot.classifier.live import Recording
from fewshot.classifier.outcomes import task_outcomes
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import as_photo
from fewshot.pile.pile import Pile
from fewshot.pile.spot_check import SpotCheck, spot_check
from fewshot.tasks.task import Task
from helpers import EXAMPLES, QUERIES, THINGS, labels_of, noise, run_cli, saved


def test_a_few_answers_sort_a_pile_and_copies_are_asked_about_once(default):
    photos, truth = [*QUERIES, saved(load_image(QUERIES[0]), "JPEG", quality=60)], labels_of([*QUERIES, QUERIES[0]])
    pile = fewshot.Pile(photos, default)
    assert pile.labels() == [None] * len(photos)
    assert pile.copies(0) == [0, len(QUERIES)]
    assert sorted(index for group in pile.groups() for index in group) == list(range(len(photos)))
    assert truth[pile.search("guitar")[0]] == "guitar"
    for _ in range(8):
        (index,) = pile.suggest()
        assert index not in pile.given
        pile.label(index, truth[index])
    assert np.mean(np.array(pile.labels()) == truth) >= 0.95


@pytest.mark.parametrize("size", [0, 1, 2])
def test_tiny_piles(small, size):
    pile = fewshot.Pile(EXAMPLES[:size], small)
    for index in pile.suggest(5):
        pile.label(index, str(index))
    assert (pile.suggest(), pile.labels()) == ([], list(map(str, range(size))))


@given(strategies.integers(1, 60), strategies.floats(0.01, 0.99))
def test_the_spot_checks_interval_covers_the_truth(checked, truth):
    intervals = (SpotCheck(right, checked, 0).interval for right in range(checked + 1))
    assert (
        sum(binom.pmf(right, checked, truth) for right, (low, high) in enumerate(intervals) if low <= truth <= high)
        >= 0.95
    )


def test_a_spot_check_counts_copies_as_one_draw(small):
    task = Task("t")
    task.add_examples([as_photo(path) for path in EXAMPLES[:2]], ["a", "b"])
    task.add_queries([as_photo(QUERIES[place], f"{number}.jpg") for number, place in enumerate((0, 0, 1))])
    answers = list(fewshot.Classifier.from_task(task, small, keep=1).answers([item.photo for item in task.queries]))
    task.spot_check(task.queries[0], answers[0].label)
    assert spot_check(task, task_outcomes(task, answers)) == SpotCheck(right=1, checked=1, unchecked=1)


def test_a_pile_keeps_its_answers_and_names_in_its_task(default):
    pile = Pile(QUERIES[:6], default, descriptions={"SKU-7": "a bird"})
    pile.add_names("cat")
    pile.add_names(["none of these"])
    assert (pile.task.classes, pile.labels()[0]) == (["SKU-7", "cat"], "SKU-7")
    pile.label(0, "slip")
    pile.label(0, "cat")
    pile.label(1, "None of these")
    with pytest.raises(fewshot.InputError, match="empty"):
        pile.label(0, " ")
    assert (pile.task.classes, dict(pile.given)) == (["SKU-7", "cat"], {0: "cat", 1: None})
    pile.task.remove_class("cat")
    assert dict(pile.given) == {1: None}


def test_a_pile_takes_numbers_as_labels_and_can_do_without_refine(small):
    pile = Pile(EXAMPLES[:3], small, refine=False)
    for index in range(2):
        pile.label(index, index)
    assert pile.labels()[:2] == [0, 1] and not pile.classifier().refine


def test_sorting_into_folders_never_moves_or_overwrites(tmp_path):
    (tmp_path / "out/bird").mkdir(parents=True)
    (tmp_path / "out/bird" / EXAMPLES[0].name).write_bytes(b"mine")
    for _ in range(2):
        run_cli("classify", THINGS / "examples", *EXAMPLES[:2], "--encoder", "setfeat4-64", "--into", tmp_path / "out")
    found = sorted((path.parent.name, path.read_bytes()) for path in tmp_path.glob("out/*/*"))
    assert found == [("bird", b"mine"), ("bird", EXAMPLES[0].read_bytes()), ("fish", EXAMPLES[1].read_bytes())]


def test_a_recording_keeps_only_frames_that_differ(dino):
    recording, frame = Recording(dino, "bird", []), load_image(EXAMPLES[0])
    for data in (*(saved(frame, "JPEG", quality=quality) for quality in (80, 85, 90)), QUERIES[0].read_bytes()):
        recording.offer(as_photo(data))
    assert len(recording.frames) == 2


def test_progress_is_told_while_the_photos_are_encoded(coarse, monkeypatch):
    events, run = [], coarse.run
    monkeypatch.setattr(coarse, "run", lambda *given: events.append(None) or run(*given))
    Pile([noise(seed) for seed in range(7000, 7080)], coarse, lambda *amounts: events.append(amounts))
    told = [one for one in events if one]
    assert None in events[events.index(told[0]) :]
    assert told == sorted(told) and told[-1] == (80, 80)
