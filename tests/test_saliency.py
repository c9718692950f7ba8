from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import fewshot
from common.reasons import rivals
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import build_network
from fewshot.encoders.setfeat.network import new_card
from fewshot.encoders.siglip2.registers import REGISTERS, with_a_place
from fewshot.errors import InputError
from fewshot.explain import attribution, heatmaps
from fewshot.explain.reasons import leads, membership, reasons
from fewshot.explain.saliency import contrast, explain, name_map, term_maps
from fewshot.explain.simplex_views import class_plane
from fewshot.explain.techniques import TECHNIQUES
from fewshot.matching.names import SET_METRICS
from fewshot.photos.sources import as_photo
from fewshot.simplex.objects import find_scene
from fewshot.simplex.settings import SimplexSettings
from fewshot.tasks.annotations import Item
from fewshot.tasks.samples import SAMPLES_FOLDER, sample_task
from helpers import EXAMPLES, QUERIES, labels_of

BIRD, FISH = (next(path for path in QUERIES if path.parent.name == name) for name in ("bird", "fish"))
ASTRONAUT, COFFEE = sorted(SAMPLES_FOLDER.glob("scenes/*"))


@pytest.fixture(autouse=True)
def few_passes(monkeypatch):
    monkeypatch.setattr(attribution, "NOISY_COPIES", 2)
    monkeypatch.setattr(attribution, "STEPS", 2)


def fitted(encoder, metric="sum-min", examples=EXAMPLES):
    return fewshot.Classifier(encoder, metric).fit(examples, labels_of(examples))


def side_by_side(left, right):
    scene = Image.new("RGB", (400, 200))
    for path, x in ((left, 0), (right, 200)):
        scene.paste(fewshot.load_image(path).resize((200, 200)), (x, 0))
    return scene


@pytest.mark.parametrize("metric", SET_METRICS)
def test_the_terms_add_up_to_the_classifiers_score(dino, metric):
    model = fitted(dino, metric)
    scores = [model.match(BIRD, label).score for label in model.classes_]
    assert scores == pytest.approx(model.method_.scores(model.matcher_, dino.encode([BIRD]))[0].tolist(), abs=1e-5)


@pytest.mark.parametrize("technique", TECHNIQUES)
@pytest.mark.parametrize("family", ["small", "dino"])
def test_every_technique_gives_a_map_per_mapper_in_the_photos_shape(request, family, technique):
    steps = []
    with torch.inference_mode():
        maps = fewshot.mapper_saliency(
            request.getfixturevalue(family),
            side_by_side(BIRD, FISH),
            BIRD,
            technique=technique,
            progress=lambda *amounts: steps.append(amounts),
        )
    assert maps.shape == (10, 200, 400) and steps[-1] == (10, 10)
    assert maps.min() >= 0 and maps.isfinite().all() and heatmaps.has_signal(maps.sum(0))


def test_the_gradient_is_autograds(small):
    paired = fitted(small).match(BIRD, "bird").terms
    pixels = (small.pixels(BIRD)[None] / 255).requires_grad_()
    paired(small.network(small.normalise(pixels)))[0, 7].backward()
    expected = attribution.blurred(pixels.grad[0].abs().amax(0), attribution.SMOOTHING) * small.size**2
    torch.testing.assert_close(term_maps(small, BIRD, paired, "gradient")[7], expected, rtol=0.02, atol=1e-4)


def test_integrated_gradients_add_up_to_the_terms_rise_from_the_blurred_photo(small, monkeypatch):
    monkeypatch.setattr(attribution, "STEPS", 16)
    paired, pixels = fitted(small).match(BIRD, "bird").terms, small.pixels(BIRD)[None] / 255
    sharp, blurred = paired(small.run(torch.cat([pixels, attribution.blurred(pixels)])))
    totals = term_maps(small, BIRD, paired, "integrated-gradients", signed=True).mean((1, 2))
    torch.testing.assert_close(totals, sharp - blurred, atol=0.05, rtol=0.1)


def test_the_map_follows_the_class_that_is_asked_about(dino):
    model, scene, half = fitted(dino), side_by_side(BIRD, FISH), dino.size // 2
    bird, fish = (explain(model, scene, label, EXAMPLES).combined for label in ("bird", "fish"))
    assert bird[:, :half].sum() > bird[:, half:].sum() and fish[:, :half].sum() < fish[:, half:].sum()
    lead = contrast(model, scene, "bird", "fish", "attention")
    assert lead[:, :half].sum() > 0 > lead[:, half:].sum()


@pytest.mark.parametrize("technique", ["hirescam", "grad-cam"])
def test_a_photo_of_one_thing_speaks_for_that_thing(dino, technique):
    model = fitted(dino)
    for label, rival in (("fish", "insect"), ("bird", "fish")):
        for photo in sorted((EXAMPLES[0].parents[2] / "queries" / label).iterdir())[:2]:
            lead = contrast(model, photo, label, rival, technique)
            assert lead.relu().sum() > 3 * (-lead).relu().sum()


def test_a_windows_map_stays_in_its_window(dino):
    top_left = fewshot.mapper_saliency(dino, side_by_side(BIRD, FISH), EXAMPLES[0])[1]
    assert top_left[:140, :280].sum() > 0.97 * top_left.sum()


def test_an_example_matches_itself_among_several(small):
    examples = [*EXAMPLES, BIRD]
    found = explain(fitted(small, "match-sum", examples), BIRD, "bird", examples)
    assert found.examples == [len(EXAMPLES)] * 10
    assert found.example_maps.shape == found.maps.shape


@pytest.mark.parametrize(("name", "layout", "count"), [("conv4-64", None, 1), ("setfeat4-64", (2, 0, 0, 0), 2)])
def test_other_layouts(name, layout, count):
    card = new_card(name, layout)
    encoder = Encoder(Checkpoint(card, build_network(card).state_dict()))
    for technique in TECHNIQUES:
        assert len(fewshot.mapper_saliency(encoder, BIRD, FISH, technique=technique)) == count


def test_a_blank_photo_has_no_signal_and_is_drawn_without_a_map(small):
    blank = Image.new("RGB", (30, 20), "red")
    maps = fewshot.mapper_saliency(small, blank, BIRD)
    assert not any(map(heatmaps.has_signal, [*maps, torch.ones(4, 4)]))
    assert len(heatmaps.overlay(blank, maps[0]).getcolors()) == 1


def test_the_overlay_uses_the_legends_colours():
    photo, ramp = Image.new("RGB", (256, 4), "red"), torch.linspace(0, 3, 256).expand(4, -1)
    assert np.array_equal(heatmaps.overlay(photo, ramp, 1), heatmaps.legend(size=(256, 4)))
    assert np.array_equal(heatmaps.overlay(photo, ramp, 0), photo)


def test_threads_that_ask_at_once_get_their_own_maps(small):
    def ask(case):
        return fewshot.mapper_saliency(small, case[0], EXAMPLES[0], technique=case[1])

    cases = [(BIRD, "grad-cam"), (FISH, "grad-cam"), (BIRD, "smoothgrad"), (FISH, "hirescam")]
    alone = list(map(ask, cases))
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(ask, cases)), alone)


def test_bad_requests_are_named(small):
    with pytest.raises(InputError, match="no saliency method 'lime'"):
        fewshot.mapper_saliency(small, BIRD, FISH, technique="lime")
    with pytest.raises(InputError, match="no class 'cat'"):
        explain(fitted(small), BIRD, "cat", EXAMPLES)


def correlation(one, other):
    return float(torch.stack([one.flatten(), other.flatten()]).corrcoef()[0, 1])


@pytest.mark.parametrize("path", [BIRD, COFFEE], ids=["on white", "a scene"])
def test_the_defaults_map_of_a_mirrored_photo_is_the_mirrored_map(default, path):
    model, photo = fewshot.Classifier(default).fit([*EXAMPLES, COFFEE], [*labels_of(EXAMPLES), "cup"]), Image.open(path)
    label = model.predict([photo])[0]
    pair = photo, ImageOps.mirror(photo)
    why, its_mirror = (reasons(model, one, label, "fish").why for one in pair)
    assert correlation(why, its_mirror.flip(-1)) > 0.9
    mappers, its_mirror = (fewshot.mapper_saliency(default, one, path).sum(0) for one in pair)
    assert correlation(mappers, its_mirror.flip(-1)) > 0.9


def test_registers_and_plain_patches_hand_on_all_their_evidence(default):
    layer = default.network.layers(default.normalise(default.pixels(BIRD)[None]))[0][1]
    torch.testing.assert_close(layer.sources.sum(1), torch.ones(196))
    assert not layer.sources[:, REGISTERS].any() and layer.sources[0, 0] < 0.01 < layer.sources.diagonal().max() - 0.9
    cells = with_a_place(torch.eye(196) > 0)
    assert not cells[:, REGISTERS].any() and cells.any(1).all() and cells[100].sum() == 1


def test_names_alone_are_explained_and_the_map_has_the_leads_sign(default):
    model = fewshot.Classifier(default, descriptions={"bird": "bird", "fish": "fish"}).fit([], [])
    lead, half = reasons(model, side_by_side(BIRD, FISH), "bird", "fish").lead_map, default.size // 2
    assert lead[:, :half].sum() > 0 > lead[:, half:].sum()
    for photo, sign in ((BIRD, 1), (FISH, -1)):
        found = reasons(model, photo, "bird", "fish")
        assert list(found.leads) == ["the names"] and sign * found.leads["the names"] > 0
        assert sign * found.lead_map.sum() > 0.8 * found.lead_map.abs().sum()
    stranger = reasons(model, COFFEE, "bird", "fish")
    assert float(stranger.lead_map.mean()) == pytest.approx(stranger.leads["the names"], abs=1e-3)
    is_white = default.pixels(BIRD).amin(0) > 250
    fits = name_map(model, BIRD, "bird")
    assert fits[~is_white].mean() > 4 * fits[is_white].mean()


@pytest.mark.parametrize("changes", [{}, {"metric": "concat"}, {"metric": "min-min"}, {"good": "fruit"}])
def test_the_leads_add_up_to_the_answers_log_odds(dino, changes):
    examples = [*EXAMPLES, *(path for path in QUERIES if path.parent.name == "fruit")]
    model = fewshot.Classifier(dino, **changes).fit(examples, labels_of(examples), unlabelled=QUERIES[::2])
    chances = dict(zip(model.classes_, model.predict_proba([BIRD])[0], strict=True))
    found = leads(model, BIRD, "bird", "fruit")
    assert sum(found.values()) == pytest.approx(np.log(chances["bird"] / chances["fruit"]), abs=2e-3)
    assert "the other photos" in found and ("the patch distance" in found) == ("good" in changes)


def test_a_corrections_map_is_about_as_large_as_its_part_of_the_score(dino):
    examples, labels = [*EXAMPLES, *QUERIES[:3]], [*labels_of(EXAMPLES), "fish", "bird", "bird"]
    model = fewshot.Classifier(dino).fit(examples, labels)
    scorer, found = model.scorer_, reasons(model, BIRD, "fish", "bird")
    logits = sum(scorer.parts(scorer.features(dino.encode([BIRD]))))[0]
    assert 0.3 < found.why.mean() / (logits[model.index_of("fish")] - logits.mean()) < 2


def test_a_refusal_is_explained_by_the_thing_that_is_of_no_class(dino):
    model, half = fitted(dino), dino.size // 2
    found = membership(model, side_by_side(BIRD, ASTRONAUT))
    assert found.map[:, :half].sum() > found.map[:, half:].sum()
    refused = membership(model, ASTRONAUT)
    assert refused.score == pytest.approx(model.answer(ASTRONAUT).score, abs=1e-3) and refused.score < refused.cutoff
    told = fewshot.Classifier(dino).fit(EXAMPLES, labels_of(EXAMPLES), strangers=[FISH])
    assert membership(told, FISH).taught < -1 and refused.taught == pytest.approx(0, abs=0.1)


def test_an_example_that_a_name_cut_is_shown_cut(default):
    task = sample_task("two-objects")
    model = fewshot.Classifier.from_task(task, default, with_pile=False)
    found = explain(model, task.queries[0].photo, "fruit", [item.photo for item in task.examples], "attention")
    box = model.picked_boxes_[found.examples[0]]
    assert box and found.example_photos[0].box == pytest.approx(box, abs=1e-3)


def test_a_setfeat_mapper_depends_on_no_other(small):
    sets = torch.randn(1, small.mappers, small.dim, generator=torch.Generator().manual_seed(0)).requires_grad_()
    small.network.centring(sets)[0, 4].square().sum().backward()
    assert sets.grad[0].any(1).tolist() == [mapper == 4 for mapper in range(small.mappers)]


def test_a_wrong_answer_is_set_against_the_true_class():
    ranked, photo = ["dress", "shirt", "shoes"], as_photo(b"")
    assert rivals(Item("", "", photo, "shoes"), ranked, "dress") == ["shoes", "shirt"]
    assert rivals(Item("", "", photo, "dress"), ranked, "dress") == ["shirt", "shoes"]
    assert rivals(Item("", "", photo, "hat"), ranked, "shoes") == ["dress", "shirt"]


def test_among_the_classes_each_object_lies_by_its_own_class(default):
    task = sample_task("two-objects")
    model, photo = fewshot.Classifier.from_task(task, default, with_pile=False), task.examples[0].photo
    scene = find_scene(default, photo, SimplexSettings.for_encoder(default.card.tuning).to_locate())
    plane = class_plane(model, task, photo, scene)
    left_to_right = sorted(range(2), key=lambda number: scene.objects[number].box)
    nearest = torch.cdist(plane.vertices[left_to_right], plane.centres).argmin(1)
    assert [plane.labels[index] for index in nearest] == ["bird", "flower"]
