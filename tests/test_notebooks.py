"""scikit-learn, the user's own features, any timm model, and input that comes a piece at a time."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fewshot
from fewshot.classifier.estimator import Classifier
from fewshot.errors import InputError
from fewshot.matching.names import METRICS
from fewshot.outlines.candidates import Vertices
from helpers import EXAMPLES, QUERIES, labels_of


def test_it_is_a_scikit_learn_estimator():
    model, labels = Classifier("dinov2-s"), labels_of(QUERIES)
    before = model.get_params()
    assert cross_val_score(model, QUERIES, labels, cv=2).mean() > 0.85
    search = GridSearchCV(model, {"metric": ["sum-min", "concat"]}, cv=2, scoring="neg_log_loss").fit(QUERIES, labels)
    assert search.predict(EXAMPLES).tolist() == labels_of(EXAMPLES)
    assert model.fit(QUERIES, labels).get_params() == before == clone(model).get_params()
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert np.array_equal(twin.predict_proba(EXAMPLES), model.predict_proba(EXAMPLES))
    with pytest.raises(InputError, match="6 images but 1 labels"):
        model.score(EXAMPLES, ["bird"])


@pytest.mark.parametrize("shape", [(8,), (3, 8)])
def test_precomputed_vectors_and_sets(shape, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    features = rng.normal(size=(3, *shape))[labels] + 0.3 * rng.normal(size=(60, *shape))
    model = Classifier("precomputed").fit(features[:6], labels[:6])
    model.save(tmp_path / "saved")
    assert Classifier.load(tmp_path / "saved").score(features[6:], labels[6:]) > 0.95
    assert (
        cross_val_score(
            make_pipeline(StandardScaler(), Classifier("precomputed")), features.reshape(60, -1), labels
        ).min()
        > 0.9
    )


def test_more_examples_are_fitted_and_not_only_averaged():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    features = rng.normal(size=(400, 6)) * [0.2, 3, 3, 0.2, 0.2, 0.2] + np.outer(2 * labels - 1, [0.7, 0.7, 0, 0, 0, 0])
    ridge, mean = (
        Classifier("precomputed", learning=way).fit(features[:60], labels[:60]).score(features, labels)
        for way in ("ridge", "prototype")
    )
    assert ridge > 0.85 > 0.8 > mean


def test_answers_come_before_the_input_ends(small):
    model = Classifier(small).fit(EXAMPLES, labels_of(EXAMPLES))
    assert next(model.answers(itertools.cycle(EXAMPLES))).label == "bird"


def test_a_timm_model_does_what_the_others_do_and_claims_no_confidence():
    encoder = fewshot.load_encoder("timm/resnet18.a1_in1k")
    for metric in METRICS:
        answers = list(Classifier(encoder, metric).fit(EXAMPLES, labels_of(EXAMPLES)).answers(QUERIES[::3]))
        assert np.mean(np.array([one.label for one in answers]) == labels_of(QUERIES[::3])) >= 0.6
        assert all(one.known and not one.calibrated for one in answers)
    maps = fewshot.mapper_saliency(encoder, QUERIES[0], EXAMPLES[0])
    assert len(maps) == 10 and maps[1, :100, :100].sum() > maps[1, -100:, -100:].sum()
    assert len(Vertices(encoder, QUERIES[0]).best()) > 1
