"""The learner: every kind of evidence adds to the others, and what it learnt is kept."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewshot import Classifier, InputError, Pile
from fewshot.classifier.outcomes import task_outcomes
from fewshot.classifier.scorer import Scorer
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.learner.ridge import Ridge
from fewshot.photos.sources import as_photo
from fewshot.pile.spot_check import SpotCheck, next_to_check, spot_check
from fewshot.tasks import file as task_file
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import EXAMPLES, QUERIES, clusters, labels_of, made_up_method

PHOTOS = [*EXAMPLES, *QUERIES]
TRUTH = np.array(labels_of(PHOTOS))
# As a user might type them: near enough for most photos, and wrong for some.
LOOSE_NAMES = {
    "bird": "animal",
    "fish": "food",
    "flower": "plant",
    "fruit": "apple",
    "guitar": "tool",
    "insect": "wings",
}


def logits_for(examples, labels, queries, classes, pile=None):
    method = made_up_method(1, 32)
    scorer = Scorer(method, examples[:, None], labels, classes, pile=pile)
    return scorer.scores(scorer.features(queries[:, None])).logits


@pytest.mark.parametrize("refine", [False, True])
def test_no_correction_leaves_more_wrong_photos_than_before(default, refine):
    photos, steps, draws = list(map(as_photo, PHOTOS)), 5, 6
    wrong = np.zeros((draws, steps + 1))
    for seed in range(draws):
        chance, taught = random.Random(seed), []
        for step in range(steps + 1):
            model = Classifier(default, refine=refine, descriptions=LOOSE_NAMES)
            model.fit([photos[at] for at in taught], TRUTH[taught].tolist())
            mistakes = np.flatnonzero(model.predict(photos) != TRUTH).tolist()
            assert not set(mistakes) & set(taught)
            wrong[seed, step] = len(mistakes)
            taught += chance.sample(mistakes, min(len(mistakes), 1))
    means = wrong.mean(0)
    assert means[0] >= 3 and (np.diff(means) <= 0).all() and means[-1] <= max(means[0] - steps, 0), means


@pytest.mark.parametrize(("counts", "most"), [((15,) * 5, 0.7), ((15, 8, 3, 2, 1), 0.9), ((15, 0, 0, 0, 0), 1)])
def test_a_pile_mends_errors_however_it_is_made_up(counts, most):
    wrong = np.zeros(2)
    for seed in range(30):
        points, labels = clusters(seed, [count + 1 for count in counts], 1.0)
        is_first = torch.cat([torch.tensor([True]), labels.diff() > 0])
        for place, pile in enumerate((None, points[~is_first])):
            logits = logits_for(points[is_first], labels[is_first], points[~is_first], len(counts), pile)
            wrong[place] += int((logits.argmax(1) != labels[~is_first]).sum())
    assert wrong[1] < most * wrong[0]


@pytest.mark.parametrize("with_pile", [False, True])
@pytest.mark.parametrize("taught", [0, 1, 10, 60])
def test_photos_taught_from_another_domain_take_over_no_class(taught, with_pile):
    points, labels = clusters(0, [21] * 20, 0.7)
    is_first = torch.arange(len(labels)) % 21 == 0
    domains = torch.nn.functional.normalize(torch.randn(2, 32, generator=torch.Generator().manual_seed(1)), dim=1)
    shifted = torch.nn.functional.normalize(points + 0.7 * domains[is_first.long()], dim=-1)
    known = is_first | (torch.randperm(len(labels), generator=torch.Generator().manual_seed(0)) < taught)

    def accuracy(rows):
        logits = logits_for(shifted[rows], labels[rows], shifted[~known], 20, shifted[~is_first] if with_pile else None)
        return float((logits.argmax(1) == labels[~known]).float().mean())

    assert accuracy(known) > max(accuracy(is_first) - 0.02, 0.8)


@given(st.integers(0, 999))
def test_the_order_of_the_examples_and_of_the_pile_plays_no_part(seed):
    points, labels = clusters(seed, (8, 5, 3), 1.0)
    rows, order = torch.tensor([0, 1, 8, 13]), torch.randperm(16, generator=torch.Generator().manual_seed(seed))
    usual = logits_for(points[rows], labels[rows], points, 3, points)
    shuffled = logits_for(points[rows.flip(0)], labels[rows.flip(0)], points, 3, points[order].repeat(2, 1))
    assert torch.allclose(usual, shuffled, atol=1e-2)


@given(st.integers(0, 999), st.sampled_from([5, 40]))
def test_the_ridges_shortcuts_equal_a_fit_from_scratch(seed, rows):
    generator = torch.Generator().manual_seed(seed)
    vectors, targets = (torch.randn(rows, width, generator=generator) / 3 for width in (12, 3))
    penalties = torch.rand(rows, generator=generator) + 0.2
    whole, rest = Ridge(vectors, penalties), Ridge(vectors[1:], penalties[1:])
    left_out = vectors[0] @ whole.weights(targets) - whole.own_effect(targets)[0]
    assert torch.allclose(left_out, vectors[0] @ rest.weights(targets[1:]), atol=1e-4)
    grown, _ = rest.with_more_rows(rest.weights(targets[1:]), vectors[:1], targets[:1], penalties[:1])
    assert torch.allclose(grown, whole.weights(targets), atol=1e-4)


def test_refine_learns_from_the_images_of_one_call(dino, monkeypatch):
    plain, joint = (Classifier(dino, refine=on).fit(EXAMPLES, labels_of(EXAMPLES)) for on in (False, True))
    assert np.array_equal(joint.predict_proba(QUERIES[:1]), plain.predict_proba(QUERIES[:1]))
    assert not np.allclose(joint.predict_proba(QUERIES), plain.predict_proba(QUERIES))
    twice = QUERIES * 2
    bad, *answers = joint.answers([b"junk", *twice])
    assert isinstance(bad, InputError)
    expected = zip(map(str, twice), [*joint.predict(QUERIES)] * 2, strict=True)
    assert [(one.name, one.label) for one in answers] == list(expected)
    assert [type(one) for one in joint.answers([b"junk"])] == [InputError]

    kept = Classifier(dino).fit(EXAMPLES, labels_of(EXAMPLES), unlabelled=[b"junk", *QUERIES])
    assert np.allclose([kept.predict_proba([one])[0] for one in QUERIES], joint.predict_proba(QUERIES), atol=1e-3)
    monkeypatch.setattr("fewshot.classifier.scoring.MAX_REFINED", 3)
    with pytest.raises(InputError, match="over the limit of 3"):
        joint.predict(QUERIES)


def task_with_pile(encoder):
    task = Task("t", TaskSettings(encoder.name, refine=True))
    task.add_examples(list(map(as_photo, EXAMPLES)), labels_of(EXAMPLES))
    task.add_queries(list(map(as_photo, QUERIES)))
    return task


def test_a_task_keeps_what_its_pile_taught_in_its_file_and_in_a_saved_classifier(dino, tmp_path):
    task = task_with_pile(dino)
    task.name_group(task.queries[:3], "bird")
    in_app = Classifier.from_task(task, dino)
    expected = in_app.predict_proba(QUERIES)
    forgetful = Classifier.from_task(task, dino, with_pile=False)
    assert not np.allclose(forgetful.predict_proba(QUERIES), expected, atol=1e-3)
    assert forgetful.fingerprint() != in_app.fingerprint()

    (tmp_path / "task").write_bytes(task_file.pack_task(task))
    in_app.save(tmp_path / "saved")
    for name in ("task", "saved"):
        model = Classifier.load(tmp_path / name)
        assert model.fingerprint() == in_app.fingerprint() and not model.refine
        assert np.allclose([model.predict_proba([one])[0] for one in QUERIES], expected, atol=1e-3)


@pytest.mark.parametrize("settings", [{}, {"learning": "prototype"}])
def test_an_example_is_a_member_and_a_stranger_is_not(dino, settings):
    fish, flowers = ([path for path in PHOTOS if path.parent.name == name] for name in ("fish", "flower"))
    odd_one, stranger = EXAMPLES[4], fish.pop()
    examples = [*fish, odd_one, *flowers]
    labels = ["fish"] * (len(fish) + 1) + ["flower"] * len(flowers)
    model = Classifier(dino, **settings).fit(examples, labels, strangers=[stranger])
    assert model.is_known(examples).all() and not model.is_known([stranger])[0]


def test_a_class_that_only_the_spot_check_has_named_changes_no_answer(default):
    task = Task("t", TaskSettings(refine=True))
    task.add_classes(["bird", "fish", "flower"])
    task.add_queries(list(map(as_photo, QUERIES)))
    before = Classifier.from_task(task, default)
    task.spot_check(task.queries[-1], "insect", is_new=True)
    task.spot_check(task.queries[0], "bird")
    assert Classifier.from_task(task, default).fingerprint() == before.fingerprint()
    task.add_classes(["insect"])
    assert "insect" in Classifier.from_task(task, default).classes_


def test_corrections_inside_a_group_of_two_classes_mend_more_than_they_spoil():
    spoilt = mended = 0
    for seed in range(20):
        points, truth = clusters(seed, [10] * 4, 0.8)
        points[10:20] = torch.nn.functional.normalize(points[10:20] + 1.5 * points[:10].mean(0), dim=-1)
        by_group = (torch.arange(40) < 10) | (torch.arange(40) >= 13)
        labels = torch.where(by_group & (truth == 1), 0, truth)
        scorer = Scorer(made_up_method(1, 32), points[:, None], labels, 4, by_group=by_group)
        answers = scorer.scores(scorer.features(points[:, None])).logits.argmax(1)
        spoilt, mended = spoilt + int((answers[:10] != 0).sum()), mended + int((answers[13:20] == 1).sum())
    assert spoilt < 0.6 * mended, (spoilt, mended)


def test_a_groups_label_is_doubted_asked_about_and_spot_checked(default):
    pile, stray = Pile(PHOTOS, default), len(EXAMPLES)
    named = TRUTH.copy()
    named[stray] = "fruit"
    for label in set(named):
        pile.label_group(np.flatnonzero(named == label).tolist(), str(label))
    task, model = pile.task, pile.classifier()
    outcomes = task_outcomes(task, model.answers(pile.photos))
    assert pile.labels() == named.tolist() and not any(one.by_person for one in outcomes)
    assert outcomes[stray].is_doubtful and sum(one.is_doubtful for one in outcomes) < 5
    assert pile.suggest() == [stray] and next_to_check(task, outcomes) is not None

    for index in (0, stray):
        task.spot_check(task.queries[index], str(TRUTH[index]))
    assert pile.classifier().fingerprint() == model.fingerprint()
    outcomes = task_outcomes(task, model.answers(pile.photos))
    assert spot_check(task, outcomes) == SpotCheck(right=1, checked=2, unchecked=len(PHOTOS) - 2)

    pile.label(stray, str(TRUTH[stray]))
    assert pile.labels() == TRUTH.tolist() and stray not in pile.suggest(len(PHOTOS))


def test_setfeats_offsets_change_none_of_the_learners_answers(small):
    card = replace(small.card, architecture=small.card.architecture | {"offsets": [0, 0, 0, 0]})
    card.tuning = card.tuning | {"calibration": {"sum-min": card.tuning["calibration"]["mean"]}}
    plain = Encoder(Checkpoint(card, small.checkpoint.weights))
    ours, theirs = (Classifier(one).fit(EXAMPLES, labels_of(EXAMPLES)) for one in (small, plain))
    assert ours.score_samples(QUERIES[:4]) == pytest.approx(theirs.score_samples(QUERIES[:4]), abs=0.02)
    assert ours.predict_proba(QUERIES[:4]) == pytest.approx(theirs.predict_proba(QUERIES[:4]), abs=0.01)
