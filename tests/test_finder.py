"""Finding things in the library: from boxes, from names, and at a click."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.ops import box_iou, nms

import fewshot
from dots import dots
from fewshot import Finder, InputError
from fewshot.errors import DownloadError
from fewshot.finder import locating
from fewshot.finder.locating import Located
from fewshot.finder.naming import renamed
from fewshot.finder.things import BoxedPhoto, Thing, box_tensor
from fewshot.finder.views import Views
from fewshot.outlines import candidates, patches
from fewshot.outlines.boxes import areas, coverage, overlaps, without_repeats
from fewshot.photos.sources import as_photo
from fewshot.tasks import SAMPLES_FOLDER
from helpers import THINGS, noise

ASTRONAUT, HELMET = SAMPLES_FOLDER / "scenes/astronaut.jpg", (0.54, 0.67, 0.99, 1.0)
BLANK = Image.new("RGB", (160, 160), (205, 205, 205))


def iou(first, second):
    return float(overlaps(torch.tensor([first]), torch.tensor([second])))


@pytest.fixture(scope="module")
def finder(coarse, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_HOME", str(tmp_path_factory.mktemp("home")))
        return Finder(coarse, outlines=False).fit(*zip(dots(0), dots(1), strict=True))


def test_two_boxed_photos_count_the_rest_and_a_saved_finder_does_the_same(finder, tmp_path):
    image, truth = dots(2, discs=3, squares=5)
    things, nothing = finder.find([image, BLANK])
    assert Counter(one.label for one in things) == {"disc": 3, "square": 5} and nothing == []
    assert overlaps(box_tensor(things), torch.tensor([box for _, box in truth])).amax(1).min() > 0.6
    everything = finder.find(image, threshold=0)[0]
    assert len(everything) > 8 and everything[:8] == things
    assert (finder.tag_scores([dots(3, discs=0)[0], BLANK]) > 0.4).tolist() == [[False, True], [False, False]]
    assert finder.tag_scores([]).shape == (0, 2) and finder.find([]) == []

    finder.save(tmp_path / "dots.finder")
    loaded = Finder.load(tmp_path / "dots.finder")
    assert loaded.find([image]) == [things] and loaded.fingerprint() == finder.fingerprint()
    assert Finder.load(tmp_path / "dots.finder", threshold=0.9).fingerprint() != finder.fingerprint()


def test_one_bad_photo_loses_no_other(finder):
    bad, good = finder.answers([b"no photo", dots(2)[0]])
    assert isinstance(bad, InputError) and len(good) == 6


def test_the_classifier_names_a_box_whose_class_is_unclear(finder):
    image, things = dots(4, discs=1, squares=1)
    unclear = Located(torch.tensor([box for _, box in things]), torch.tensor([[0.4, 0.5], [0.5, 0.4]]))
    assert renamed(finder.classifier_, as_photo(image), unclear, are_outlines=False).chances.argmax(1).tolist() == [
        0,
        1,
    ]


def test_an_unrelated_class_changes_no_box_and_an_example_renames_its_like(default):
    bird, fish = THINGS / "examples/bird/blackbird.jpg", THINGS / "examples/fish/stripedfish.jpg"
    names = {"bird": "bird", "dog": "dog"}
    classifier = fewshot.Classifier(default, descriptions=names, good="").fit([fish], ["Wanda"])
    seen_as_bird = Located(torch.tensor([[0.0, 0, 1, 1]]), torch.tensor([[0, 0.9, 0]]))
    kept, changed = (renamed(classifier, as_photo(one), seen_as_bird, True).chances[0] for one in (bird, fish))
    assert kept[1] > 0.8 and changed[0] > 0.8 and kept[2] == changed[2] == 0


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([[("a", (10, 10, 50, 50))]], "outside the photo.*not pixels"),
        ([[("a", (0.2, 0.2, 0.2, 0.5))]], "has no area"),
        ([[("a", (0.2, float("nan"), 0.4, 0.5))]], "outside the photo"),
        ([[(0.1, 0.1, 0.2, 0.2)]], "a thing is .label"),
        ([[("a", (0, 0, 1, 1))] * 1001], "limit of 1,000 a photo"),
        ([[]], "nothing to find"),
        ([], "1 images but 0 lists"),
    ],
)
def test_bad_boxes_are_named(small, boxes, message):
    with pytest.raises(InputError, match=message):
        Finder(small).fit([BLANK], boxes)


def test_a_class_with_no_box_needs_an_encoder_that_reads_names(small):
    with pytest.raises(InputError, match="“dog” has no box"):
        Finder(small, descriptions={"dog": "dog"}).fit([], [])


def test_a_fit_that_is_cut_short_leaves_the_finder_as_it_was(finder):
    def stop(done, total):
        raise KeyboardInterrupt

    before = finder.fingerprint()
    with pytest.raises(KeyboardInterrupt):
        finder.fit(*zip(dots(5), strict=True), progress=stop)
    assert finder.fingerprint() == before


def test_smaller_things_are_read_at_a_higher_resolution_and_tiles_keep_their_places(monkeypatch):
    def patches_for(side):
        return Views([BoxedPhoto(None, [Thing("a", (0, 0, side, side))])], ["a"]).needed_resolution().patches

    assert patches_for(0.5) < patches_for(0.1) < patches_for(0.02) == patches.MOST_PATCHES
    whole = patches.grid_of(dots(0)[0], patches.Resolution(100, (0,)))
    monkeypatch.setattr(patches, "_TILE", 4)
    tiled = patches.grid_of(dots(0)[0], patches.Resolution(101, (0,)))
    looks = (one.flatten(0, 1) - one.mean((0, 1)) for one in (whole, tiled))
    assert torch.cosine_similarity(*looks).mean() > 0.5 and whole.shape == tiled.shape


def test_a_click_a_name_and_one_boxed_photo_outline_a_large_thing(default, tmp_path):
    """One test, since each would have SAM read the photo again."""
    boxes = fewshot.boxes_at(ASTRONAUT, 0.76, 0.85)
    assert len(boxes) <= 3 and iou(boxes[0], HELMET) > 0.7
    assert candidates.Candidates(ASTRONAUT).named(default, "giraffe") == []

    named = Finder(default, descriptions={"helmet": "a helmet", "giraffe": "giraffe"}).fit([], [])
    assert (named.tag_scores([ASTRONAUT]) > 0.4).tolist() == [[False, True]]
    named.save(tmp_path / "names.finder")
    things, nothing = Finder.load(tmp_path / "names.finder").find([ASTRONAUT, BLANK])
    assert things[0].label == "helmet" and iou(things[0].box, HELMET) > 0.7 and nothing == []

    boxed = Finder(default).fit([ASTRONAUT], [[(7, HELMET)]])
    assert boxed.uses_outlines_ and boxed.named_ == []
    (thing,) = boxed.find([ASTRONAUT])[0]
    assert thing.label == 7 and iou(thing.box, HELMET) > 0.7


def test_offline_a_click_gets_the_simplexs_boxes(monkeypatch):
    def refuse(_):
        raise DownloadError("No network.")

    monkeypatch.setattr(candidates, "Candidates", refuse)
    with pytest.warns(UserWarning, match="simplex method instead"):
        x0, y0, x1, y1 = fewshot.boxes_at(SAMPLES_FOLDER / "two-objects/mandarine-and-pigface.jpg", 0.3, 0.5)[0]
    assert x0 <= 0.3 <= x1 and y0 <= 0.5 <= y1
    monkeypatch.setattr(locating, "download_sam", refuse)
    with pytest.warns(UserWarning, match="Sliding windows"):
        assert not locating.suits_outlines(Views([BoxedPhoto(None, [Thing("a", HELMET)])], ["a"]))
    with pytest.raises(InputError, match="fraction of the image's width"):
        fewshot.boxes_at(noise(0), 120, 0.5)


@given(st.integers(0, 10**6))
def test_box_arithmetic_agrees_with_torchvisions(seed):
    generator = np.random.default_rng(seed)
    boxes = torch.tensor(np.sort(generator.random((12, 2, 2)), 1)).flatten(1).float()
    scores = torch.tensor(generator.random(12)).float()
    assert torch.allclose(overlaps(boxes, boxes), box_iou(boxes, boxes), atol=1e-4)
    assert without_repeats(overlaps(boxes, boxes) > 0.3, scores) == nms(boxes, scores, 0.3).tolist()
    assert torch.allclose(coverage(boxes, 5, 7).mean((1, 2)), areas(boxes), atol=1e-5)
