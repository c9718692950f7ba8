import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

import fewshot
from fewshot.data.labelled import Labelled
from fewshot.errors import InputError
from fewshot.explain import MAX_POINTS, points
from fewshot.explain.points import as_task, spread, task_points
from fewshot.explain.projection import LAYOUTS, layout
from fewshot.photos.sources import as_photo
from fewshot.tasks.annotations import Item
from helpers import EXAMPLES, QUERIES, labels_of
from map import figure as map_figure


def squared(vectors):
    return torch.cdist(vectors, vectors, compute_mode="donot_use_mm_for_euclid_dist").square()


def cloud(count, seed=0):
    return torch.randn(count, 5, generator=torch.Generator().manual_seed(seed)) * torch.tensor([5, 3, 2, 1, 0.5])


@pytest.fixture
def task():
    paths = [*EXAMPLES, *QUERIES[::4]]
    return as_task(Labelled(list(map(as_photo, paths)), labels_of(paths)), 1)


@pytest.mark.parametrize("count", [20, 400])
def test_pca_from_distances_is_pca(count):
    expected = PCA(3).fit_transform(cloud(count).numpy())
    np.testing.assert_allclose(abs(layout(squared(cloud(count)), "PCA", 3)), abs(expected), atol=0.02)


@given(st.integers(2, 7), st.sampled_from(LAYOUTS), st.sampled_from([2, 3]), st.integers(1, 7))
def test_a_few_points_or_copies_of_them_can_be_laid_out(count, kind, dims, different):
    places = layout(squared(cloud(different)[torch.arange(count) % different]), kind, dims)
    assert places.shape == (count, dims) and np.isfinite(places).all()
    assert (np.ptp(places) > 0) == (different > 1)


def test_tsne_is_seeded_and_keeps_groups_together():
    groups = torch.arange(60) % 3
    distances = squared(cloud(60) + 50 * torch.eye(5)[groups])
    places = layout(distances, seed=4)
    assert np.array_equal(places, layout(distances, seed=4)) and not np.array_equal(places, layout(distances, seed=5))
    assert torch.equal(groups[squared(torch.from_numpy(places)).fill_diagonal_(torch.inf).argmin(1)], groups)


def test_too_many_points_are_refused():
    with pytest.raises(InputError, match="2 to 5,000 points"):
        layout(torch.zeros(1, 1).expand(MAX_POINTS + 1, MAX_POINTS + 1))


@given(st.lists(st.sampled_from("abc"), max_size=20), st.integers(3, 25))
def test_a_sample_keeps_every_class(labels, most):
    kept = spread(labels, most)
    assert len(set(kept)) == min(most, len(labels)) and {labels[index] for index in kept} == set(labels)


def test_images_lie_at_the_metrics_distance_with_their_roles(small, task):
    task.add_queries([as_photo(EXAMPLES[0].read_bytes() + b"\0", "misfiled"), as_photo(b"no", "bad")], ["fish", None])
    found = task_points(fewshot.Classifier.from_task(task, small, metric="match-sum"), task)
    first, second = small.encode(EXAMPLES[:2])
    assert float(found.distances[0, 1]) == pytest.approx(
        1 - float(torch.cosine_similarity(first, second).mean()), abs=1e-5
    )
    assert [point.role for point in found.points[: len(EXAMPLES)]] == ["Example"] * len(EXAMPLES)
    assert (found.points[-1].role, found.points[-1].given) == ("Mistake", "bird")
    assert found.neighbours(0)[0] == (len(found.points) - 1, pytest.approx(0, abs=1e-5))
    assert found.problems[0].startswith("bad: ")


def test_mapper_points_stay_within_the_limit(small, task):
    found = task_points(fewshot.Classifier.from_task(task, small), task, vectors=True, most=75)
    assert [point.vector for point in found.points] == list(range(10)) * 7
    assert found.left_out == len(task.examples) + len(task.queries) - 7
    assert len({index // 10 for index, _ in found.neighbours(3)} - {0}) == 5


def test_a_simplexs_padding_is_not_drawn(dino, task):
    task.remove_photos(task.queries)
    model = fewshot.Classifier.from_task(task, dino, metric="simplex", simplex={"crops": 6})
    found = task_points(model, task, vectors=True)
    assert len(found.points) == sum(len(vertices[-3:].unique(dim=0)) for vertices in model.examples_)


@pytest.mark.parametrize("dims", [2, 3])
def test_the_figure_holds_5000_points_and_names_stay_text(dims):
    many = [points.Point(Item("", "", as_photo(b"", "<b>"), f"<i>{n % 99}"), "Query", "") for n in range(MAX_POINTS)]
    figure = map_figure.draw(many, cloud(MAX_POINTS)[:, :dims].numpy(), [], False)
    assert sorted(index for trace in figure.data for index in trace.customdata or ()) == list(range(MAX_POINTS))
    assert figure.data[0].hovertext[0] == "&lt;b&gt;<br>Query: &lt;i&gt;0"


def test_points_have_the_classifiers_answers(dino, task):
    task.remove_class("flower")
    model = fewshot.Classifier.from_task(task, dino, refine=True, keep=0.5)
    expected = [one.label if one.known else "None of these" for one in model.answers(q.photo for q in task.queries)]
    assert "None of these" in expected
    assert [point.given for point in task_points(model, task).points[len(task.examples) :]] == expected


@pytest.mark.parametrize("count", [6, 9, 14, 24])
def test_a_small_tsne_throws_no_point_far_from_its_group(count):
    groups = torch.arange(count) % 3
    for seed in range(4):
        places = layout(squared(0.3 * cloud(count, seed) + 20 * torch.eye(5)[groups]), seed=seed)
        assert torch.equal(groups[squared(torch.from_numpy(places)).fill_diagonal_(torch.inf).argmin(1)], groups)


def test_names_on_the_same_spot_are_written_apart():
    anchors = {"first": (0, 0), "second": (0.01, 0), "third": (0, 0.001), "far": (1, 0)}
    *near, far = map_figure.rises(anchors, np.array([[0, 0], [1, 1]]))
    assert np.diff(sorted(near)).min() >= 16 and far == min(near)
