"""Confidence, "none of these", refinement and the check of the examples."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from fewshot import Classifier, InputError
from fewshot.classifier import estimator as classifier
from fewshot.classifier import refine
from fewshot.classifier.review import review
from fewshot.classifier.verdicts import Judge
from fewshot.encoders.checkpoint import Card, Checkpoint
from fewshot.encoders.method import Method
from fewshot.encoders.registry import ENCODERS, checkpoint_path
from fewshot.evaluation.calibrating import calibrate
from fewshot.evaluation.drawing import draw_episodes
from fewshot.matching.metrics import Rule
from fewshot.matching.names import SET_METRICS
from fewshot.tasks.samples import sample_task
from helpers import EXAMPLES, QUERIES, labels_of, noise


def clusters(seed, counts, spread):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    centres = torch.randn(len(counts), 32, generator=generator)
    return F.normalize(centres[labels] + spread * torch.randn(len(labels), 32, generator=generator), dim=-1), labels


def test_a_fitted_calibration_holds_on_new_classes():
    card = Card("made up", {}, {})
    method = Method(SimpleNamespace(rule=Rule(), mappers=1, dim=32, card=card), "sum-min")
    (seen, labels), (unseen, _) = (clusters(seed, [20] * 30, 1.3) for seed in (0, 1))
    card.tuning["calibration"] = {"sum-min": vars(fit_calibration(method, [(seen[:, None], labels)]))}
    for way, shot in ((2, 1), (10, 1), (5, 5)):
        drawn = draw_episodes(labels, way, shot + 1, 600)
        judge = Judge(method, unseen[drawn[..., :shot].flatten(1), None], torch.arange(way).repeat_interleave(shot))
        verdicts = judge.verdicts(unseen[drawn[..., shot], None])
        confidence, answer = verdicts.logits.softmax(-1).max(-1)
        assert float(confidence.mean()) == pytest.approx(float((answer == torch.arange(way)).float().mean()), abs=0.05)
        assert float(judge.known(verdicts, 0.9).float().mean()) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("name", ENCODERS)
def test_every_shipped_encoder_is_tuned(name):
    tuning = Checkpoint.load(checkpoint_path(name)).card.tuning
    assert tuning["calibration"].keys() >= SET_METRICS.keys()
    assert tuning["simplex"]["threshold"] > 1


def test_calibrating_from_a_few_images(small):
    table = calibrate(small, QUERIES, labels_of(QUERIES))["calibration"]
    assert all(np.isfinite(values).all() for fields in table.values() for values in fields.values())
    with pytest.raises(InputError, match="two classes"):
        calibrate(small, EXAMPLES, labels_of(EXAMPLES))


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
    with pytest.raises(InputError, match="keep is the share"):
        Classifier(dino, keep=90).fit(examples, labels_of(examples))


def refined(seed, counts):
    points, labels = clusters(seed, [count + 1 for count in counts], 1.0)
    first = torch.tensor([int((labels == label).nonzero()[0]) for label in range(len(counts))])
    rest = torch.ones(len(labels), dtype=torch.bool).index_fill(0, first, False)
    logits = 15 * points[rest] @ points[first].T
    return logits, (points[rest], points[first], torch.tensor(15.0), rest[rest]), labels[rest]


@pytest.mark.parametrize("counts", [(15,) * 5, (15, 8, 3, 2, 1), (15, 0, 0, 0, 0)])
def test_refining_mends_errors_however_the_batch_is_made_up(counts):
    before = after = 0
    for seed in range(30):
        logits, rest, truth = refined(seed, counts)
        before += (logits.argmax(1) != truth).sum()
        after += (refine(logits, *rest).argmax(1) != truth).sum()
    assert after < 0.8 * before


@given(st.integers(0, 999))
def test_refining_ignores_the_order_of_the_queries(seed):
    logits, (queries, classes, scale, known), _ = refined(seed, (6, 3, 1))
    order = torch.randperm(len(logits), generator=torch.Generator().manual_seed(seed))
    shuffled = refine(logits[order], queries[order], classes, scale, known)
    assert torch.allclose(shuffled, refine(logits, queries, classes, scale, known)[order], atol=1e-3)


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
    monkeypatch.setattr(classifier, "MAX_QUERIES", 3)
    with pytest.raises(InputError, match="over the limit of 3"):
        joint.predict(QUERIES)


@pytest.mark.parametrize("metric", ["sum-min", "simplex"])
def test_a_mislabelled_example_is_found(dino, metric):
    images = [path for path in QUERIES if path.parent.name in ("fish", "flower")] + EXAMPLES[:1]
    labels = ["flower", *labels_of(images[1:])]
    found = review(Classifier(dino, metric).fit(images, labels))
    assert (found.checked, found.right, found.confused) == (12, 11, [("flower", "fish", 1)])
    assert [suspect[:2] for suspect in found.suspects] == [(0, "fish")]


def test_teaching_can_be_undone():
    task = sample_task()
    query, examples, queries = task.queries[0], list(task.examples), set(task.queries)
    task.teach(query, "new class")
    assert [item.photo for item in task.examples_of("new class")] == [query.photo]
    assert query not in task.queries
    task.unteach(query, "new class")
    assert (task.examples, set(task.queries)) == (examples, queries)
