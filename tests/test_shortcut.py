"""The default encoder's shortcut saves work, and changes neither what is right nor what is repeatable."""

import numpy as np
import pytest
from PIL import ImageOps

from fewshot import Classifier, load_image
from fewshot.classifier.shortcut import has_shortcut
from fewshot.errors import InputError
from helpers import EXAMPLES, QUERIES, labels_of


@pytest.fixture
def late(default, monkeypatch):
    """The sizes of the batches that reach SigLIP after DINOv2 has had its say."""
    sizes, run = [], default.network.late_part
    monkeypatch.setattr(default.network, "late_part", lambda pixels: sizes.append(len(pixels)) or run(pixels))
    return sizes


def mirrored(paths):
    """Photos that no other test has put in the cache."""
    return [ImageOps.mirror(load_image(path)) for path in paths]


def test_it_spares_photos_siglip_whatever_the_cache_the_batch_and_the_order(default, late):
    model, photos = Classifier(default).fit(EXAMPLES, labels_of(EXAMPLES)), mirrored(QUERIES[::2])
    assert has_shortcut(model.judge_)
    late.clear()
    cold = list(model.answers([*photos, b"no photo"]))
    assert isinstance(cold.pop(), InputError) and 0 < sum(late) < len(photos)
    late.clear()
    logits = model.logits(photos)
    assert not late
    thorough = list(Classifier(default, shortcut=False).fit(EXAMPLES, labels_of(EXAMPLES)).answers(photos))
    assert [(one.label, one.known) for one in cold] == [(one.label, one.known) for one in thorough]
    for first, again in zip(cold, map(model.answer, photos), strict=True):  # now all of each set is in the cache
        assert (again.label, again.closest) == (first.label, first.closest)
        assert (again.confidence, again.score) == pytest.approx((first.confidence, first.score), abs=0.01)
    assert model.logits(photos[::-1])[::-1] == pytest.approx(logits, abs=0.05)


def test_names_that_ask_about_colour_are_not_overruled_by_the_kind_of_thing(default):
    def tinted(path, colour):
        return ImageOps.colorize(load_image(path).convert("L"), "black", "white", colour)

    first, second = EXAMPLES[2], EXAMPLES[4]
    examples, queries = [tinted(first, "red"), tinted(second, "blue")], [tinted(first, "blue"), tinted(second, "red")]
    quick, thorough = (Classifier(default, shortcut=one).fit(examples, ["red", "blue"]) for one in (True, False))
    assert quick.names_used_
    assert quick.logits(queries) == pytest.approx(thorough.logits(queries), abs=0.05)


def test_a_saved_classifier_keeps_the_choice_and_a_resumed_run_notices_it(default, tmp_path):
    models = [Classifier(default, shortcut=one).fit(EXAMPLES, labels_of(EXAMPLES)) for one in (True, False)]
    for model in models:
        model.save(path := tmp_path / "saved")
        assert np.allclose(Classifier.load(path).logits(QUERIES[:4]), model.logits(QUERIES[:4]), atol=0.05)
    assert models[0].fingerprint() != models[1].fingerprint()
