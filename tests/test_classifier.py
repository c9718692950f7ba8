import inspect

import numpy as np
import pytest

from fewshot import Classifier, InputError
from fewshot.classifier.model import Model
from fewshot.matching.names import METRICS, SET_METRICS
from helpers import EXAMPLES, QUERIES, labels_of, noise


@pytest.mark.parametrize("metric", METRICS)
def test_the_sample_is_classified_from_one_example_each(dino, metric):
    model = Classifier(dino, metric).fit(EXAMPLES, labels_of(EXAMPLES))
    queries = QUERIES if metric in SET_METRICS else QUERIES[::3]  # a photo's crops cost several times as much
    probabilities = model.predict_proba(queries)
    assert model.score(queries, labels_of(queries)) > 0.85
    assert probabilities.sum(1) == pytest.approx(1)
    answers = list(model.answers(queries))
    assert [one.label for one in answers] == model.classes_[probabilities.argmax(1)].tolist()
    assert [one.confidence for one in answers] == pytest.approx(probabilities.max(1))
    assert model.predict_proba(queries[3:4])[0] == pytest.approx(probabilities[3], abs=1e-4)


def test_numbers_as_labels_and_uneven_classes(small):
    images = [noise(seed) for seed in range(3)] + EXAMPLES[:1]
    model = Classifier(small).fit(images, np.array([7, 7, 7, 2]))
    assert model.classes_.tolist() == [2, 7]
    assert model.predict(images).tolist() == [7, 7, 7, 2]
    assert model.answer(images[1]).closest == 1
    assert model.predict([]).shape == (0,)


def test_changing_the_metric_encodes_nothing(small, monkeypatch):
    Classifier(small).fit(EXAMPLES, labels_of(EXAMPLES))
    monkeypatch.setattr(small, "run", None)
    for metric in SET_METRICS:
        assert Classifier(small, metric).fit(EXAMPLES, labels_of(EXAMPLES)).score(EXAMPLES, labels_of(EXAMPLES)) == 1


def test_the_outlined_matches_add_up_to_the_score(dino):
    for metric in ("sum-min", "match-sum", "min-min", "top-m"):
        model = Classifier(dino, metric).fit(EXAMPLES, labels_of(EXAMPLES))
        matches = model.match(QUERIES[0], "fish")
        total = (matches.cosines[range(10), matches.partners] * matches.shares).sum()
        assert float(total) == pytest.approx(
            float(model.method_.scores(model.matcher_, dino.encode(QUERIES[:1]))[0, 1]), abs=1e-5
        )


def test_one_bad_query_loses_no_other(small):
    model = Classifier(small).fit(EXAMPLES, labels_of(EXAMPLES))
    first, bad, last = model.answers([EXAMPLES[0], b"junk", EXAMPLES[1]])
    assert (first.label, type(bad), last.label) == ("bird", InputError, "fish")


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        ([], [], "no examples"),
        (EXAMPLES[:2], ["a"], "2 images but 1 labels"),
        (EXAMPLES[:2], ["a", None], "all text or all numbers"),
        ([EXAMPLES[0], EXAMPLES[0].read_bytes()], ["a", "b"], "same image"),
        ([EXAMPLES[0], 5], ["a", "b"], "not int"),
    ],
)
def test_bad_examples_get_a_clear_message(small, images, labels, message):
    with pytest.raises(InputError, match=message):
        Classifier(small).fit(images, labels)


def test_bad_use_gets_a_clear_message(small):
    with pytest.raises(InputError, match="Choose from: sum-min"):
        Classifier(small, "cosine").fit(EXAMPLES, labels_of(EXAMPLES))
    with pytest.raises(InputError, match="Call fit"):
        Classifier(small).predict(EXAMPLES)


def test_bad_examples_can_be_skipped(small):
    images, labels, skipped = [EXAMPLES[0], b"junk", "missing.jpg", EXAMPLES[1]], "abca", []
    with pytest.raises(InputError, match="Only one class"):
        Classifier(small).fit(images, labels, skip=skipped.append)
    assert len(skipped) == 2
    model = Classifier(small).fit(images, "abcd", skip=skipped.append)
    assert model.predict(EXAMPLES[:2]).tolist() == model.classes_.tolist() == ["a", "d"]


def test_bad_strangers_and_a_bad_first_row_can_be_skipped(small):
    skipped, labels = [], labels_of(EXAMPLES)
    model = Classifier(small).fit(EXAMPLES, labels, skip=skipped.append, strangers=[b"junk", noise(0)])
    assert model.fingerprint() == Classifier(small).fit(EXAMPLES, labels, strangers=[noise(0)]).fingerprint()
    with pytest.raises(InputError):
        Classifier(small).fit(EXAMPLES, labels, strangers=[b"junk"])
    model = Classifier("precomputed").fit([[np.nan, 0], [0, 1], [1, 0]], "abc", skip=skipped.append)
    assert (model.classes_.tolist(), len(skipped)) == (["b", "c"], 2)


@pytest.mark.parametrize(
    "change",
    [
        {"metric": "min-min"},
        {"metric": "simplex"},
        {"top_m": 1},
        {"learning": "prototype"},
        {"descriptions": {"cow": "a cow"}},
        {"encoder": "precomputed"},
        {"keep": np.float64(0.5)},
        {"refine": True},
    ],
    ids=str,
)
def test_what_is_saved_after_set_params_answers_as_the_model_does(small, tmp_path, change):
    model, queries = Classifier(small, "top-m").fit(EXAMPLES, labels_of(EXAMPLES)), QUERIES[::4]
    fingerprint = model.fingerprint()
    model.set_params(**change).save(tmp_path / "saved")
    loaded = Classifier.load(tmp_path / "saved")
    assert loaded.logits(queries) == pytest.approx(model.logits(queries), abs=1e-4)
    assert loaded.is_known(queries).tolist() == model.is_known(queries).tolist()
    assert loaded.match(queries[0], "fish").shares.tolist() == model.match(queries[0], "fish").shares.tolist()
    assert loaded.fingerprint() == model.fingerprint()
    assert (model.fingerprint() != fingerprint) == ("keep" in change or "refine" in change)


def test_a_fit_that_fails_leaves_the_classifier_as_it_was(small):
    model = Classifier(small).fit(EXAMPLES, labels_of(EXAMPLES))
    fingerprint, logits = model.fingerprint(), model.logits(QUERIES[:2])
    with pytest.raises(InputError):
        model.set_params(metric="min-min").fit([b"junk", EXAMPLES[0]], "ab")
    assert model.fingerprint() == fingerprint
    assert model.logits(QUERIES[:2]) == pytest.approx(logits)


def test_the_fingerprint_follows_precomputed_features(tmp_path):
    first, second = np.random.default_rng(0).normal(size=(2, 4, 6))
    tables = first, second, first.reshape(4, 2, 3)
    models = [Classifier("precomputed").fit(table, "aabb") for table in tables]
    models.append(Classifier("precomputed").fit(first, "aabb", strangers=second))
    assert len({model.fingerprint() for model in models}) == len(models)
    for model in models:
        model.save(tmp_path / "saved")
        assert Classifier.load(tmp_path / "saved").fingerprint() == model.fingerprint()


@pytest.mark.parametrize("kind", [Classifier, Model])
def test_a_classifier_can_be_inspected_unfitted_and_with_one_class(kind):
    for model in (kind("precomputed"), kind("precomputed").fit(np.eye(4), "aaaa")):
        assert "predict" in dir(model) and inspect.getmembers(model)
        with pytest.raises(InputError):
            model.match(np.ones(4), "a")
