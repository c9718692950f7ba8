"""Confidence, "none of these", refinement and the check of the examples."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from fewshot import Classifier, InputError
from fewshot.classifier.classes import ClassJudge
from fewshot.classifier.confidence import TABLES
from fewshot.classifier.refine import _domain_shift
from fewshot.classifier.review import review
from fewshot.encoders.loading import find_checkpoint
from fewshot.encoders.registry import ENCODERS
from fewshot.evaluation.calibrating import LabelledSets, calibrate, fit_calibrations
from fewshot.evaluation.drawing import draw_episodes
from fewshot.matching.names import SET_METRICS
from helpers import EXAMPLES, QUERIES, labels_of, made_up_method, noise


def clusters(seed, counts, spread):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    centres = torch.randn(len(counts), 32, generator=generator)
    return F.normalize(centres[labels] + spread * torch.randn(len(labels), 32, generator=generator), dim=-1), labels


def test_a_fitted_calibration_holds_on_new_classes():
    method, (seen, labels), (unseen, _) = made_up_method(1, 32), *(clusters(seed, [20] * 30, 1.3) for seed in (0, 1))
    for fitted, calibration in fit_calibrations(method, [LabelledSets(seen[:, None], labels)]).items():
        method.tuning[TABLES[fitted]] = {"sum-min": vars(calibration)}
    for way, shot in ((2, 1), (10, 1), (5, 5)):
        found = []
        for drawn in draw_episodes(labels, way, shot + 3, 400 // way):
            judge = ClassJudge(
                method, unseen[drawn[:, :shot].flatten(), None], torch.arange(way).repeat_interleave(shot), way
            )
            verdicts = judge.verdicts(judge.read(unseen[drawn[:, shot:].flatten(), None]))
            confidence, answer = verdicts.logits.softmax(-1).max(-1)
            found.append(
                torch.stack([confidence, answer == torch.arange(way).repeat_interleave(3), judge.known(verdicts, 0.9)])
            )
        confidence, accuracy, kept = torch.cat(found, 1).mean(1).tolist()
        assert confidence == pytest.approx(accuracy, abs=0.06)
        assert kept == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("name", ENCODERS)
def test_every_shipped_encoder_is_tuned(name):
    tuning = find_checkpoint(name).card.tuning
    assert tuning["calibration"].keys() >= SET_METRICS.keys()
    assert tuning["simplex"]["threshold"] > 1


def test_calibrating_from_a_few_images(small):
    table = calibrate(
        small, small.encode(QUERIES), torch.tensor(np.unique(labels_of(QUERIES), return_inverse=True)[1])
    )["calibration"]
    assert all(np.isfinite(values).all() for fields in table.values() for values in fields.values())
    with pytest.raises(InputError, match="two classes"):
        calibrate(small, small.encode(EXAMPLES), torch.arange(6))


def test_strangers_are_none_of_these_and_keep_trades_them_for_members(dino):
    examples = [path for path in EXAMPLES if path.parent.name in ("fish", "guitar")]
    members = np.isin(labels_of(QUERIES), ["fish", "guitar"])
    known = {
        keep: Classifier(dino, keep=keep).fit(examples, labels_of(examples)).is_known(QUERIES)
        for keep in (0.5, 0.94, 1)
    }
    assert known[0.94][members].all()
    assert known[0.94][~members].mean() < 0.25
    assert known[1].all()
    assert (known[0.5] <= known[0.94]).all()
    assert not Classifier(dino).fit(EXAMPLES, labels_of(EXAMPLES)).answer(noise(0, (200, 200))).known
    with pytest.raises(InputError, match="keep, the share"):
        Classifier(dino, keep=90).fit(examples, labels_of(examples))


def task_of(seed, counts, spread=1.0):
    """A judge with one example a class, the queries' readings, and their classes."""
    points, labels = clusters(seed, [count + 1 for count in counts], spread)
    is_first = F.pad(labels.diff(), (1, 0), value=1) > 0
    judge = ClassJudge(made_up_method(1, 32), points[is_first, None], labels[is_first], len(counts))
    return judge, judge.read(points[~is_first, None]), labels[~is_first]


@pytest.mark.parametrize(("counts", "most"), [((15,) * 5, 0.7), ((15, 8, 3, 2, 1), 0.9), ((15, 0, 0, 0, 0), 1)])
def test_refining_mends_errors_however_the_batch_is_made_up(counts, most):
    wrong = np.zeros(2)
    for judge, readings, truth in (task_of(seed, counts) for seed in range(30)):
        wrong += [(judge.verdicts(readings, refine).logits.argmax(1) != truth).sum() for refine in (False, True)]
    assert wrong[1] < most * wrong[0]


@pytest.mark.parametrize("taught", [0, 1, 10, 60])
def test_photos_taught_from_another_domain_take_over_no_class(taught):
    points, labels = clusters(0, [21] * 20, 0.7)
    is_first = F.pad(labels.diff(), (1, 0), value=1) > 0
    shifted = F.normalize(points + ~is_first[:, None] * F.normalize(torch.ones(32), dim=0), dim=-1)[:, None]
    known = is_first | (torch.randperm(len(labels), generator=torch.Generator().manual_seed(0)) < taught)
    judge = ClassJudge(made_up_method(1, 32), shifted[known], labels[known], 20)
    assert (judge.verdicts(judge.read(shifted[~known]), True).logits.argmax(1) == labels[~known]).float().mean() > 0.93


@given(st.integers(0, 999))
def test_refining_ignores_the_order_of_the_queries(seed):
    judge, readings, truth = task_of(seed, (6, 3, 1))
    order = torch.randperm(len(truth), generator=torch.Generator().manual_seed(seed))
    shuffled = judge.verdicts(readings.take(order), True).logits
    assert torch.allclose(shuffled, judge.verdicts(readings, True).logits[order], atol=1e-3)


def test_refine_through_the_classifier(dino, monkeypatch):
    plain, joint = (Classifier(dino, refine=on).fit(EXAMPLES, labels_of(EXAMPLES)) for on in (False, True))
    assert np.array_equal(joint.predict_proba(QUERIES[:1]), plain.predict_proba(QUERIES[:1]))
    assert not np.allclose(joint.predict_proba(QUERIES), plain.predict_proba(QUERIES))
    twice = QUERIES * 2
    bad, *answers = joint.answers([b"junk", *twice])
    assert isinstance(bad, InputError)
    assert [(one.name, one.label) for one in answers] == list(
        zip(map(str, twice), [*joint.predict(QUERIES)] * 2, strict=True)
    )
    assert [type(one) for one in joint.answers([b"junk"])] == [InputError]
    monkeypatch.setattr("fewshot.classifier.judging.MAX_QUERIES", 3)
    with pytest.raises(InputError, match="over the limit of 3"):
        joint.predict(QUERIES)


@pytest.mark.parametrize("metric", ["sum-min", "simplex"])
def test_a_mislabelled_example_is_found(dino, metric):
    images = [path for path in QUERIES if path.parent.name in ("fish", "flower")] + EXAMPLES[:1]
    labels = ["flower", *labels_of(images[1:])]
    found = review(Classifier(dino, metric).fit(images, labels))
    assert found.checked == 12
    assert review(Classifier(dino, metric).fit(images, labels), reviewed={0}).suspects == []
    assert [suspect[:2] for suspect in found.suspects] == [(0, "fish")]


def test_a_shift_that_every_class_has_examples_of_is_left_in():
    points, labels = clusters(0, [21] * 20, 0.7)
    place = torch.arange(len(labels)) % 21
    shifted = F.normalize(points + (place > 0)[:, None] * F.normalize(torch.ones(32), dim=0), dim=-1)
    for shots, is_taken_out in ((1, True), (5, False)):
        known = place < shots
        found = _domain_shift(shifted[known], F.one_hot(labels[known]).float(), shifted[~known], labels[~known])
        assert bool(found) == is_taken_out
