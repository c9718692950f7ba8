"""A researcher's own methods, backbones and features in `evaluate`."""

import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

import fewshot
from fewshot.errors import InputError
from helpers import QUERIES, THINGS, clusters, run_cli

FEATURES, LABELS = clusters(0, [12] * 6, 1.5)
SMALL = {"way": 4, "queries": 2, "episodes": 25}
MINE = """
import torch

def nearest(examples, labels, queries):
    return labels[((queries[:, None] - examples) ** 2).sum(-1).argmin(1)]

def colours():
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
"""


def cosines(examples, labels, queries):
    return queries @ examples.T / np.linalg.norm(examples, axis=1)


def colours():
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten(), torch.nn.Dropout())


def test_a_function_and_an_estimator_get_the_episodes_that_our_metrics_get():
    methods = ["sum-min", cosines, LogisticRegression, LogisticRegression(C=100)]
    found = fewshot.evaluate(FEATURES, LABELS, methods=methods, **SMALL)
    ours, function, _, estimator = found.results
    assert torch.equal(ours.predictions, function.predictions) and function.overall(ours) == (0, 0)
    assert estimator.name == "precomputed, LogisticRegression 2" and estimator.accuracy.mean > 0.4
    assert estimator.minus(ours).mean == pytest.approx(estimator.accuracy.mean - ours.accuracy.mean)
    assert "precomputed, cosines" in str(found) and "+0.00 ± 0.00" in str(found)


def test_protonet_is_scikit_learns_nearest_centroid():
    ours, theirs = fewshot.evaluate(FEATURES, LABELS, methods=["protonet", NearestCentroid()], shot=3, **SMALL).results
    assert torch.equal(ours.predictions, theirs.predictions)


def test_the_order_of_the_queries_gives_nothing_away():
    (result,) = fewshot.evaluate(FEATURES, LABELS, methods=lambda *_: np.arange(4).repeat(2), **SMALL).results
    assert result.accuracy.mean < 0.4


def test_a_function_can_ask_for_sets():
    def first_mapper(examples, labels, queries):
        return cosines(examples[:, 0], labels, queries[:, 0])

    first_mapper.takes_sets = True
    sets = torch.stack([FEATURES, FEATURES.flip(0)], 1)
    (result,), (plain,) = (
        fewshot.evaluate(rows, LABELS, methods=method, **SMALL).results
        for rows, method in ((sets, first_mapper), (FEATURES, cosines))
    )
    assert torch.equal(result.predictions, plain.predictions)


def test_a_module_and_its_precomputed_features_agree_in_any_order(small):
    module = colours()
    module.transform = lambda image: torch.from_numpy(np.array(image, np.float32)).permute(2, 0, 1)
    rows = module.eval()(torch.stack([module.transform(fewshot.load_image(path)) for path in QUERIES[::-1]]))
    files = [f"{path.parent.name}\\{path.name}" for path in QUERIES[::-1]]
    encoders = {"module": module.train(), "rows": (rows, files), "ours": small}
    first, second, ours = fewshot.evaluate(THINGS / "queries", encoders=encoders, **SMALL).results
    assert torch.equal(first.predictions, second.predictions) and module[2].training
    assert ours.episodes is first.episodes and len(first.provenance.weights) == 64
    with pytest.raises(InputError, match="has no features for"):
        fewshot.evaluate(THINGS / "queries", encoders=(rows[1:], files[1:]), **SMALL)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": lambda *_: 1 / 0}, r"episode 1: ZeroDivisionError.* in line \d+ of .*test_own_work"),
        ({"methods": lambda *_: np.full(8, 4)}, "returned the label 4"),
        ({"methods": lambda *_: np.full((8, 4), np.nan)}, "scores that are NaN"),
        ({"methods": lambda *_: [0, 1]}, "must return 8 labels"),
        ({"encoders": "dinov2-s"}, "need no encoder"),
        ({"methods": 3}, "is none of these"),
        ({"methods": "simplex"}, "no metric for your own features"),
        ({"labels": LABELS[1:]}, r"must give numbers as \[71, dim\]"),
        ({"data": FEATURES * np.nan}, "NaN or infinite"),
        ({"labels": None}, "together with their labels"),
    ],
)
def test_what_is_wrong_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        fewshot.evaluate(**{"data": FEATURES, "labels": LABELS, **SMALL, **changes})


def test_the_command_takes_all_three(tmp_path):
    (mine := tmp_path / "mine.py").write_text(MINE)
    np.savez(tmp_path / "by_file.npz", features=FEATURES[: len(QUERIES)], files=list(map(str, QUERIES)))
    np.savez(tmp_path / "alone.npz", features=FEATURES, labels=LABELS)
    options = (
        "--way",
        4,
        "--queries",
        2,
        "--episodes",
        9,
        "--metric",
        "protonet",
        "--method",
        f"{mine}:nearest",
        "--json",
    )
    own = "--backbone", f"{mine}:colours", "--features", tmp_path / "by_file.npz"
    results = json.loads(run_cli("evaluate", THINGS / "queries", *own, *options).stdout)["results"]
    assert [one["precision"] for one in results] == ["float32"] * 2 + ["precomputed"] * 2
    assert results[1]["difference"] == 0 == results[1]["difference_ci95_images"] != results[2]["difference"]
    done = run_cli("evaluate", tmp_path / "alone.npz", *options, "--method", "sklearn.svm:SVC")
    assert [one["metric"] for one in json.loads(done.stdout)["results"]][2] == "sklearn.svm:SVC"
