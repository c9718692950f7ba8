import csv
import io
import json
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.ops import box_iou

import fewshot
from benchmarks.gradient_simplex import descend
from fewshot import Classifier, InputError
from fewshot.encoders.network import Regions
from fewshot.explain.simplex_views import pair_objects
from fewshot.simplex.crops import crop_boxes
from fewshot.simplex.metrics import shared_objects
from fewshot.simplex.objects import fit_scenes
from fewshot.simplex.settings import SimplexSettings
from fewshot.simplex.solver import fit_simplices, nearest_weights
from fewshot.tasks.samples import SAMPLES_FOLDER, sample_task
from helpers import EXAMPLES, THINGS, run_cli

SEEDS, SIZES = st.integers(0, 10**6), st.sampled_from([2, 3])
TWO = SAMPLES_FOLDER / "two-objects/examples/bird/blackbird-and-flower1.jpg"


def planted(seed, k, noise=0.0, crops=120):
    rng = np.random.default_rng(seed)
    vertices = np.linalg.qr(rng.normal(size=(16, k))).Q.T + rng.normal(size=16) * 0.1
    weights = np.concatenate([np.eye(k), rng.dirichlet([0.3] * k, crops - k)])
    features = weights @ vertices + noise * rng.normal(size=(crops, 16))
    return torch.tensor(features[None]).float(), torch.tensor(vertices).float()


@given(SEEDS, SIZES)
def test_planted_vertices_are_recovered(seed, k):
    features, vertices = planted(seed, k, noise=0.003)
    (fit,) = fit_simplices(features, 1e-3, (k,))
    found = (fit.mixture @ features)[0]
    assert min((found[list(order)] - vertices).norm(dim=1).max() for order in permutations(range(k))) < 0.05


@given(SEEDS, SIZES, st.sampled_from([0.0, 0.05, 0.9]), st.sampled_from([1, 2, 3]))
def test_weights_obey_their_constraints_and_the_objective_never_rises(seed, k, lam, true_k):
    features, _ = planted(seed, true_k, noise=0.1 * (seed % 3))
    fits = [fit_simplices(features, lam, (k,), rounds)[0] for rounds in range(1, 9)]
    assert torch.cat([fit.objective for fit in fits]).diff().max() <= 1e-5
    last = fits[-1]
    assert last.weights.min() >= 0
    assert last.weights.sum(-1).numpy() == pytest.approx(1, abs=1e-5)
    error = (last.weights @ last.mixture @ features - features).square().sum(-1).mean()
    assert float(last.error) == pytest.approx(float(error), abs=1e-4)


@given(SEEDS, SIZES, st.sampled_from([1, 2, 5]))
def test_no_point_of_the_simplex_is_nearer_than_the_exact_step(seed, k, dim):
    rng = np.random.default_rng(seed)
    vertices, points = rng.normal(size=(k, dim)), rng.normal(size=(30, dim))
    weights = nearest_weights((vertices @ vertices.T)[None], (vertices @ points.T)[None])[0].T
    others = rng.dirichlet([0.5] * k, 2000) @ vertices
    nearest = np.linalg.norm(points[:, None] - others, axis=-1).min(1)
    assert (np.linalg.norm(weights @ vertices - points, axis=1) <= nearest + 1e-4).all()


def test_the_objective_is_no_higher_than_gradient_descents():
    features = torch.cat([planted(seed, 3, noise=0.05)[0] for seed in range(3)])
    assert (fit_simplices(features, 0.05, (3,))[0].objective <= descend(features, 3, 0.05) * 1.001).all()


@pytest.mark.parametrize(("k", "noise"), [(1, 0.0), (1, 0.03), (2, 0.06), (3, 0.01)])
def test_the_elbow_finds_the_planted_number(k, noise):
    (scene,) = fit_scenes([Regions(planted(5, k, noise)[0][0])], SimplexSettings(crops=120))
    assert len(scene.objects) == k
    assert sum(one.share for one in scene.objects) == pytest.approx(1)


@given(SEEDS, st.integers(3, 300))
def test_crops_lie_inside_the_photo(seed, count):
    boxes = crop_boxes(count, seed)
    assert boxes.min() >= 0
    assert boxes.max() <= 1
    assert (boxes[:, 2:] - boxes[:, :2]).prod(1).min() >= 0.0799


def test_the_object_that_examples_share_is_the_prototype():
    a, b, c, d = torch.eye(4)
    examples = torch.stack([torch.stack(objects) for objects in ((b, a, b), (a, c, a), (d, d, a))])
    assert torch.equal(shared_objects(examples), a.expand(3, 4))
    assert torch.equal(shared_objects(examples[:1]), examples[0])


@pytest.mark.parametrize("name", ["dino", "small"])
def test_degenerate_photos_give_one_object(name, request):
    stripe = np.tile(np.linspace(0, 20, 6000).astype(np.uint8), (40, 1)) + 100
    for image in (Image.new("RGB", (200, 100), "teal"), Image.new("RGB", (1, 1)), Image.fromarray(stripe)):
        (found,) = fewshot.find_objects(request.getfixturevalue(name), image)
        assert found.share == pytest.approx(1)
        assert all(np.isfinite(np.asarray(part)).all() for part in vars(found).values())
        assert 0 <= found.box[0] < found.box[2] <= 1


def test_two_objects_are_boxed_and_the_seed_decides(dino):
    found = fewshot.find_objects(dino, TWO)
    placed = torch.tensor([[0.047, 0.2, 0.453, 0.58], [0.54, 0.3, 0.96, 0.9]])
    assert len(found) == 2
    assert box_iou(placed, torch.tensor([one.box for one in found])).amax(1).min() > 0.5
    assert len(fewshot.find_objects(dino, EXAMPLES[0])) == 1
    assert len(fewshot.find_objects(dino, EXAMPLES[0], k=3)) == 3
    uncached = fewshot.find_objects(dino, Image.open(TWO))
    assert [one.crop for one in uncached] == [one.crop for one in found]
    assert [one.crop for one in fewshot.find_objects(dino, TWO, seed=1)] != [one.crop for one in found]


def test_the_papers_settings_and_bad_ones(dino):
    paper = SimplexSettings.for_encoder(dino.card.tuning, paper=True)
    assert (paper.crops, paper.real_crops, paper.lam, paper.threshold, paper.mix) == (200, True, 0.05, 1.5, 0.25)
    assert sum(one.share for one in fewshot.find_objects(dino, TWO, paper=True, crops=8)) == pytest.approx(1)
    for settings, message in (({"lam": 1}, "lam is a number"), ({"k": 4}, "not 4"), ({"lambda": 0}, "Choose from")):
        with pytest.raises(InputError, match=message):
            fewshot.find_objects(dino, TWO, **settings)


@pytest.mark.parametrize("metric", ["sum-min", "simplex"])
def test_choosing_the_objects_mends_the_sample(dino, metric):
    task = sample_task("two-objects")
    queries, truth = [item.photo for item in task.queries], [item.label for item in task.queries]
    before = Classifier.from_task(task, dino, metric=metric).score(queries, truth)
    for item in list(task.examples):
        left, right = sorted(fewshot.find_objects(dino, item.photo), key=lambda one: one.box)
        task.choose_object(item, (left if item.label in ("bird", "fish") else right).box)
    assert before < 0.7
    assert Classifier.from_task(task, dino, metric=metric).score(queries, truth) > 0.9


def test_a_query_is_paired_with_the_like_object(dino):
    model = Classifier.from_task(sample_task("two-objects"), dino, metric="simplex")
    for query, on_the_left in (("bird/magpie.jpg", True), ("flower/flower2.jpg", False)):
        pairing = pair_objects(model, THINGS / "queries" / query, TWO)
        assert (pairing.example.objects[pairing.example_object].box[0] < 0.3) == on_the_left


def test_the_command_lists_the_photos_with_several_objects(tmp_path):
    rows = list(csv.DictReader(io.StringIO(run_cli("objects", TWO, EXAMPLES[0], "--several").stdout)))
    assert [(row["file"], row["objects"], row["object"]) for row in rows] == [
        (str(TWO), "2", "1"),
        (str(TWO), "2", "2"),
    ]
    result = run_cli("objects", EXAMPLES[0], tmp_path / "absent.png", "--json")
    ((name, (found,)),) = [record.values() for record in json.loads(result.stdout)]
    assert (name, found["share"], len(found["box"]), result.returncode) == (str(EXAMPLES[0]), 1, 4, 1)
