import numpy as np
import pytest

from fewshot import Classifier, InputError
from fewshot.matching.names import METRICS, SET_METRICS
from helpers import EXAMPLES, QUERIES, labels_of, noise


@pytest.mark.parametrize("metric", METRICS)
def test_the_sample_is_classified_from_one_example_each(dino, metric):
    model = Classifier(dino, metric).fit(EXAMPLES, labels_of(EXAMPLES))
    probabilities = model.predict_proba(QUERIES)
    assert model.score(QUERIES, labels_of(QUERIES)) > 0.85
    assert probabilities.sum(1) == pytest.approx(1)
    answers = list(model.answers(QUERIES))
    assert [one.label for one in answers] == model.classes_[probabilities.argmax(1)].tolist()
    assert [one.confidence for one in answers] == pytest.approx(probabilities.max(1))
    assert model.predict_proba(QUERIES[3:4])[0] == pytest.approx(probabilities[3], abs=1e-4)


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
