"""Class names as evidence."""

import numpy as np
import pytest

from fewshot.classifier.estimator import Classifier
from fewshot.cli.console import Skipped
from fewshot.cli.support import fitted
from fewshot.encoders.encoder import Encoder
from fewshot.errors import InputError
from fewshot.tasks.samples import sample_task
from helpers import EXAMPLES, QUERIES, labels_of


@pytest.mark.parametrize("names", ["bird fish flower fruit guitar insect", "Vogel poisson цветок fruta ギター insetto"])
def test_names_alone_in_any_language(default, names):
    model = Classifier(default, descriptions=dict(zip(labels_of(EXAMPLES), names.split(), strict=True))).fit([], [])
    assert model.score(QUERIES, labels_of(QUERIES)) > 0.85


@pytest.mark.parametrize("classes", [2, 6])
def test_a_wrong_or_empty_name_does_no_harm(default, classes):
    examples, right = EXAMPLES[:classes], labels_of(EXAMPLES[:classes])
    members = [path for path in QUERIES if path.parent.name in right]
    plain = Classifier(default, use_names=False).fit(examples, range(classes)).predict(members)
    codes, words = [f"IMG_{4411 + number}" for number in range(classes)], ["mine", "b", "Tuesday", "keep", "x", "old"]
    for names in (right[1:] + right[:1], codes, words[:classes], words[classes - 1 :: -1]):
        model = Classifier(default, descriptions=dict(enumerate(names))).fit(examples, range(classes))
        assert (model.predict(members) != plain).sum() <= len(members) // 20
    swapped = Classifier(default).fit(examples, right[1:] + right[:1])
    assert swapped.names_used_ == []
    assert Classifier(default).fit(examples, right).names_used_ == right


def test_named_classes_mix_with_examples_and_are_saved_without_the_text_half(default, tmp_path, monkeypatch):
    model = Classifier(default, descriptions={"guitar": "guitar", "insect": "insect"}).fit(
        EXAMPLES[:4], labels_of(EXAMPLES[:4])
    )
    assert model.score(QUERIES, labels_of(QUERIES)) > 0.85
    model.save(tmp_path / "saved")
    monkeypatch.setattr(Encoder, "read_text", None)
    assert np.allclose(Classifier.load(tmp_path / "saved").predict_proba(QUERIES), model.predict_proba(QUERIES))


def test_a_name_needs_an_encoder_that_reads_it(small):
    with pytest.raises(InputError, match="needs an encoder that reads names"):
        Classifier(small, descriptions={"a": "a", "b": "b"}).fit([], [])


def test_the_name_picks_the_object_that_was_meant(default):
    task = sample_task("two-objects")
    queries, truth = [item.photo for item in task.queries], [item.label for item in task.queries]
    named, plain = (Classifier.from_task(task, default, use_names=on) for on in (True, False))
    assert any(named.picked_boxes_) and not any(plain.picked_boxes_)
    assert named.score(queries, truth) > max(plain.score(queries, truth), 0.9)


def test_a_text_file_of_names_as_support(tmp_path):
    (tmp_path / "names.txt").write_text("bird\nfish\n")
    assert fitted(tmp_path / "names.txt", Skipped()).predict(EXAMPLES[:2]).tolist() == ["bird", "fish"]
