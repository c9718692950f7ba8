import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewshot.matching.matcher import Matcher
from fewshot.matching.metrics import Rule, class_means, scores
from fewshot.matching.names import SET_METRICS

RULE = Rule(whole_weight=3, centring=0.7, detail_dim=2, detail_gain=6)


def random_sets(seed, *shape):
    return torch.randn(*shape, 5, 8, generator=torch.Generator().manual_seed(seed)) + 0.5


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("match-sum", 0.3), ("min-min", 1.0), ("sum-min", 0.9), ("top-m", 1.0), ("concat", 3 / 52**0.5)],
)
def test_scores_worked_out_by_hand(metric, expected):
    # The cosines are [[0.6, 1], [0.8, 0]].
    query, prototype = torch.tensor([[[1.0, 0], [0, 1]]]), torch.tensor([[[3.0, 4], [1, 0]]])
    assert float(scores(query, prototype, metric, top_m=1)) == pytest.approx(expected)


def test_classes_may_have_different_numbers_of_examples():
    examples = torch.tensor([1.0, 10, 2, 6]).view(4, 1, 1)
    assert class_means(examples, torch.tensor([0, 1, 0, 0])).flatten().tolist() == [3, 10]


@given(st.integers(0, 999), st.sampled_from([Rule(), RULE]))
def test_top_m_runs_from_min_min_to_sum_min(seed, rule):
    matcher, queries = Matcher(random_sets(seed, 3), rule), random_sets(seed + 1, 4)
    best, mean, own = (matcher.scores(queries, metric) for metric in ("min-min", "sum-min", "match-sum"))
    assert torch.allclose(matcher.scores(queries, "top-m", 1), best, atol=1e-5)
    assert torch.allclose(matcher.scores(queries, "top-m", 5), mean, atol=1e-5)
    assert (own <= mean + 1e-5).all()
    assert (mean <= best + 1e-5).all()


@given(st.integers(0, 999), st.sampled_from(list(SET_METRICS)))
def test_a_score_depends_on_no_other_query_or_episode(seed, metric):
    prototypes, queries = random_sets(seed, 2, 3), random_sets(seed + 1, 2, 4)
    together = Matcher(prototypes, RULE).scores(queries, metric)
    alone = Matcher(prototypes[1], RULE).scores(queries[1, 2:3], metric)
    assert torch.allclose(together[1, 2:3], alone, atol=1e-5)
