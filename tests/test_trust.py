"""Confidence, "none of these" and the check of the examples."""

import numpy as np
import pytest
import torch

from fewshot import Classifier, InputError
from fewshot.classifier.review import review
from fewshot.classifier.scorer import Scorer
from fewshot.encoders.loading import find_checkpoint
from fewshot.encoders.registry import ENCODERS
from fewshot.evaluation.calibrating import LabelledSets, calibrate, fit_calibration
from fewshot.evaluation.drawing import draw_episodes
from fewshot.matching.names import SET_METRICS
from helpers import EXAMPLES, QUERIES, clusters, labels_of, made_up_method, noise


def test_a_fitted_calibration_holds_on_new_classes():
    method, (seen, labels), (unseen, _) = made_up_method(1, 32), *(clusters(seed, [20] * 30, 1.3) for seed in (0, 1))
    method.tuning["calibration"] = {"sum-min": vars(fit_calibration(method, [LabelledSets(seen[:, None], labels)]))}
    for way, shot in ((2, 1), (10, 1), (5, 5)):
        found = []
        for drawn in draw_episodes(labels, way, shot + 3, 400 // way):
            examples, queries = (unseen[part.flatten(), None] for part in drawn.tensor_split([shot], 1))
            scorer = Scorer(method, examples, torch.arange(way).repeat_interleave(shot), way, "prototype")
            scores = scorer.scores(scorer.features(queries), keep=0.9)
            confidence, answer = scores.logits.softmax(-1).max(-1)
            found.append(torch.stack([confidence, answer == torch.arange(way).repeat_interleave(3), scores.known]))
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


@pytest.mark.parametrize("metric", ["sum-min", "simplex"])
def test_a_mislabelled_example_is_found(dino, metric):
    images = [path for path in QUERIES if path.parent.name in ("fish", "flower")] + EXAMPLES[:1]
    labels = ["flower", *labels_of(images[1:])]
    found = review(Classifier(dino, metric).fit(images, labels))
    assert found.checked == 12
    assert review(Classifier(dino, metric).fit(images, labels), reviewed={0}).suspects == []
    assert [suspect[:2] for suspect in found.suspects] == [(0, "fish")]
